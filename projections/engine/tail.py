"""Wakes those who wait on a subject when it gets an event. One reader serves them all."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from ...ledger.errors import StoreError
from ...ledger.events.catalogue import Type
from ...ledger.events.envelope import Entry
from ...ledger.store.log import Log

_WAIT_MS = 1_000
_PAGE = 2_000
_OUTAGE_PAUSE_SECONDS = 0.2


class Watch:
    def __init__(self) -> None:
        self._changed: dict[str, list[Entry]] = {}
        self._woken = asyncio.Event()

    def notify(self, subject: str) -> None:
        self._changed[subject] = []
        self._woken.set()

    def hear(self, entry: Entry) -> None:
        self._changed.setdefault(entry.fact.subject, []).append(entry)
        if entry.fact.type != Type.DISPATCHED:  # No one waits for an attempt to begin.
            self._woken.set()

    async def changes(self) -> dict[str, list[Entry]]:
        """Waits, and returns the subjects that may have changed since the last call.

        Each comes with the events that were heard of it. After an outage, some may be missing.
        """
        await self._woken.wait()
        self._woken.clear()
        changed, self._changed = self._changed, {}
        return changed


class Tail:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._watches: dict[str, list[Watch]] = {}
        self._starting = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def watch(self, subjects: Collection[str]) -> AsyncIterator[Watch]:
        """Enter this before you read the subjects, so that no change in between is missed."""
        watch = Watch()
        for subject in subjects:
            self._watches.setdefault(subject, []).append(watch)
        try:
            async with self._starting:
                if self._task is None or self._task.done():
                    self._task = asyncio.create_task(self._follow(await self._log.head()))
            yield watch
        finally:
            for subject in subjects:
                self._watches[subject].remove(watch)
                if not self._watches[subject]:
                    del self._watches[subject]

    async def _follow(self, position: int | None) -> None:
        breaks = self._log.connection.breaks
        while True:
            try:
                # After a failover the log may be shorter, although no read has failed.
                if position is None or breaks != self._log.connection.breaks:
                    breaks = self._log.connection.breaks
                    position = await self._log.head()
                    self._notify(self._watches)
                entries = await self._log.entries(position, _PAGE, wait_ms=_WAIT_MS)
            except StoreError:
                position, entries = None, []  # A restored store may be shorter than before.
                self._notify(self._watches)
                await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)
            if not self._watches:
                return
            for entry in entries:
                position = entry.seq
                for watch in self._watches.get(entry.fact.subject, ()):
                    watch.hear(entry)

    def _notify(self, subjects: Collection[str]) -> None:
        for subject in subjects:
            for watch in self._watches.get(subject, ()):
                watch.notify(subject)

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._notify(self._watches)
