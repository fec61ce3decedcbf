"""The pages of actions: the list with its search, and one action."""

from collections.abc import Sequence
from contextlib import suppress

from starlette.responses import Response

from ...ledger.errors import NotFound
from ...ledger.store.indexes import Item
from ...producers.api.problems import Problem
from ...projections.actions.state import STATUSES
from ...projections.history.lists import seq_in
from ...projections.queries.action_list import ActionList
from ...projections.queries.actions import get_action
from ...projections.queries.configs import config_of
from ...projections.queries.filters import Filters
from ...projections.queries.records import Action
from .cases import cases_of
from .listings import timeline
from .visit import Visit


async def show_list(visit: Visit) -> Response:
    tenant = await visit.ledger()
    disputed = (status := visit.given("status")) == "contradicted"
    filters = Filters(
        status=None if disputed else status,
        capability=visit.given("capability"),
        run=visit.query.get("run"),
        contradicted=disputed,
        since=visit.given("since"),
    )
    listing, exact = _WithIdsLike(tenant, filters), None
    if text := visit.given("q"):
        listing.part = text.casefold()
        with suppress(NotFound):
            exact = await get_action(tenant, text)
    page = await listing.page(visit.paging)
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


class _WithIdsLike(ActionList):
    """It looks at ids before it loads anything, so it is quick even without a history."""

    part = ""

    async def matches(self, items: Sequence[Item]) -> dict[Item, Action]:
        likely = [item for item in items if self.part in item.rest.casefold() or seq_in(item.rest)]
        found = await super().matches(likely) if likely else {}
        return {item: one for item, one in found.items() if self.part in one.action_id.casefold()}
