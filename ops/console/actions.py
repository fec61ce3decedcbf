"""The pages of actions: the list, and one action."""

from contextlib import suppress
from typing import Any

from starlette.responses import Response

from ...ledger.errors import NotFound
from ...producers.api.problems import Problem
from ...projections.actions.state import STATUSES
from ...projections.queries.actions import ActionFilter, get_action, get_actions, list_actions
from ...projections.queries.configs import config_of
from ...projections.queries.pages import Page
from .cases import cases_of
from .listings import timeline
from .search import search
from .visit import Visit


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
        ids, cursor = await search(tenant, text, ActionFilter(**filters), visit.paging)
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
