"""A worker inside a program's own process."""

import asyncio
import atexit
import os
from typing import Self

from ..ledger.config.file import load_config
from ..ledger.config.handlers import Builds
from ..ledger.runtime.background_loop import BackgroundLoop
from ..producers.reactions import ReactingLedger
from .argument_checks import require_config, require_text
from .loop import prefork
from .loop.worker_loop import WorkerLoop


class Worker:
    """`with Worker(...):` performs actions on background threads, and drains on leaving.

    It is the worker that `counterfoil work` runs, and serves every tenant.
    """

    def __init__(
        self, config: str | os.PathLike[str] | None = None, url: str | None = None
    ) -> None:
        require_config(config)
        require_text(url=url)
        self._config = load_config(config, required=True)
        self._url = url
        # The id of the process that has its threads. A forked child has none to stop.
        self._started_in: int | None = None
        self._entered = False

    def __enter__(self) -> Self:
        self._entered = True
        if prefork.in_master():
            prefork.start_in_workers(self._start_in_forked_worker)
        else:
            self._start_here()
        return self

    def _start_in_forked_worker(self) -> None:
        if self._entered:
            self._start_here()
            atexit.register(self.__exit__)

    def _start_here(self) -> None:
        builds = Builds(self._config.folder)
        # Handlers are imported on this thread, since it may hold the import lock of their module.
        for capability in self._config.capabilities:
            builds.of(capability)
        self._background = BackgroundLoop("counterfoil-worker")
        try:
            self._background.run(self._start(builds))
        except BaseException:
            self._background.stop()
            raise
        self._started_in = os.getpid()

    def __exit__(self, *_: object) -> None:
        started_in, self._started_in, self._entered = self._started_in, None, False
        if started_in != os.getpid():
            return
        try:
            self._background.run(self._stop())
        finally:
            self._background.stop()

    async def _start(self, builds: Builds) -> None:
        self._ledger = await ReactingLedger.open(self._config, self._url, builds)
        self._worker = WorkerLoop(self._ledger)
        self._running = asyncio.create_task(self._worker.run())

    async def _stop(self) -> None:
        self._worker.stop()
        try:
            await self._running
        finally:
            await self._ledger.close()
