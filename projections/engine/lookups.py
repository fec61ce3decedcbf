"""Reads projections from Redis, and looks up in history whatever may have left Redis.

Redis is always read first. A subject that it lacks at that moment was either never written, or was
evicted earlier and so is in history by now.
"""

from collections.abc import Iterable, Sequence

from ...ledger.errors import StoreError
from ...ledger.history.log import LogWithHistory
from ...ledger.store.indexes import Range
from ...ledger.store.log import Log, Snapshot
from .. import kinds


async def read(
    log: Log, fields: Iterable[str], bodies: Iterable[str], ranges: Sequence[Range]
) -> Snapshot:
    """An index that may leave Redis must be one that only grows, as those of a run do."""
    return await completed(log, await log.read(fields, bodies, ranges), ranges)


async def completed(log: Log, snapshot: Snapshot, ranges: Sequence[Range] = ()) -> Snapshot:
    """If history cannot answer, the snapshot says which of its parts are unknown."""
    if not (log.evicted_through and isinstance(log, LogWithHistory)):
        return snapshot
    absent = [
        name for name, value in snapshot.fields.items() if not value and kinds.may_leave(name)
    ]
    partial = [range_ for range_ in ranges if not kinds.is_whole_in_redis(range_.name)]
    if not absent and not partial:
        return snapshot
    try:
        found = await log.look_up(absent, partial)
    except StoreError as fault:
        return snapshot._replace(
            unknown=dict.fromkeys([*absent, *(r.name for r in partial)], fault)
        )
    older = dict(zip(partial, found.ranges, strict=True))
    return snapshot._replace(
        fields=snapshot.fields | found.fields,
        ranges=[
            sorted({*items, *older.get(range_, ())}, reverse=range_.reverse)[: range_.limit]
            for range_, items in zip(ranges, snapshot.ranges, strict=True)
        ],
        looked_up={name: found.fields.get(name, b"").decode() for name in absent},
        history_position=found.position,
    )
