"""The pages of calls, runs and events."""

from contextlib import suppress

from starlette.responses import Response

from ...ledger.errors import NotFound
from ...producers.api.access import READ_BODIES
from ...projections.ledger import TenantLedger
from ...projections.queries.actions import list_actions
from ...projections.queries.calls import get_call, list_calls
from ...projections.queries.events import list_events
from ...projections.queries.pages import Page
from ...projections.queries.records import Call, Event
from ...projections.queries.runs import get_run, list_runs
from ...projections.webhooks.calls import PHASES, TRANSFERS
from .visit import Visit


async def timeline(
    visit: Visit, tenant: TenantLedger, *, action: str | None = None, call: str | None = None
) -> Page[Event]:
    bodies = visit.may(READ_BODIES)
    return await list_events(tenant, visit.paging, action=action, call=call, bodies=bodies)


async def calls(visit: Visit) -> Response:
    tenant = await visit.ledger()
    if text := visit.given("q"):
        page: Page[Call] = Page([], None)
        with suppress(NotFound):
            page = Page([await get_call(tenant, text)], None)
    else:
        stale = (phase := visit.given("phase")) == "stale"
        page = await list_calls(
            tenant,
            visit.paging,
            phase=None if stale else phase,
            transfer=visit.given("transfer"),
            stale=stale,
        )
    return visit.render("calls", page=page, phases=[*PHASES, "stale"], transfers=TRANSFERS)


async def call(visit: Visit) -> Response:
    tenant = await visit.ledger()
    found = await get_call(tenant, visit.id)
    return visit.render("call", call=found, events=await timeline(visit, tenant, call=visit.id))


async def runs(visit: Visit) -> Response:
    tenant = await visit.ledger()
    return visit.render("runs", page=await list_runs(tenant, visit.paging))


async def run(visit: Visit) -> Response:
    tenant = await visit.ledger()
    found = await get_run(tenant, visit.id)
    page = await list_actions(tenant, visit.paging, run=visit.id)
    return visit.render("run", run=found, page=page)


async def events(visit: Visit) -> Response:
    tenant = await visit.ledger()
    return visit.render("events", page=await list_events(tenant, visit.paging))
