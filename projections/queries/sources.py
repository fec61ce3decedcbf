"""Where a list's candidates come from: an index, history's search, or the log itself.

A source may give more than what matches, and never less. Its window is a `Range` with no name.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Final, NamedTuple

from ...ledger.events.envelope import Entry
from ...ledger.history import action_rows, texts
from ...ledger.history.log import LogWithHistory
from ...ledger.store.indexes import Item, Range
from .. import people
from ..history import lists
from ..ledger import TenantLedger
from .pages import MAX_PAGE, last_seq_by

Progress = Callable[[int, int], None]

SQL_SECONDS: Final = 30
_EVENTS_IN_A_STEP: Final = 2_000


class Stretch(NamedTuple):
    items: list[Item]
    edge: Item | None  # The next stretch begins after this. It is None if there is none.


Source = Callable[[Range], Awaitable[Stretch]]


def _first(items: Iterable[Item], window: Range) -> Stretch:
    first = sorted(items, reverse=window.reverse)[: window.limit]
    return Stretch(first, first[-1] if len(first) == window.limit else None)


def indexes(tenant: TenantLedger, names: Sequence[str], progress: Progress | None = None) -> Source:
    done = total = 0

    async def read(window: Range) -> Stretch:
        nonlocal done, total
        ranges = [window._replace(name=name) for name in names]
        if progress and done:
            total = total or sum(await tenant.sizes([r._replace(after="") for r in ranges]))
            progress(min(done, total), total)
        found = (await tenant.read(ranges=ranges)).ranges
        stretch = _first((item for items in found for item in items), window)
        done += len(stretch.items)
        return stretch

    return read


def history_indexes(history: LogWithHistory, names: Sequence[str]) -> Source:
    """Reads indexes that Redis does not have."""

    async def read(window: Range) -> Stretch:
        found = await history.look_up((), [window._replace(name=name) for name in names])
        return _first((item for items in found.ranges for item in items), window)

    return read


def search(history: LogWithHistory, kind: texts.Kind, needle: str) -> Source:
    async def read(window: Range) -> Stretch:
        found = await history.tables.ask(
            lambda sql, now: texts.search(sql, now.number, kind, needle, window), SQL_SECONDS
        )
        return _first(found, window)

    return read


async def with_receipts(history: LogWithHistory, receipts: Sequence[str]) -> list[Item]:
    return await history.tables.ask(
        lambda sql, now: action_rows.with_receipts(sql, now.generation, receipts), SQL_SECONDS
    )


def listed(items: Iterable[Item]) -> Source:
    ordered = sorted(set(items))
    cursors = [f" {item.cursor}" for item in ordered]

    async def read(window: Range) -> Stretch:
        low, high, _, _ = window.encoded()
        start, stop = bisect_right(cursors, low[1:]), bisect_left(cursors, high[1:])
        start = max(start, stop - window.limit) if window.reverse else start
        return _first(ordered[start : min(stop, start + window.limit)], window)

    return read


async def person_hash(tenant: TenantLedger, person: str) -> str:
    """A tenant with no events is not given a key for it."""
    return people.hashed(await tenant.log.people_key() if await tenant.head() else b"", [person])[0]


def about(tenant: TenantLedger, person: str, kind: str) -> Source:
    """A person's index holds subjects of several kinds. This gives the ids of one kind."""
    prefix = f"{kind}:"

    async def read(window: Range) -> Stretch:
        after = window.after and f"{window.after[:15]}{prefix}{window.after[15:]}"
        name = people.index_name(await person_hash(tenant, person))
        range_ = window._replace(name=name, after=after)
        found: list[Item] = []
        while len(found) < window.limit:
            (items,) = (await tenant.read(ranges=[range_])).ranges
            found += [Item(t, rest[len(prefix) :]) for t, rest in items if rest.startswith(prefix)]
            if len(items) < window.limit:
                break
            range_ = range_._replace(after=items[-1].cursor)
        return _first(found, window)

    return read


async def whole(source: Source) -> list[Item]:
    found: list[Item] = []
    window = Range("", MAX_PAGE)
    while True:
        items, edge = await source(window)
        found += items
        if edge is None:
            return found
        window = window._replace(after=edge.cursor)


def log(
    tenant: TenantLedger, wanted: Callable[[Entry], bool], progress: Progress | None = None
) -> Source:
    """Reads every event, for a list that has no index. Its items are those of `lists.item_of`."""
    span: list[int] = []

    async def read(window: Range) -> Stretch:
        if not span:
            span[:] = await seqs_between(tenant, window.since_us, window.until_us)
        low, high = span
        if window.after:
            if (seq := lists.seq_in(window.after[15:])) is None:  # The id sorts before any event.
                time_us = int(window.after[:14], 16)
                seq = await last_seq_by(tenant, time_us - 1) + window.reverse
            low, high = (low, min(high, seq - 1)) if window.reverse else (max(low, seq), high)
        if progress:
            progress(span[1] - span[0] - max(0, high - low), span[1] - span[0])
        if (size := min(high - low, _EVENTS_IN_A_STEP)) <= 0:
            return Stretch([], None)
        entries = await tenant.log.entries(high - size if window.reverse else low, size)
        stretch = _first(map(lists.item_of, filter(wanted, entries)), window)
        if stretch.edge or size == high - low or not entries:
            return stretch
        return Stretch(stretch.items, lists.item_of(entries[0 if window.reverse else -1]))

    return read


async def seqs_between(tenant: TenantLedger, since_us: int, last_us: int | None) -> tuple[int, int]:
    """Gives the seq before a period's first event, and that of its last one."""
    low = await last_seq_by(tenant, since_us - 1) if since_us else 0
    return low, await (tenant.head() if last_us is None else last_seq_by(tenant, last_us))


def merged(*parts: Source) -> Source:
    async def read(window: Range) -> Stretch:
        stretches = [await part(window) for part in parts]
        edges = sorted((edge for _, edge in stretches if edge), reverse=window.reverse)
        items = {item for stretch in stretches for item in stretch.items}
        if edges:  # Past the nearest edge, one of the parts has not been read yet.
            items = {i for i in items if (i >= edges[0] if window.reverse else i <= edges[0])}
        first = _first(items, window)
        return Stretch(first.items, first.edge or (edges[0] if edges else None))

    return read
