"""The product's processes: each runs the real command line, and is started again when it ends."""

import asyncio
import itertools
import json
import multiprocessing
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from chaos import memory, traps
from chaos.plants import PLANTS
from counterfoil.ops.cli import main

# Forked with the imports done. Otherwise hundreds of restarts would cost more than the load.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "chaos.handlers",
        "counterfoil.ledger.history.postgres",
        "counterfoil.ops.cli.app",
        "counterfoil.ops.cli.audit.exports",
        "counterfoil.ops.cli.command",
        "counterfoil.ops.cli.history",
        "counterfoil.ops.cli.server",
        "counterfoil.ops.cli.workers",
    ]
)


def _run_command(arguments, environment, stem, plant):
    def follow_parent():
        multiprocessing.parent_process().join()
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    for number, suffix in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{stem}.{suffix}", os.O_WRONLY | os.O_APPEND), number)
    os.environ.update(environment)
    for bug in plant:
        PLANTS[bug]()
    if arguments[0] == "work":
        traps.install(Path(stem).parent)
        objects = Path(f"{stem}.objects")
        threading.Thread(target=memory.keep_counting_objects, args=(objects,), daemon=True).start()
    sys.argv = ["counterfoil", *arguments]
    main()


class Process:
    def __init__(self, arguments, environment, stem, plant):
        self.out, self.err = stem.with_suffix(".out"), stem.with_suffix(".err")
        self.objects = stem.with_suffix(".objects")
        self.out.touch()
        self.err.touch()
        self.told_to_end = False
        self.began = time.monotonic()
        self._process = _FORKS.Process(
            target=_run_command, args=(arguments, environment, str(stem), plant), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid

    @property
    def code(self):
        return self._process.exitcode

    @property
    def result(self):
        """The first record that it printed, if it has."""
        line, ended, _ = self.out.read_text().partition("\n")
        return json.loads(line) if ended else None

    def signal(self, number):
        self.told_to_end |= number in (signal.SIGKILL, signal.SIGTERM)
        if self.code is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def ended(self):
        while self.code is None:
            await asyncio.sleep(0.1)
        return self.code


class Post:
    """A place that one worker or API server after another fills."""

    def __init__(self, fleet, *arguments):
        self.config = fleet.config
        self.process = None  # While one is ready.
        self.lock = asyncio.Lock()  # One fault at a time.
        self.port = 0
        self._fleet = fleet
        self._arguments = arguments

    async def keep_filled(self):
        while True:
            process = self._fleet.start(*self._arguments, config=self.config, planted=True)
            while process.code is None and not process.result:
                await asyncio.sleep(0.02)
            if result := process.result:
                self.port = int(result.get("url", ":0").rpartition(":")[2])
                self.process = process
                await process.ended()
                self.process = None
                if not process.told_to_end:
                    self._fleet.died.append(process)
            await asyncio.sleep(0.1)

    async def ready(self):
        while self.process is None or self.process.told_to_end or self.process.code is not None:
            await asyncio.sleep(0.02)
        return self.process


class Fleet:
    def __init__(self, folder, environment, config, workers, plant):
        self.config = config
        self.died = []  # Those that were ready, and then ended unasked.
        self.workers = [Post(self, "work") for _ in range(workers)]
        self.servers = [Post(self, "serve", "--port", "0") for _ in range(2)]
        self.started = []
        self.folder = folder
        self._environment = environment
        self._plant = plant
        self._turns = itertools.count()
        folder.mkdir()

    def start(self, *arguments, config, planted=False):
        stem = self.folder / f"{len(self.started):04}-{arguments[0]}"
        arguments = [*map(str, arguments), "--json", "--config", str(config)]
        plant = self._plant if planted else []
        self.started.append(Process(arguments, self._environment, stem, plant))
        return self.started[-1]

    async def command(self, *arguments):
        process = self.start(*arguments, config=self.config)
        await process.ended()
        return process

    def api_port(self):
        """Turn by turn, as a load balancer would. 0 refuses the connection."""
        ports = [post.port for post in self.servers if post.process] or [0]
        return ports[next(self._turns) % len(ports)]

    async def stop(self, number):
        for process in self.started:
            process.signal(number)
        for process in self.started:
            await process.ended()
