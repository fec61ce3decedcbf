"""`isolation: process`: a handler in child processes, which are reused until one must be killed."""

import asyncio
import dataclasses
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from pathlib import Path

from ..ledger import values
from ..ledger.evidence import NOT_STARTED, Evidence
from . import child
from .calling import TIMED_OUT, Task

_NO_CHILD = Evidence("retry", NOT_STARTED, "The handler's process did not start in time.")


class IsolatedHandler:
    def __init__(self, reference: str, folder: Path) -> None:
        self._command = (sys.executable, "-P", "-m", child.__name__, str(folder), reference)
        self._idle: list[Process] = []
        self._all: set[Process] = set()

    async def warm_up(self, wanted: int) -> None:
        """Starts children ahead of a dispatch, so that imports do not eat into its timeout."""
        self._idle = [process for process in self._idle if process.returncode is None]
        await asyncio.gather(*(self._start() for _ in range(wanted - len(self._idle))))

    async def _start(self) -> None:
        with suppress(OSError):
            process = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=PIPE,
                stdout=PIPE,
                limit=8 * values.MAX_BYTES,
                start_new_session=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            )
            self._all.add(process)
            if await _read(process) == child.READY:
                self._idle.append(process)
            else:
                self._kill(process)

    async def perform(self, task: Task) -> Evidence:
        try:
            await self.warm_up(1)
        except asyncio.CancelledError:
            return _NO_CHILD
        if not self._idle:
            return _NO_CHILD
        process = self._idle.pop()
        line = [task.args, dataclasses.astuple(task.context), task.start_by, task.deadline]
        try:
            if process.stdin:
                process.stdin.write(values.encode(line) + b"\n")
            reply = await _read(process)
            if reply.endswith(b"\n"):
                self._idle.append(process)
                return Evidence(*values.decode(reply))
            self._kill(process)
            code = await process.wait()
        except asyncio.CancelledError:
            self._kill(process)
            return TIMED_OUT
        if code == -signal.SIGALRM:
            return TIMED_OUT
        return Evidence(
            "unclear", "handler_crashed", f"The handler's process died (status {code})."
        )

    def _kill(self, process: Process) -> None:
        self._all.discard(process)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    async def close(self) -> None:
        for process in list(self._all):
            if process.returncode is None:
                self._kill(process)
                await process.wait()


async def _read(process: Process) -> bytes:
    return await process.stdout.readline() if process.stdout else b""
