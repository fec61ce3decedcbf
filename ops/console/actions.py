"""The pages of actions: the list with its search, and one action."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Final

from starlette.responses import Response

from ...ledger.errors import NotFound
from ...ledger.store.indexes import Item, Range
from ...producers.api.problems import Problem
from ...projections.actions.state import STATUSES, action_subject
from ...projections.ledger import TenantLedger
from ...projections.queries.actions import ActionFilter, get_action, get_actions, list_actions
from ...projections.queries.configs import config_of
from ...projections.queries.pages import Page, Paging, encode_cursor, load_states, ranges_for
from .cases import cases_of
from .listings import timeline
from .visit import Visit

_STEP: Final = 2_500  # The store and the event loop serve others between steps.
_MAX_STEPS: Final = 80
_MAX_LOADED: Final = 2_000


async def show_list(visit: Visit) -> Response:
    tenant = await visit.ledger()
    disputed = (status := visit.given("status")) == "contradicted"
    filters: dict[str, Any] = {
        "status": None if disputed else status,
        "capability": visit.given("capability"),
        "run": visit.query.get("run"),
        "contradicted": disputed,
    }
    exact = None
    if text := visit.given("q"):
        ids, cursor = await _search(tenant, text, ActionFilter(**filters), visit.paging)
        page = Page(await get_actions(tenant, ids), cursor)
        with suppress(NotFound):
            exact = await get_action(tenant, text)
    else:
        page = await list_actions(tenant, visit.paging, **filters)
    declared = (await config_of(tenant)).by_id
    return visit.render(
        "actions",
        page=page,
        exact=None if exact in page.items else exact,
        statuses=[*STATUSES, "contradicted"],
        capabilities=list(declared),
    )


async def show(
    visit: Visit, refusal: Problem | None = None, typed: dict[str, str] | None = None
) -> Response:
    """Shows one action. After a refused decision, it also shows the `refusal` and the form."""
    tenant = await visit.ledger()
    (case,) = await cases_of(visit, tenant, [visit.id])
    events = await timeline(visit, tenant, action=visit.id)
    status = refusal.status if refusal else 200
    return visit.render(
        "action", status, case=case, events=events, refusal=refusal, typed=typed or {}
    )


async def _search(
    tenant: TenantLedger, text: str, among: ActionFilter, paging: Paging
) -> Page[str]:
    """Finds the ids that contain `text`, newest first. No index has parts of ids, so it reads all.

    The work for one page is bounded, so even a short page can have a next one.
    """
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
