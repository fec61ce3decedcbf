"""Reads a distant past from history, where a replay would read every event before it.

Most subjects had finished by then or came afterwards, so the live indexes are right up to that
time. Only the few that straddle the moment are corrected. Counters come from marks, which the copy
leaves every few thousand events.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any, Final

from ...ledger.events.envelope import Entry
from ...ledger.history import past
from ...ledger.history.log import LogWithHistory
from ...ledger.history.tables import Projections
from ...ledger.store.indexes import index_name
from ...ledger.store.log import counter_field, format_count, parse_count, parse_state
from ..engine.rewind import LiveRead, LiveSizes, Rewind

_SPAN: Final = 4_096  # A mark holds a counter's value after the last of so many events.
_SECONDS: Final = 60
_AT_ONCE: Final = 1_000


def _mark(counter: str, span: int) -> str:
    return f"{index_name('@', counter)} {span:09x}"


def add_marks(changes: Projections, entries: Sequence[Entry]) -> None:
    """`changes` already holds the counters as they are after these events."""
    later: defaultdict[str, int] = defaultdict(int)
    marked: dict[str, int] = {}
    for entry in reversed(entries):
        if counts := entry.fact.data.get("counts"):
            span = entry.seq // _SPAN
            for name, delta in counts.items():
                if marked.get(name) != span and not name.startswith("alike:"):  # No query reads it.
                    marked[name], field = span, counter_field(name)
                    value = parse_count(changes.fields[field][0].encode()) - later[name]
                    changes.fields[_mark(field, span)] = format_count(value), False
                later[name] += delta


class Counters:
    """The counters as they were at a seq."""

    def __init__(self, log: LogWithHistory, seq: int) -> None:
        self._log, self._seq = log, seq
        self._since_the_marks: Counter[str] | None = None

    async def fields(self, names: Sequence[str]) -> dict[str, bytes | None]:
        span = self._seq // _SPAN
        if (since := self._since_the_marks) is None:
            since = Counter()
            async for entries in self._log.pages(max(0, span * _SPAN - 1), self._seq):
                for entry in entries:
                    since.update(entry.fact.data.get("counts", {}))
            self._since_the_marks = since = Counter({counter_field(n): since[n] for n in since})
        bounds = [(_mark(name, 0).encode(), _mark(name, span).encode()) for name in names]
        marks = await self._log.tables.ask(
            lambda sql, now: past.last_fields(sql, now.generation, bounds), _SECONDS
        )
        return {
            name: format_count(parse_count(mark) + since[name]).encode()
            for name, mark in zip(names, marks, strict=True)
        }


class Straddlers(Rewind):
    """It is right only for the items up to `horizon_us`, the time of the event at `seq`."""

    def __init__(
        self, log: LogWithHistory, read: LiveRead, sizes_at: LiveSizes, seq: int, horizon_us: int
    ) -> None:
        super().__init__(log, read, sizes_at, seq)
        self._tables = log.tables
        self.horizon_us = horizon_us

    async def load(self, at_most: int) -> bool:
        """Returns False if there are more than so many, as after a large erasure."""
        position, subjects = await self._tables.ask(
            lambda sql, now: (
                now.position,
                past.straddlers(sql, now.number, self._seq, self.horizon_us, at_most + 1),
            ),
            _SECONDS,
        )
        if len(subjects) > at_most:
            return False
        for start in range(0, len(subjects), _AT_ONCE):
            live = await self._read_live(subjects[start : start + _AT_ONCE], (), ())
            seqs = [parse_state(stored)[0] for stored in live.fields.values() if stored]
            await self._take_on(seqs, position)
        self._position = position
        return True

    async def _take_on(self, last_seqs: Collection[int], position: int) -> None:
        for chain in await self._log.chains(list(last_seqs)):
            self._changed.add(chain[0].fact.subject)
            for entry in chain:
                if entry.seq <= self._seq:
                    self._then.apply(entry.seq, entry.fact)
                if entry.seq <= position:
                    self._now.apply(entry.seq, entry.fact)

    async def _undo(self, entries: Sequence[Entry]) -> None:
        newly = {}
        for entry in entries:
            data: Any = entry.fact.data
            if entry.fact.subject in self._changed:
                self._now.apply(entry.seq, entry.fact)
            elif (
                entry.fact.subject in newly
                or 0 < entry.prev <= self._seq
                or data.get("time", entry.at_us + 1) <= self.horizon_us
            ):
                newly[entry.fact.subject] = entry.seq
        await self._take_on(newly.values(), entries[-1].seq)
