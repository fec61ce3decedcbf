"""Rebuilds a tenant's projections from its log alone, in bounded memory, while traffic goes on."""

from collections.abc import Callable
from typing import NamedTuple

from ...ledger.errors import StoreUnavailable
from ...ledger.runtime.garbage_collector import rare_collections
from ...ledger.store.generation import Differences, Generation
from ...ledger.store.log import Log
from .replayer import Replayer

Progress = Callable[[int, int], None]

_STEP = 4_000
TRIES = 20
TRIES_BEFORE_PAUSING = 2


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
        with rare_collections():
            await _catch_up(log, generation, progress)
        suspects = await generation.differences() if check else None
        for number in range(TRIES):
            async with generation.writers_paused(number >= TRIES_BEFORE_PAUSING):
                await _catch_up(log, generation, None)
                if suspects is None:
                    if await generation.swap_in():
                        return Rebuilt(generation.position, [])
                    continue
                suspects = await generation.still_different(suspects)
                if not any(suspects) or await log.head() == generation.position:
                    return Rebuilt(generation.position, names_of(suspects))
    finally:
        await generation.discard()
    raise StoreUnavailable("The rebuild could not catch up with the log. Run it again.")


def names_of(places: Differences) -> list[str]:
    return sorted(field.decode(errors="replace") for field in places.fields) + sorted(
        f"index {member.decode(errors='replace')}" for member in places.members
    )


async def _catch_up(log: Log, generation: Generation, progress: Progress | None) -> None:
    """Folds up to the head as it is now. Chasing a moving head might never end."""
    head, replayer = await log.head(), Replayer(generation)
    try:
        while replayer.position < head:
            await generation.claim(renew=True)
            if not (entries := await log.entries(replayer.position, _STEP)):
                raise log.cut_short(head, replayer.position)
            await replayer.replay(entries)
            if progress:
                progress(min(replayer.position, head), head)
        await replayer.flush()
    finally:
        await replayer.close()
