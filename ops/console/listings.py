"""The pages of calls, runs and events."""

from contextlib import suppress

from starlette.responses import Response

from ...ledger.errors import NotFound
from ...producers.api.access import READ_BODIES
from ...projections.ledger import TenantLedger
from ...projections.queries.action_list import ActionList
from ...projections.queries.calls import CallList, get_call
from ...projections.queries.events import EventList
from ...projections.queries.filters import Filters
from ...projections.queries.pages import Page
from ...projections.queries.records import Call, Event
from ...projections.queries.runs import RunList, get_run
from ...projections.webhooks.calls import PHASES, TRANSFERS
from .visit import Visit


async def timeline(
    visit: Visit, tenant: TenantLedger, *, action: str | None = None, call: str | None = None
) -> Page[Event]:
    bodies = visit.may(READ_BODIES)
    filters = Filters(action=action, call=call, bodies=bodies, since=visit.given("since"))
    return await EventList(tenant, filters).page(visit.paging)


async def calls(visit: Visit) -> Response:
    tenant = await visit.ledger()
    if text := visit.given("q"):
        page: Page[Call] = Page([], None)
        with suppress(NotFound):
            page = Page([await get_call(tenant, text)], None)
    else:
        stale = (phase := visit.given("phase")) == "stale"
        filters = Filters(
            since=visit.given("since"),
            phase=None if stale else phase,
            transfer=visit.given("transfer"),
            stale=stale,
        )
        page = await CallList(tenant, filters).page(visit.paging)
    return visit.render("calls", page=page, phases=[*PHASES, "stale"], transfers=TRANSFERS)


async def call(visit: Visit) -> Response:
    tenant = await visit.ledger()
    found = await get_call(tenant, visit.id)
    return visit.render("call", call=found, events=await timeline(visit, tenant, call=visit.id))


async def runs(visit: Visit) -> Response:
    tenant = await visit.ledger()
    listing = RunList(tenant, Filters(since=visit.given("since")))
    return visit.render("runs", page=await listing.page(visit.paging))


async def run(visit: Visit) -> Response:
    tenant = await visit.ledger()
    found = await get_run(tenant, visit.id)
    filters = Filters(run=visit.id, since=visit.given("since"))
    page = await ActionList(tenant, filters).page(visit.paging)
    return visit.render("run", run=found, page=page)


async def events(visit: Visit) -> Response:
    tenant = await visit.ledger()
    listing = EventList(tenant, Filters(since=visit.given("since")))
    return visit.render("events", page=await listing.page(visit.paging))
