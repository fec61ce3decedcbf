"""Rebuilds the projections of a tenant that may have a history.

History's projections are rebuilt from the whole log. Once anything has been evicted, the whole log
would not fit in Redis, so Redis is refilled with the open work from history's projections.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from ...ledger.errors import LogDamaged, StoreError, StoreUnavailable
from ...ledger.history.log import LogWithHistory
from ...ledger.store.generation import Differences, Generation
from ...ledger.store.log import Log, ProjectionsBehind, format_count, parse_state
from .. import kinds
from ..engine import rebuild as in_redis
from ..engine.rebuild import TRIES, TRIES_BEFORE_PAUSING, Progress, Rebuilt, names_of
from . import search_index
from .changes import changes_by
from .copier import copy

_PAGE = 2_000
_STEP = 20_000
_COULD_NOT_CATCH_UP = "The rebuild could not catch up with the log. Run it again."


async def rebuild(log: Log, *, check: bool = False, progress: Progress | None = None) -> Rebuilt:
    """Swaps the rebuilt projections in or, with `check`, lists where the live ones differ."""
    if not isinstance(log, LogWithHistory) or not (await log.attachment())[1].attached:
        return await in_redis.rebuild(log, check=check, progress=progress)
    in_history = await _rebuild_history(log, check, progress)
    if not (await log.attachment())[1].evicted_through:
        events, differences = await in_redis.rebuild(log, check=check)
    else:
        events, differences = await (_compare(log) if check else _refill(log))
    return Rebuilt(events, [*differences, *(f"history: {name}" for name in in_history)])


async def heal(log: Log) -> None:
    """Rebuilds Redis's lost projections, or waits for another process that is already doing so."""
    while not await _is_sound(log):
        if await Generation(log).claim():
            if isinstance(log, LogWithHistory) and (await log.attachment())[1].evicted_through:
                await _refill(log)
            else:
                await in_redis.rebuild(log)
            return
        await asyncio.sleep(0.05)


async def _is_sound(log: Log) -> bool:
    try:
        await log.read()
    except ProjectionsBehind:
        return False
    return True


async def _rebuild_history(
    log: LogWithHistory, check: bool, progress: Progress | None
) -> list[str]:
    generation, position = await log.tables.new_generation(), 0
    try:
        with suppress(LogDamaged):  # If its projections are damaged, the copy cannot go on.
            await copy(log)
        for number in range(TRIES):
            async with Generation(log).writers_paused(number >= TRIES_BEFORE_PAUSING):
                goal = (await log.tables.standing()).position
                async for entries in log.pages(position, goal, _STEP):
                    await generation.write(await changes_by(log.tenant, generation, entries))
                    position = entries[-1].seq
                    if progress and not number:
                        progress(position, goal)
                if check and (names := await generation.differences(goal)) is not None:
                    return names
                if not check and (not goal or await generation.swap_in(goal)):
                    await search_index.start_again(log)
                    return []
    finally:
        with suppress(StoreError):
            await generation.discard()
    raise StoreUnavailable(_COULD_NOT_CATCH_UP)


def _members(fields: dict[str, bytes]) -> list[str]:
    return [
        member
        for name, value in fields.items()
        if not name.startswith(("+", "#"))
        for member in kinds.members(name, kinds.decode(name, parse_state(value)[1]))
    ]


async def _resident_fields(log: LogWithHistory) -> AsyncIterator[dict[str, bytes]]:
    after = ""
    while fields := await log.tables.resident_fields(after, _PAGE):
        yield fields
        after = [*fields][-1]


async def _refill(log: LogWithHistory) -> Rebuilt:
    """The writers wait meanwhile, for a time that grows with the open work and not with the log."""
    for _ in range(TRIES):
        await copy(log)
        generation = Generation(log)
        try:
            async with generation.writers_paused(True):
                position = await copy(log)
                format_ = (await log.tables.standing()).format
                async for fields in _resident_fields(log):
                    await generation.claim(renew=True)
                    await generation.pause_writers()
                    flat = [
                        part for name, value in fields.items() for part in (name, value.decode())
                    ]
                    await generation.write(position, flat, [], _members(fields), format_)
                if await generation.swap_in(partial=True):
                    return Rebuilt(position, [])
        finally:
            await generation.discard()
    raise StoreUnavailable(_COULD_NOT_CATCH_UP)


async def _compare(log: LogWithHistory) -> Rebuilt:
    """Compares Redis with history. What differs is looked at again, since traffic goes on."""
    await copy(log)
    suspects = Differences(set(), set())

    async def examine(fields: Sequence[bytes] = (), members: Sequence[bytes] = ()) -> None:
        found = await _unequal(log, fields, members)
        suspects.fields.update(found.fields)
        suspects.members.update(found.members)

    async for pairs in log.connection.scan("HSCAN", log.keys.state):
        await examine(fields=pairs[::2])
    async for pairs in log.connection.scan("ZSCAN", log.keys.index):
        await examine(members=pairs[::2])
    async for resident in _resident_fields(log):
        await examine(fields=list(map(str.encode, resident)))
    for number in range(TRIES):
        async with Generation(log).writers_paused(number >= TRIES_BEFORE_PAUSING):
            position = await copy(log)
            suspects = await _unequal(log, list(suspects.fields), list(suspects.members))
            if suspects.members:  # History leaves some out, which follow from its open work.
                async for resident in _resident_fields(log):
                    suspects.members.difference_update(map(str.encode, _members(resident)))
            if not any(suspects) or await log.head() == position:
                return Rebuilt(position, names_of(suspects))
    raise StoreUnavailable(_COULD_NOT_CATCH_UP)


async def _unequal(
    log: LogWithHistory, fields: Sequence[bytes], members: Sequence[bytes]
) -> Differences:
    """A field differs if Redis has another value, lacks it although it must not, or lacks a member
    of its indexes. A member differs if only Redis has it.
    """
    found, call = Differences(set(), set()), log.connection.call
    names = [name.decode(errors="replace") for name in fields if not name.startswith(b"#")]
    for start in range(0, len(names), _PAGE):
        page = names[start : start + _PAGE]
        there = (await log.tables.read(page)).fields
        listed = {name: _members({name: value}) for name, value in there.items()}
        wanted = [member for own in listed.values() for member in own]
        # The members are read first, so that a subject which is evicted meanwhile is not suspected.
        scores = await call("ZMSCORE", log.keys.index, *wanted) if wanted else []
        lacking = {member for member, score in zip(wanted, scores, strict=True) if score is None}
        for name, value in zip(page, await call("HMGET", log.keys.state, *page), strict=True):
            if value is None:
                differs = name in there and kinds.is_resident(name, there[name].decode())
            elif name in there:
                differs = value != there[name] or not lacking.isdisjoint(listed[name])
            else:  # See `lookups.spent_beside`.
                differs = not (name.startswith("+") and value == format_count(0).encode())
            if differs:
                found.fields.add(name.encode())
    members = [member for member in members if member != b"#"]
    for start in range(0, len(members), _PAGE):
        some = members[start : start + _PAGE]
        there_too = await log.tables.members(some)
        scores = await call("ZMSCORE", log.keys.index, *some)
        found.members.update(
            m
            for m, score in zip(some, scores, strict=True)
            if score is not None and m not in there_too
        )
    return found
