"""Finds actions by part of their id. No index holds such parts, so it reads the ids in order."""

import re
from collections.abc import Callable, Sequence
from typing import Final

from ...ledger.errors import InputError
from ...ledger.formats.units import parse_since
from ...ledger.store.indexes import Item, Range
from ...projections.actions.state import ActionState, action_subject
from ...projections.ledger import TenantLedger
from ...projections.queries.pages import Page, Paging, load_states

_STEP: Final = 2_500  # The store and the event loop serve others between steps.
_MAX_STEPS: Final = 80
_MAX_LOADED: Final = 2_000
_CURSOR: Final = re.compile(r"[0-9a-f]{14} ")


async def search(
    tenant: TenantLedger,
    text: str,
    indexes: Sequence[str],
    matches: Callable[[ActionState], bool],
    paging: Paging,
) -> Page[tuple[str, ActionState]]:
    """Newest first. A page can be short and still have a next: the work for one is bounded."""
    after, wanted = paging.cursor or "", text.casefold()
    if after and not _CURSOR.match(after):
        raise InputError("That is not a cursor of a search. Search again from the start.")
    since_us = parse_since(paging.since, (await tenant.read()).now_us) if paging.since else 0
    found: list[tuple[str, ActionState]] = []
    loaded = 0
    for _ in range(_MAX_STEPS):
        items, more = await _next_items(tenant, indexes, since_us, after)
        hits = [item for item in items if wanted in item.rest.casefold()]
        for start in range(0, len(hits), paging.limit):
            some = hits[start : start + paging.limit]
            states = await load_states(tenant, [action_subject(item.rest) for item in some])
            for item in some:
                if len(found) == paging.limit or loaded == _MAX_LOADED:
                    return Page(found, after)
                loaded, after = loaded + 1, item.cursor
                if matches(state := states[action_subject(item.rest)]):
                    found.append((item.rest, state))
        if not more:
            return Page(found, None)
        after = items[-1].cursor
    return Page(found, after)


async def _next_items(
    tenant: TenantLedger, indexes: Sequence[str], since_us: int, after: str
) -> tuple[list[Item], bool]:
    ranges = [Range(index, _STEP, since_us, None, after, True) for index in indexes]
    found = (await tenant.read(ranges=ranges)).ranges
    # Past the end of an index that was cut short, what comes next is not known yet.
    edge = max((items[-1] for items in found if len(items) == _STEP), default=None)
    merged = (item for items in found for item in items if edge is None or item >= edge)
    return sorted(merged, reverse=True), edge is not None
