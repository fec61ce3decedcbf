"""Finds actions by part of their id. No index holds such parts, so it reads the ids in order."""

from collections.abc import Sequence
from typing import Final

from ...ledger.store.indexes import Item, Range
from ...projections.actions.state import action_subject
from ...projections.ledger import TenantLedger
from ...projections.queries.actions import ActionFilter
from ...projections.queries.pages import Page, Paging, encode_cursor, load_states, ranges_for

_STEP: Final = 2_500  # The store and the event loop serve others between steps.
_MAX_STEPS: Final = 80
_MAX_LOADED: Final = 2_000


async def search(tenant: TenantLedger, text: str, among: ActionFilter, paging: Paging) -> Page[str]:
    """Returns ids, newest first. The work for a page is bounded, so a short one can have a next."""
    ranges = await ranges_for(tenant, among.choices, paging)
    after, wanted = ranges[0].after, text.casefold()
    found: list[str] = []
    loaded = 0
    for _ in range(_MAX_STEPS):
        items, more = await _next_items(tenant, ranges, after)
        hits = [item for item in items if wanted in item.rest.casefold()]
        for start in range(0, len(hits), paging.limit):
            some = hits[start : start + paging.limit]
            states = await load_states(tenant, [action_subject(item.rest) for item in some])
            for item in some:
                if len(found) == paging.limit or loaded == _MAX_LOADED:
                    return Page(found, encode_cursor(after))
                loaded, after = loaded + 1, item.cursor
                if among.matches(states[action_subject(item.rest)]):
                    found.append(item.rest)
        if not more:
            return Page(found, None)
        after = items[-1].cursor
    return Page(found, encode_cursor(after))


async def _next_items(
    tenant: TenantLedger, ranges: Sequence[Range], after: str
) -> tuple[list[Item], bool]:
    steps = [range_._replace(limit=_STEP, after=after) for range_ in ranges]
    found = (await tenant.read(ranges=steps)).ranges
    # Past the end of an index that was cut short, what comes next is not known yet.
    edge = max((items[-1] for items in found if len(items) == _STEP), default=None)
    merged = (item for items in found for item in items if edge is None or item >= edge)
    return sorted(merged, reverse=True), edge is not None
