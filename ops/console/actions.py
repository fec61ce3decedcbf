"""The pages of actions: the list, and one action."""

from contextlib import suppress

from starlette.responses import Response

from ...ledger.errors import NotFound
from ...producers.api.problems import Problem
from ...projections.actions.indexes import Indexes
from ...projections.actions.state import STATUSES, ActionState
from ...projections.ledger import TenantLedger
from ...projections.queries.actions import get_action, get_actions, list_actions
from ...projections.queries.configs import config_of
from ...projections.queries.pages import Page, one_of
from ...projections.queries.records import Action
from .cases import cases_of
from .listings import timeline
from .search import search
from .visit import Visit


async def show_list(visit: Visit) -> Response:
    tenant = await visit.ledger()
    status, capability = visit.given("status"), visit.given("capability")
    disputed = status == "contradicted"
    statuses = one_of("status", None if disputed else status, STATUSES)
    run, exact = visit.query.get("run"), None
    if text := visit.given("q"):
        with suppress(NotFound):
            exact = await get_action(tenant, text)
        page = await _search(visit, tenant, text, statuses, disputed)
    else:
        page = await list_actions(
            tenant,
            visit.paging,
            status=statuses,
            capability=capability,
            run=run,
            contradicted=disputed,
        )
    declared = (await config_of(tenant)).by_id
    return visit.render(
        "actions",
        page=page,
        exact=None if exact in page.items else exact,
        statuses=[*STATUSES, "contradicted"],
        capabilities=list(declared),
    )


async def _search(
    visit: Visit, tenant: TenantLedger, text: str, statuses: list[str], disputed: bool
) -> Page[Action]:
    capability, run = visit.given("capability"), visit.query.get("run")
    indexes = [Indexes.status(status) for status in statuses]
    if disputed or run:
        indexes = [Indexes.run(run) if run else Indexes.CONTRADICTED]
    elif capability and len(statuses) > 1:
        indexes = [Indexes.capability(capability)]

    def matches(action: ActionState) -> bool:
        return (
            action.status in statuses
            and capability in (None, action.capability)
            and (bool(action.contradicted) or not disputed)
        )

    page = await search(tenant, text, indexes, matches, visit.paging)
    return Page(await get_actions(tenant, [action_id for action_id, _ in page.items]), page.next)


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
