"""Folds events into new projections. Recent states stay in memory, so most are written once."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ...ledger.errors import LogDamaged, describe
from ...ledger.events.envelope import Entry
from ...ledger.store.log import counter_field, format_count, parse_count, parse_state
from .. import kinds

HELD = 30_000
_PER_WRITE = 1_500
_PER_TURN = 250  # After this many events the event loop gets a turn, so that a write can go on.
_NEW = (0, None, None)


class Target(Protocol):
    """Where a replayer keeps its projections. They reflect the log up to `position` at first."""

    position: int

    async def read(self, fields: Sequence[str]) -> list[bytes | None]: ...

    async def write(
        self, position: int, fields: list[str], removed: list[str], added: list[str], format_: int
    ) -> None: ...


# It is told a subject, its version, its state, and the state that this replaces, if there was one.
Watcher = Callable[[str, int, Any, Any], None]


class Replayer:
    def __init__(self, generation: Target, on_write: Watcher | None = None) -> None:
        self._on_write = on_write
        self.position = generation.position
        self._generation = generation
        # Each subject has its version, its state, and its state as last written. The one that was
        # touched longest ago comes first.
        self._held: dict[str, tuple[int, Any, Any]] = {}
        self._deltas: defaultdict[str, int] = defaultdict(int)
        self._format = 1
        self._writing: asyncio.Task[None] | None = None

    async def replay(self, entries: Sequence[Entry]) -> None:
        """While these events are folded, the states that they push out of memory are written."""
        await self._recall(entries)
        touched = {entry.fact.subject for entry in entries}
        oldest = itertools.islice(self._held, max(0, len(self._held) - HELD))
        await self._write_states([subject for subject in oldest if subject not in touched])
        for start in range(0, len(entries), _PER_TURN):
            await asyncio.sleep(0)
            self._fold(entries[start : start + _PER_TURN])
        if len(self._deltas) > HELD:
            await self._write_counters()

    async def flush(self) -> None:
        await self._write_states(list(self._held))
        await self._write_counters()
        await self._written()

    async def close(self) -> None:
        if self._writing is not None:
            self._writing.cancel()
            await asyncio.gather(self._writing, return_exceptions=True)

    async def _recall(self, entries: Sequence[Entry]) -> None:
        held, position = self._held, self.position
        subjects = [f.subject for _, _, prev, f in entries if 0 < prev <= position]
        if subjects := [subject for subject in subjects if subject not in held]:
            await self._written()
            for subject, stored in zip(
                subjects, await self._generation.read(subjects), strict=True
            ):
                if stored is not None:
                    version, payload = parse_state(stored)
                    state = kinds.decode(subject, payload)
                    held[subject] = version, state, state

    def _fold(self, entries: Sequence[Entry]) -> None:
        held, deltas, evolve = self._held, self._deltas, kinds.evolve
        for seq, _, prev, fact in entries:
            version, state, written = held.pop(fact.subject, _NEW)
            try:
                if prev != version:
                    raise ValueError(f"it follows event {prev}, where event {version} was expected")
                if (state := evolve(state, fact)) is None:
                    raise ValueError("nothing comes before it")
                held[fact.subject] = seq, state, written
                if counts := fact.data.get("counts"):
                    for name, delta in counts.items():
                        deltas[name] += delta
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise LogDamaged(
                    f"Event {seq} cannot be replayed ({describe(error)}). Restore a backup."
                ) from None
        self.position = entries[-1].seq

    async def _write_states(self, subjects: Sequence[str]) -> None:
        for start in range(0, len(subjects), _PER_WRITE):
            fields: list[str] = []
            removed: list[str] = []
            added: list[str] = []
            for subject in subjects[start : start + _PER_WRITE]:
                version, state, written = self._held.pop(subject)
                fields += (subject, f"{version} {kinds.encode(state)}")
                self._format = max(self._format, kinds.format_of(state))
                kinds.reindex(subject, written, state, removed, added)
                if self._on_write:
                    self._on_write(subject, version, state, written)
            await self._write(fields, removed, added)

    async def _write_counters(self) -> None:
        await self._written()
        names = list(self._deltas)
        for start in range(0, len(names), _PER_WRITE):
            some = names[start : start + _PER_WRITE]
            totals = await self._generation.read(list(map(counter_field, some)))
            fields: list[str] = []
            for name, total in zip(some, totals, strict=True):
                count = parse_count(total) + self._deltas.pop(name)
                fields += (counter_field(name), format_count(count))
            await self._write(fields, [], [])

    async def _write(self, fields: list[str], removed: list[str], added: list[str]) -> None:
        await self._written()
        self._writing = asyncio.create_task(
            self._generation.write(self.position, fields, removed, added, self._format)
        )
        await asyncio.sleep(0)

    async def _written(self) -> None:
        if self._writing is not None:
            await self._writing
