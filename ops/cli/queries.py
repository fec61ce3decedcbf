"""The `get` command, which shows records of one kind, once or as they change."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Annotated, Any, NamedTuple, Self

from ...ledger.errors import InputError, NotFound
from ...projections.ledger import TenantLedger
from ...projections.queries import events as event_queries
from ...projections.queries.filters import Filters
from ...projections.queries.listing import Listing
from ...projections.queries.pages import MAX_PAGE, Paging
from ...projections.queries.past import as_of
from ...projections.queries.records import Event, Record
from ...projections.queries.registry import KINDS, kind_named
from ..output.terminal import Output
from ..processes import on_stop_signal
from .inputs import OfAllTenants, argument, flag, option
from .invocation import Invocation

_TABLE_ROWS = 50


class Query(NamedTuple):
    kind: str
    id: str | None
    filters: Filters
    limit: int | None

    @classmethod
    def of(cls, kind: str, id_: str | None, given: dict[str, Any], limit: int | None) -> Self:
        kind = kind_named(kind)
        filters = {name: value for name, value in given.items() if value not in (None, False, [])}
        if kind == "events" and id_ and not id_.isdigit():
            filters["action"], id_ = id_, None
        for name in filters:
            if name not in (takes := KINDS[kind].listing.takes):
                known = ", ".join(f"--{name}" for name in takes)
                raise InputError(f"--{name} does not apply to {kind}. Their filters: {known}.")
        if kind == "config":
            id_ = id_ or "current"
        return cls(kind, id_, Filters(**filters), limit)


async def get(
    invocation: Invocation,
    kind: Annotated[str, argument("actions, calls, runs, budgets, circuits, events or config.")],
    record_id: Annotated[str | None, argument("Just this one.", "[ID]")] = None,
    status: Annotated[list[str] | None, option("Actions: one or more, by commas.")] = None,
    capability: Annotated[str | None, option("Actions of this capability.")] = None,
    run: Annotated[str | None, option("Actions of this run.")] = None,
    contradicted: Annotated[
        bool, flag("--contradicted", "Actions that later evidence disputes.")
    ] = False,
    phase: Annotated[list[str] | None, option("Calls: one or more, by commas.")] = None,
    transfer: Annotated[list[str] | None, option("Calls: one or more, by commas.")] = None,
    stale: Annotated[bool, flag("--stale", "Calls whose end never came.")] = False,
    call: Annotated[str | None, option("Events of this call.")] = None,
    action: Annotated[str | None, option("Events of this action.")] = None,
    after: Annotated[int | None, option("Events after this seq.")] = None,
    bodies: Annotated[bool, flag("--bodies", "Events with their bodies.")] = False,
    since: Annotated[str | None, option("A duration such as 24h, or a time.")] = None,
    until: Annotated[str | None, option("Before this time, or so long ago.")] = None,
    reason: Annotated[list[str] | None, option("Actions: one or more, by commas.")] = None,
    receipt: Annotated[list[str] | None, option("Actions with this receipt.", "ID")] = None,
    about: Annotated[str | None, option("What is about this person.", "PERSON")] = None,
    search: Annotated[str | None, option("In ids, args, outputs and payloads.")] = None,
    where: Annotated[str | None, option("A condition on a record.", "CONDITION")] = None,
    source: Annotated[str | None, option("Webhooks from this source.")] = None,
    event: Annotated[str | None, option("Webhooks of this event.")] = None,
    at: Annotated[str | None, option("As it stood then.", "SEQ|TIME")] = None,
    limit: Annotated[int | None, option("The newest N. Tables show 50.", min=1)] = None,
    all_tenants: OfAllTenants = False,
    follow: Annotated[bool, option("Keep showing changes.", names=["--follow", "-f"])] = False,
) -> None:
    """Show records."""
    filters = {
        "status": status,
        "capability": capability,
        "run": run,
        "contradicted": contradicted,
        "phase": phase,
        "transfer": transfer,
        "stale": stale,
        "call": call,
        "action": action,
        "after": after,
        "bodies": bodies,
        "since": since,
        "until": until,
        "reason": reason,
        "receipt": receipt,
        "about": about,
        "search": search,
        "where": where,
        "source": source,
        "event": event,
    }
    query = Query.of(kind, record_id, filters, limit)
    out = invocation.out
    if at is not None and follow:
        raise InputError("The past does not change. Give either --at or --follow.")
    if at is not None and at.isdigit() and all_tenants:
        raise InputError("Each tenant counts its own seq. With --all-tenants, give --at a time.")
    async with invocation.ledger() as ledger:
        tenants = [await as_of(t, at) for t in await invocation.tenants(ledger, all_tenants)]
        heads = [await tenant.log.head() for tenant in tenants] if follow else []
        if query.id is not None:
            await _show_one(out, tenants, query, query.id)
        else:
            await _show_many(out, tenants, query, all_tenants, heads)
        if follow:
            starts = zip(tenants, heads, strict=True)
            await _until_stopped(*(_follow(out, t, query, head, all_tenants) for t, head in starts))


async def _show_one(out: Output, tenants: Sequence[TenantLedger], query: Query, id_: str) -> None:
    found: list[Record] = []
    absent = NotFound(f"No tenant has {id_!r} among its {query.kind}.")
    for tenant in tenants:
        try:
            if query.kind == "events":
                found.append(await event_queries.get_event(tenant, id_, bodies=True))
            else:
                found.append(await KINDS[query.kind].one(tenant, id_))
        except NotFound as error:
            absent = error if len(tenants) == 1 else absent
    if not found:
        raise absent
    for record in found:
        out.one(record)


async def _show_many(
    out: Output,
    tenants: Sequence[TenantLedger],
    query: Query,
    all_tenants: bool,
    heads: Sequence[int],
) -> None:
    """Shows the newest records up to the limit. With --json and no limit, it streams them all.

    `heads` is empty unless --follow is given, and then holds the last seq of each tenant's log.
    """
    limit = query.limit or (None if out.json else _TABLE_ROWS)
    rows: list[Record] = []
    cut = False
    for number, tenant in enumerate(tenants):
        paging = Paging(min(limit or MAX_PAGE, MAX_PAGE), None, limit is not None)
        listing = KINDS[query.kind].listing(tenant, query.filters)
        own: list[Record] = []
        while True:
            page = await listing.page(paging)
            # What comes after the head is shown by following, and must not be shown twice.
            own += [r for r in page.items if not (heads and getattr(r, "seq", 0) > heads[number])]
            if limit is None:
                out.records(own)
                own = []
            if page.next is None or (limit is not None and len(own) >= limit):
                break
            paging = paging._replace(cursor=page.next)
        paged = listing.time_field is not None
        cut |= paged and (page.next is not None or len(own) > (limit or 0))
        rows += own[:limit][::-1] if paged else own
    out.records(rows, tenants=all_tenants)
    if cut:
        out.say(f"\nThese are the newest {limit}. --limit or --json shows more.")
    elif not rows and not heads:
        out.say(f"No {query.kind}.")


async def _until_stopped(*work: Coroutine[Any, Any, object]) -> None:
    """Runs the coroutines until a stop signal comes or one of them ends."""
    stopping = asyncio.Event()
    on_stop_signal(stopping.set)
    tasks = [asyncio.create_task(part) for part in (*work, stopping.wait())]
    done, rest = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in rest:
        task.cancel()
    await asyncio.gather(*rest, return_exceptions=True)
    for task in done:
        task.result()


async def _follow(out: Output, tenant: TenantLedger, query: Query, after: int, many: bool) -> None:
    listing = KINDS[query.kind].listing(tenant, query.filters)
    shown: Sequence[Record] = ()
    async for events in event_queries.event_pages(tenant, after, follow=True, bodies=False):
        if events and (records := await _changed_by(listing, query, events)) != shown:
            out.records(shown := records, tenants=many, header=False)


async def _changed_by(listing: Listing[Any], query: Query, events: list[Event]) -> Sequence[Record]:
    if query.id is None or query.kind == "events":
        return await listing.changed_by(events)
    if listing.time_field is None:
        return [await KINDS[query.kind].one(listing.tenant, query.id)]
    id_field = next(iter(listing.record.model_fields))
    return [one for one in await listing.changed_by(events) if getattr(one, id_field) == query.id]
