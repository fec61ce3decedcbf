"""A worker process that is started again when it dies, and that never outlives its supervisor."""

import asyncio
import json
import os
import time
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

from ...ledger.formats.units import SECOND
from ..output.terminal import notice
from . import child_process
from .invocation import Invocation

_FIRST_PAUSE_SECONDS = 0.25
_MAX_PAUSE_SECONDS = 10
_HEALTHY_SECONDS = 30
_SLACK_SECONDS = 10
_MAX_RECORD_BYTES = 2**24  # A worker's first line lists every capability.


class SupervisedWorker:
    def __init__(self, invocation: Invocation, number: int, log_format: str) -> None:
        self.name = ""  # The worker reports its name when it is ready. Until then this is empty.
        config = invocation.config()
        self._stop_seconds = config.workers.drain_us / SECOND + _SLACK_SECONDS
        self._command = child_process.command_line(
            self._stop_seconds, "work", "--json", "--log", log_format, "--config", str(config.path)
        )
        # The URL is not passed as an argument, because `ps` would show its password.
        self._environment = dict(os.environ)
        if invocation.url:
            self._environment["COUNTERFOIL_URL"] = invocation.url
        self._out = invocation.out
        self._number = number
        self._stopping = asyncio.Event()

    def stop(self) -> None:
        self._stopping.set()

    async def run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while not self._stopping.is_set():
            started = time.monotonic()
            ending = await self._run_once()
            if self._stopping.is_set():
                return
            if time.monotonic() - started > _HEALTHY_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            notice(f"Worker {self._number} {ending}. It starts again in {pause:g}s.")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)

    async def _run_once(self) -> str:
        """Runs one process to its end, and returns the words that say how it ended."""
        try:
            # It gets a session of its own, so that Ctrl-C reaches the supervisor alone.
            process = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=PIPE,
                stdout=PIPE,
                limit=_MAX_RECORD_BYTES,
                env=self._environment,
                start_new_session=True,
            )
        except OSError as error:
            return f"could not be started ({error.strerror})"
        self._out.result({"worker": self._number, "pid": process.pid})
        naming = asyncio.create_task(self._learn_name(process))
        tasks = [asyncio.create_task(end) for end in (process.wait(), self._stopping.wait())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in (naming, *tasks):
            task.cancel()
        self.name = ""
        code = await self._end(process)
        return f"was killed by signal {-code}" if code < 0 else f"stopped with status {code}"

    async def _learn_name(self, process: Process) -> None:
        if process.stdout and (line := await process.stdout.readline()):
            self.name = json.loads(line)["worker"]

    async def _end(self, process: Process) -> int:
        if process.stdin:
            process.stdin.close()
        try:
            return await asyncio.wait_for(process.wait(), self._stop_seconds)
        except TimeoutError:  # It is frozen, and cannot even notice that its input has closed.
            with suppress(ProcessLookupError):
                process.kill()
            return await process.wait()
