"""Copies a tenant's new events to history, with their bodies, seals and projections.

Any process may copy at any time. A step is one transaction that moves history's position from the
value that it read, so of two copiers one wins and the other writes nothing.
"""

import asyncio
import itertools
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from ...ledger.errors import LogDamaged, StoreError
from ...ledger.events.bodies import Body, body_key, is_compressed
from ...ledger.events.catalogue import Type
from ...ledger.events.envelope import Entry
from ...ledger.history.log import LogWithHistory
from ...ledger.history.tables import Standing, Step
from ...ledger.store.archive import POINTER
from ...ledger.store.log import Log, StoredEntry, parse_entries, parse_entry
from .changes import changes_by

Progress = Callable[[int, int], None]

STEP = 4_000
_SEALS_IN_A_STEP = 200
_BYTES_IN_A_STEP = 8 * 1024 * 1024


class _Overtaken(Exception):
    """Another copier has moved history on."""


async def copy(log: LogWithHistory, progress: Progress | None = None) -> int:
    """Copies up to the head as it is now, and returns history's position."""
    goal = None
    while True:
        standing, attachment = await log.attachment()
        goal = attachment.head if goal is None else goal
        if not attachment.attached:
            return standing.position
        try:
            step = await _next_step(log, standing, goal)
        except (_Overtaken, StoreError):
            # What the other copier has copied may be gone from Redis, which looks like damage.
            if await log.tables.standing() == standing:
                raise
            continue
        if not step.events and not step.seals:
            return standing.position
        position = standing.position + len(step.events)
        if await log.tables.append(standing, step):
            if progress:
                progress(min(position, goal), goal)
            if position >= goal and len(step.seals) < _SEALS_IN_A_STEP:
                return position


async def _next_step(log: LogWithHistory, standing: Standing, goal: int) -> Step:
    step, position = Step(), standing.position
    if position < goal:
        stored = await _events_after(log, standing, min(STEP, goal - position))
        entries = parse_entries(log.tenant, position, stored)
        step.bodies, count = await _bodies(log, entries)
        step.events, entries = stored[:count], entries[:count]
        erasures = list(filter(None, (Type.ERASED.read(entry.fact) for entry in entries)))
        step.erased_events = [seq for erasure in erasures for seq in erasure["events"]]
        step.erased = [key for erasure in erasures for key in erasure.get("bodies", ())]
        step.projections = await changes_by(log.tenant, _Live(log, position), entries)
        position = entries[-1].seq
    step.seals, step.blocks = await _seals(log, standing, position)
    step.people_key = standing.people_key or await log.connection.call("GET", log.keys.people_key)
    if step.events:
        # If the store was flushed meanwhile, these bodies only seemed to be erased.
        await log.confirm(Standing(position=position, position_us=entries[-1].at_us))
    return step


async def _events_after(log: LogWithHistory, standing: Standing, count: int) -> list[StoredEntry]:
    """Reads history's last event again with them, so that two different logs are never joined."""
    position = standing.position
    stored: list[StoredEntry] = await log.connection.call(
        "XRANGE", log.keys.log, position, position + count
    )
    if position:
        last = parse_entry(stored.pop(0)) if stored else None
        if last is None or (last.seq, last.at_us) != (position, standing.position_us):
            await log.confirm(standing)
            stored = []
    if not stored:
        raise log.cut_short(position + count, position)
    return stored


async def _bodies(log: LogWithHistory, entries: Sequence[Entry]) -> tuple[dict[str, bytes], int]:
    """Returns the bodies of as many of the events as fit in a step, and how many events that is."""
    places = [place for place, entry in enumerate(entries) if entry.fact.body_digest]
    keys = [body_key(entries[place].fact.body_digest) for place in places]
    packed = await Log.first_bodies(log, keys) if keys else []
    if any(map(is_compressed, packed)):
        packed = await asyncio.to_thread(_inflated, packed)
    bodies = {key: body for key, body in zip(keys, packed, strict=False) if body}
    if archived := [key for key, body in bodies.items() if body.startswith(POINTER)]:
        from_files = await Log.unpack(log, archived, [bodies.pop(key) for key in archived])
        bodies |= {key: body.pack_plainly() for key in archived if (body := from_files[key])}
    return bodies, places[len(packed)] if len(packed) < len(places) else len(entries)


def _inflated(packed: Sequence[bytes | None]) -> list[bytes | None]:
    """Returns the first few uncompressed, so that SQL can read them."""
    plain: list[bytes | None] = []
    size = 0
    for body in packed:
        plain.append(body)
        if body and is_compressed(body):
            with suppress(LogDamaged):  # It is copied as it is, and `verify` reports it.
                plain[-1] = Body.unpack(body).pack_plainly()
        if (size := size + len(plain[-1] or b"")) > _BYTES_IN_A_STEP:
            break
    return plain


class _Live:
    """History's own projections, for as long as it stays at a position."""

    def __init__(self, log: LogWithHistory, position: int) -> None:
        self._position = position
        self._tables = log.tables
        self.action_rows = log.tables.action_rows

    async def fields(self, names: Collection[str]) -> dict[str, bytes]:
        if (found := await self._tables.read(names)).position != self._position:
            raise _Overtaken
        return found.fields


async def _seals(
    log: LogWithHistory, standing: Standing, position: int
) -> tuple[list[bytes], list[bytes]]:
    """Returns the new seals and blocks. History takes none that covers an event which it lacks."""
    if not (lines := await log.seal_lines(standing.seals, standing.seals + _SEALS_IN_A_STEP)):
        return [], []
    from ...ledger.audit.merkle import BLOCK
    from ...ledger.audit.notes import Seal  # It loads a library that most commands do not need.

    sizes = []
    for line in lines:
        try:
            size = Seal.parse(line).checkpoint.size
        except ValueError:
            size = 0  # It is copied as it is, and `verify` reports it.
        if size > position:
            break
        sizes.append(size)
    numbers = range(standing.blocks, max(sizes, default=0) // BLOCK)
    blocks = await Log.blocks(log, numbers) if numbers else []
    return lines[: len(sizes)], list(filter(None, itertools.takewhile(bool, blocks)))
