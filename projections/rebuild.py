"""Rebuilds a tenant's projections from its log alone, in bounded memory, while traffic goes on."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ..ledger.errors import LogDamaged, StoreUnavailable, describe
from ..ledger.events import Entry
from ..ledger.generation import Generation, Places
from ..ledger.log import (
    Log,
    ProjectionsBehind,
    counter_field,
    format_count,
    parse_count,
    parse_state,
)
from . import fold

Progress = Callable[[int, int], None]

_STEP = 4_000
_TRIES = 20
_TRIES_BEFORE_PAUSING = 2


class Rebuilt(NamedTuple):
    events: int
    differences: list[str]


async def rebuild(log: Log, *, check: bool = False, progress: Progress | None = None) -> Rebuilt:
    """Swaps the rebuilt projections in or, with `check`, lists where the live ones differ."""
    generation = Generation(log)
    position, head = await generation.live_position(), await log.head()
    if position > head:
        raise log.cut_short(position, head)
    if head == 0:
        return Rebuilt(0, [])
    try:
        await _catch_up(log, generation, progress)
        suspects = await generation.differences() if check else None
        for number in range(_TRIES):
            async with generation.writers_paused(number >= _TRIES_BEFORE_PAUSING):
                await _catch_up(log, generation, None)
                if suspects is None:
                    if await generation.swap_in():
                        return Rebuilt(generation.position, [])
                    continue
                suspects = await generation.still_different(suspects)
                if not any(suspects) or await log.head() == generation.position:
                    return Rebuilt(generation.position, _names(suspects))
    finally:
        await generation.discard()
    raise StoreUnavailable("The rebuild could not catch up with the log. Run it again.")


async def heal(log: Log) -> None:
    """Rebuilds lost projections, unless another process is at it; then waits for that one."""
    while not await _is_sound(log):
        if await Generation(log).claim():
            await rebuild(log)
            return
        await asyncio.sleep(0.05)


async def _is_sound(log: Log) -> bool:
    try:
        await log.read()
    except ProjectionsBehind:
        return False
    return True


def _names(places: Places) -> list[str]:
    return sorted(field.decode(errors="replace") for field in places.fields) + sorted(
        f"index {member.decode(errors='replace')}" for member in places.members
    )


async def _catch_up(log: Log, generation: Generation, progress: Progress | None) -> None:
    """Folds up to the head as it is now. Chasing a moving head might never end."""
    head = await log.head()
    while generation.position < head:
        await generation.claim(renew=True)
        if not (entries := await log.entries(generation.position, _STEP)):
            raise log.cut_short(head, generation.position)
        await _fold_step(generation, entries)
        if progress:
            progress(min(generation.position, head), head)


async def _fold_step(generation: Generation, entries: list[Entry]) -> None:
    earlier = [entry.fact.subject for entry in entries if 0 < entry.prev <= generation.position]
    before: dict[str, tuple[int, Any]] = {}
    for subject, stored in zip(earlier, await generation.read(earlier), strict=True):
        if stored is not None:
            version, payload = parse_state(stored)
            before[subject] = version, fold.decode(subject, payload)

    after = before.copy()
    deltas: Counter[str] = Counter()
    for seq, _, prev, fact in entries:
        version, state = after.get(fact.subject, (0, None))
        try:
            if prev != version:
                raise ValueError(f"it follows event {prev}, where event {version} was expected")
            after[fact.subject] = seq, fold.evolve(state, fact)
            if counts := fact.data.get("counts"):
                for name, delta in counts.items():
                    deltas[name] += delta
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise LogDamaged(
                f"Event {seq} cannot be replayed ({describe(error)}). Restore a backup."
            ) from None

    fields: list[str] = []
    removed: list[str] = []
    added: list[str] = []
    for subject, (version, state) in after.items():
        fields += (subject, f"{version} {fold.encode(state)}")
        fold.reindex(subject, before.get(subject, (0, None))[1], state, removed, added)
    counters = list(map(counter_field, deltas))
    totals = await generation.read(counters)
    for field, delta, total in zip(counters, deltas.values(), totals, strict=True):
        fields += (field, format_count(parse_count(total) + delta))
    await generation.write(entries[-1].seq, fields, removed, added)
