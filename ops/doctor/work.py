"""Finds actions that wait for a person, or that no worker will perform."""

from collections.abc import AsyncIterator

from ...ledger.config.schema import Config
from ...ledger.config.tools import is_tool
from ...ledger.errors import StoreError, StoreUnavailable
from ...ledger.formats.units import SECOND
from ...ledger.store.indexes import Range
from ...ledger.store.server_checks import Finding
from ...projections.actions.indexes import Indexes
from ...projections.ledger import TenantLedger
from ...projections.queries.action_list import ActionList
from ...projections.queries.configs import with_logged_tools
from ...projections.queries.filters import Filters
from ...projections.queries.history import counts
from ...projections.queries.pages import MAX_PAGE, Paging

_OVERDUE_US = 30 * SECOND


async def work_findings(tenant: TenantLedger, own: Config) -> AsyncIterator[Finding]:
    indexes = map(Indexes.status, ("unknown", "awaiting_approval", "queued"))
    try:
        sizes = await counts(tenant, [*map(Range, indexes), Range(Indexes.CONTRADICTED)])
    except StoreUnavailable:
        raise
    except StoreError as error:
        yield Finding("error", str(error))
        return
    unknown, asking, queued, contradicted = sizes
    for number, state, option in (
        (unknown, "unknown", "--status unknown"),
        (asking, "awaiting approval", "--status awaiting_approval"),
        (contradicted, "contradicted by later evidence", "--contradicted"),
    ):
        if number:
            yield Finding("warning", f"{number} {state}: see `counterfoil get actions {option}`.")
    if queued:
        async for finding in _queue_findings(tenant, own):
            yield finding
    (leases,) = (await tenant.read(ranges=[Range(Indexes.LEASES, MAX_PAGE)])).ranges
    holders = [item.rest.partition(" ")[0] for item in leases]
    alive = await tenant.ledger.store.alive(list(set(holders)))
    if orphans := sum(holder not in alive for holder in holders):
        yield Finding("warning", f"{orphans} running on dead workers. Start `counterfoil work`.")


async def _queue_findings(tenant: TenantLedger, own: Config) -> AsyncIterator[Finding]:
    oldest = await ActionList(tenant, Filters(status="queued")).page(Paging(MAX_PAGE))
    now_us = await tenant.ledger.store.now_us(tenant.name)
    declared = (await with_logged_tools(tenant, own)).by_id
    for name in sorted({action.capability for action in oldest.items}):
        due = Range(Indexes.due(name), until_us=now_us)
        late = due._replace(until_us=now_us - _OVERDUE_US)
        due_count, late_count = await tenant.sizes([due, late])
        if name not in declared:
            yield Finding(
                "error",
                f"Actions of {name!r} are stranded in the queue: the config no longer declares it. "
                "Declare it again, with `enabled: false` if they are to be cancelled.",
            )
        elif due_count and await tenant.ledger.store.tokens.is_suspended():
            yield Finding(
                "warning", f"{due_count} queued for {name!r}, and RQ is suspended. Run `rq resume`."
            )
        elif due_count and not await tenant.ledger.store.tokens.workers_for(name, tenant.name):
            tool = is_tool(declared[name].handler)
            remedy = "the program that holds this tool" if tool else "`counterfoil work`"
            yield Finding(
                "warning",
                f"{due_count} queued for {name!r}, and no worker has it. Start {remedy}.",
            )
        elif late_count:
            yield Finding(
                "warning",
                f"{late_count} queued for {name!r} for over 30s. "
                "Check its circuit and its concurrency, or add workers.",
            )
