"""A worker inside a program's own process."""

import asyncio
import os
from typing import Self

from ..ledger.background import BackgroundLoop
from ..ledger.config_file import load_config
from ..ledger.handlers import Builds
from ..producers.notifying import NotifyingLedger
from .worker import WorkerLoop


class Worker:
    """`with Worker(...):` performs actions on background threads, and drains on leaving.

    It is the worker that `counterfoil work` runs, and serves every tenant.
    """

    def __init__(
        self, config: str | os.PathLike[str] | None = None, url: str | None = None
    ) -> None:
        self._config = load_config(config, required=True)
        self._url = url

    def __enter__(self) -> Self:
        builds = Builds(self._config.folder)
        for capability in self._config.capabilities:
            builds.of(capability)  # On this thread, which may hold a handler module's import lock.
        self._background = BackgroundLoop("counterfoil-worker")
        try:
            self._background.run(self._start(builds))
        except BaseException:
            self._background.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._background.run(self._stop())
        finally:
            self._background.stop()

    async def _start(self, builds: Builds) -> None:
        self._ledger = await NotifyingLedger.open(self._config, self._url, builds)
        self._worker = WorkerLoop(self._ledger)
        self._running = asyncio.create_task(self._worker.run())

    async def _stop(self) -> None:
        self._worker.stop()
        try:
            await self._running
        finally:
            await self._ledger.close()
