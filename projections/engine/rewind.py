"""A recent past, read as the live projections less what has happened since.

It reads the events after a position, where a replay reads those before it. Each live read comes
with the head at which it was made, and is corrected for exactly the events up to that head.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Final

from ...ledger.events.envelope import Entry
from ...ledger.store.indexes import Item, Range
from ...ledger.store.log import Log, Snapshot, counter_field, format_count, parse_count
from .memory import Memory

LiveRead = Callable[[Sequence[str], Sequence[str], Sequence[Range]], Awaitable[Snapshot]]
LiveSizes = Callable[[Sequence[Range]], Awaitable[tuple[int, list[int]]]]

_STEP: Final = 500
_SLACK: Final = 100  # Extra items to read, for those that arrive between catching up and reading.


class Rewind:
    def __init__(self, log: Log, read_live: LiveRead, sizes_at: LiveSizes, seq: int) -> None:
        self._log = log
        self._read_live = read_live
        self._sizes_at = sizes_at
        self._seq = seq
        self._turn = asyncio.Lock()  # One read at a time, so that their heads come in order.
        self._start()

    def _start(self) -> None:
        self._position = self._seq
        self._changed: set[str] = set()
        # These hold only the changed subjects: as they were at `seq`, and as at `position`.
        self._then, self._now = Memory(), Memory()

    async def read(
        self, fields: Sequence[str], ranges: Sequence[Range]
    ) -> tuple[dict[str, bytes | None], list[list[Item]]]:
        async with self._turn:
            slack = _SLACK
            while True:
                wide = [r._replace(limit=r.limit + self._now.size(r) + slack) for r in ranges]
                live = await self._read_live(fields, (), wide)
                await self._catch_up(live.head)
                # Live items of changed subjects are dropped, so check that enough will be left.
                if all(
                    len(items) < asked.limit or asked.limit >= wanted.limit + self._now.size(wanted)
                    for wanted, asked, items in zip(ranges, wide, live.ranges, strict=True)
                ):
                    found = zip(ranges, live.ranges, strict=True)
                    return self._fields(live), [self._items(*pair) for pair in found]
                slack *= 2

    async def sizes(self, ranges: Sequence[Range]) -> list[int]:
        async with self._turn:
            head, sizes = await self._sizes_at(ranges)
            await self._catch_up(head)
            return [
                size - self._now.size(range_) + self._then.size(range_)
                for range_, size in zip(ranges, sizes, strict=True)
            ]

    def _fields(self, live: Snapshot) -> dict[str, bytes | None]:
        found = dict(live.fields)
        then, now = self._then.fields(found), self._now.fields(found)
        for name, stored in live.fields.items():
            if name in self._changed:
                found[name] = then[name]
            elif name.startswith(counter_field("")):
                since = parse_count(now[name]) - parse_count(then[name])
                found[name] = format_count(parse_count(stored) - since).encode()
        return found

    def _items(self, range_: Range, live: list[Item]) -> list[Item]:
        newer = set(self._now.items(range_._replace(limit=len(live))))
        items = [item for item in live if item not in newer] + self._then.items(range_)
        return sorted(items, reverse=range_.reverse)[: range_.limit]

    async def _catch_up(self, head: int) -> None:
        if head < self._position:  # The store has gone back, as after a failover.
            self._start()
        async for entries in self._log.pages(self._position, head, _STEP):
            await self._undo(entries)
            self._position = entries[-1].seq

    async def _undo(self, entries: Sequence[Entry]) -> None:
        earlier = [entry.prev for entry in entries if 0 < entry.prev <= self._seq]
        for entry in (entry for chain in await self._log.chains(earlier) for entry in chain):
            self._then.apply(entry.seq, entry.fact)
            self._now.apply(entry.seq, entry.fact)
        for entry in entries:
            self._changed.add(entry.fact.subject)
            self._now.apply(entry.seq, entry.fact)
