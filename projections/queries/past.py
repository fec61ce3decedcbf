"""A tenant's ledger as it stood at an earlier seq, which every query can read like the live one.

One subject's state is rebuilt from its own events. Lists and counters need more: either the log is
replayed up to that seq or, if the seq is recent, the events since then are undone. A history spares
both: see `history/past.py`.
"""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Final

from ...ledger.config.schema import Config
from ...ledger.errors import InputError
from ...ledger.formats.units import parse_since
from ...ledger.history.log import LogWithHistory
from ...ledger.store.indexes import Range
from ...ledger.store.log import Snapshot, counter_field
from ..engine.memory import Memory
from ..engine.rewind import Rewind
from ..history.past import Counters, Straddlers
from ..ledger import TenantLedger
from .events import parse_seq
from .pages import last_seq_by, load_revisions

At = int | str | datetime | None

_KEEP_SECONDS: Final = 60
# Undoing an event costs a few times as much as replaying it, so only the last fifth is rewound.
_RECENT_SHARE: Final = 0.2
_FEW_STRADDLERS: Final = 1_000


async def as_of(tenant: TenantLedger, at: At) -> TenantLedger:
    """`at` is a seq, a time, or a duration counted back from now. None means the present."""
    if at is None:
        return tenant
    head, now_us = await tenant.head(), (await tenant.read()).now_us
    if isinstance(at, datetime) or (isinstance(at, str) and not at.lstrip("-").isdigit()):
        time_us = min(parse_since(at, now_us), now_us)
        seq = await last_seq_by(tenant, time_us)
    else:
        if (seq := parse_seq(at)) > head:
            raise InputError(f"The log ends at event {head}, before {seq}. Give a seq up to there.")
        time_us = (await tenant.log.entries(seq - 1, 1))[0].at_us if seq else 0
    recent = head - seq <= _RECENT_SHARE * head
    if seq and (history := await tenant.history()):
        return _PastInHistory(tenant, seq, time_us, recent=recent, history=history)
    return Past(tenant, seq, time_us, recent=recent)


class Past(TenantLedger):
    """It can only be read. Its own config is empty, so queries use the one logged by then."""

    is_present = False

    def __init__(self, present: TenantLedger, seq: int, time_us: int, *, recent: bool) -> None:
        self.name, self.ledger, self.log = present.name, present.ledger, present.log
        self.seq = seq
        self._key = (self.name, seq, type(self))
        self._whole = self.ledger.last_past.get(self._key)
        self._present = present
        self._recent = recent
        self._time_us = time_us
        self._counters: Memory | None = None
        live = present.config
        self._config = Config().loaded_from(None, live.folder, live.environment, None)

    @property
    def config(self) -> Config:
        return self._config

    async def head(self) -> int:
        return self.seq

    async def history(self) -> LogWithHistory | None:
        return await self._present.history()

    async def read(
        self, fields: Sequence[str] = (), bodies: Sequence[str] = (), ranges: Sequence[Range] = ()
    ) -> Snapshot:
        counters = [name for name in fields if name.startswith(counter_field(""))]
        if ranges or self._whole or (counters and self._recent):
            whole = await self._projections()
            if isinstance(whole, Rewind):
                found, items = await whole.read(fields, ranges)
            else:
                found, items = whole.fields(fields), [whole.items(range_) for range_ in ranges]
        else:
            found, items = await self._own_states([f for f in fields if f not in counters]), []
            if counters:
                found |= (await self._sum_counters()).fields(counters)
        return Snapshot(self._time_us, self.seq, found, await self.log.bodies(bodies), items)

    async def sizes(self, ranges: Sequence[Range]) -> list[int]:
        whole = await self._projections()
        if isinstance(whole, Rewind):
            return await whole.sizes(ranges)
        return [whole.size(range_) for range_ in ranges]

    async def _own_states(self, subjects: Sequence[str]) -> dict[str, bytes | None]:
        memory = Memory()
        revisions = await load_revisions(self._present, subjects)
        for chain in await self.log.chains([revision.seq for revision in revisions.values()]):
            for entry in chain:
                if entry.seq <= self.seq:
                    memory.apply(entry.seq, entry.fact)
        return memory.fields(subjects)

    async def _sum_counters(self) -> Memory:
        if self._counters is None:
            memory = Memory()
            async for entries in self.log.pages(0, self.seq):
                for entry in entries:
                    memory.count(entry.fact)
            self._counters = memory
        return self._counters

    async def _projections(self) -> Memory | Rewind:
        if self._whole is None:
            self._whole = await self._work_out()
            kept, key = self.ledger.last_past, self._key
            kept.clear()
            kept[key] = self._whole
            asyncio.get_running_loop().call_later(_KEEP_SECONDS, kept.pop, key, None)
        return self._whole

    async def _work_out(self) -> Memory | Rewind:
        if self._recent:
            return Rewind(self.log, self._present.read, self._present.sizes_at, self.seq)
        memory = Memory()
        async for entries in self.log.pages(0, self.seq):
            for entry in entries:
                memory.apply(entry.seq, entry.fact)
        return memory


class _PastInHistory(Past):
    """Its indexes end at its own time, so it has none of what was due or was to expire later."""

    def __init__(self, *args: Any, history: LogWithHistory, recent: bool) -> None:
        super().__init__(*args, recent=recent)
        self._history = history
        self._marks = Counters(history, self.seq)

    async def read(
        self, fields: Sequence[str] = (), bodies: Sequence[str] = (), ranges: Sequence[Range] = ()
    ) -> Snapshot:
        counters = [name for name in fields if name.startswith(counter_field(""))]
        found = await self._own_states([name for name in fields if name not in counters])
        found |= await self._marks.fields(counters) if counters else {}
        items = (await super().read(ranges=await self._clipped(ranges))).ranges if ranges else []
        return Snapshot(self._time_us, self.seq, found, await self.log.bodies(bodies), items)

    async def sizes(self, ranges: Sequence[Range]) -> list[int]:
        return await super().sizes(await self._clipped(ranges))

    async def _clipped(self, ranges: Sequence[Range]) -> Sequence[Range]:
        if not isinstance(whole := await self._projections(), Straddlers):
            return ranges
        end = whole.horizon_us
        return [
            r._replace(until_us=end if r.until_us is None else min(r.until_us, end)) for r in ranges
        ]

    async def _work_out(self) -> Memory | Rewind:
        present, (last,) = self._present, await self.log.entries(self.seq - 1, 1)
        few = Straddlers(self._history, present.read, present.sizes_at, self.seq, last.at_us)
        if await few.load(at_most=max(_FEW_STRADDLERS, self.seq // 10)):
            return few
        return await super()._work_out()
