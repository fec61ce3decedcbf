"""Reads how history stands, and counts across both tiers. Nothing here copies.

These serve pages and probes that are asked again and again, and that must answer during an outage.
"""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import NamedTuple, TypeVar

from ...ledger.history.log import LogWithHistory
from ...ledger.history.sql import HistoryUnavailable
from ...ledger.store.indexes import Range
from .. import kinds
from ..ledger import TenantLedger

T = TypeVar("T")

_PATIENCE_SECONDS = 3
_unanswered: set[asyncio.Task[object]] = set()


class Lag(NamedTuple):
    attached: bool
    head: int
    events: int  # How many events history lacks.
    age_us: int  # How old the first of those is.
    evicted_through: int


async def unless_down(question: Awaitable[T]) -> T | None:
    """Returns None if history is down or silent.

    A question that is left unanswered is not cancelled. Its thread would stay blocked all the
    same, and the next question would block another.
    """

    async def ask() -> T | None:
        try:
            return await question
        except HistoryUnavailable:
            return None

    _unanswered.add(task := asyncio.create_task(ask()))
    task.add_done_callback(_forget)
    done, _ = await asyncio.wait([task], timeout=_PATIENCE_SECONDS)
    return task.result() if done else None


def _forget(task: asyncio.Task[object]) -> None:
    _unanswered.discard(task)
    if not task.cancelled():
        task.exception()  # Otherwise asyncio would log an error that came too late to matter.


async def lag_of(log: LogWithHistory) -> Lag:
    """Raises if the two tiers do not belong together."""
    standing, attachment = await log.attachment()
    events, age_us = max(0, attachment.head - standing.position), 0
    for oldest in await log.entries(standing.position, 1) if events else ():
        age_us = max(0, await log.connection.now_us(log.keys.log) - oldest.at_us)
    return Lag(attachment.attached, attachment.head, events, age_us, attachment.evicted_through)


async def counts(
    tenant: TenantLedger, ranges: Sequence[Range], *, ask_history: bool = True
) -> Sequence[int | None]:
    """Sizes indexes of actions. A size is None if it needs history, and history gave no answer.

    Redis has every action that was submitted after the last event that was evicted, so only the
    older ones are counted in history. A change to one of those shows once it has been copied.
    """
    log = tenant.log
    await tenant.read()  # This mends lost projections, and learns what has been evicted.
    if not isinstance(log, LogWithHistory):
        return await tenant.sizes(ranges)
    while True:
        seam_us, through = -1, log.evicted_through
        for last in await log.entries(through - 1, 1) if through else ():
            seam_us = last.at_us
        older = {
            range_: range_._replace(until_us=_earlier(range_.until_us, seam_us))
            for range_ in ranges
            if range_.since_us <= seam_us and not kinds.is_whole_in_redis(range_.name)
        }
        newer = [r._replace(since_us=seam_us + 1) if r in older else r for r in ranges]
        _, in_redis = await log.sizes_at(newer)
        if log.evicted_through == through:
            break
    in_history: dict[Range, int] = {}
    if older and ask_history:
        answer = await unless_down(log.tables.sizes([*older.values()], kinds.TALLIED))
        if answer and answer[0] >= through:  # A history that is behind would give too few.
            in_history = dict(zip(older, answer[1], strict=True))
    return [
        None if range_ in older and not in_history else size + in_history.get(range_, 0)
        for range_, size in zip(ranges, in_redis, strict=True)
    ]


def _earlier(until_us: int | None, seam_us: int) -> int:
    return seam_us if until_us is None else min(until_us, seam_us)
