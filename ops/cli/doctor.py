"""`doctor`: checks the config, its handlers, the store's settings and stranded work."""

from collections.abc import AsyncIterator, Iterator

from ...ledger.config.capabilities import ADMISSION_NAMES, Capability
from ...ledger.config.handlers import Builds
from ...ledger.config.models import ADVISE, ROUTE
from ...ledger.config.schema import Config
from ...ledger.config.tools import is_tool
from ...ledger.errors import StoreError, StoreUnavailable
from ...ledger.formats.units import SECOND
from ...ledger.storage import Store, require_fit_for_queue
from ...ledger.store.indexes import Range
from ...ledger.store.server_checks import (
    Finding,
    inspect_crash_recovery,
    inspect_replicas,
    inspect_server,
)
from ...producers.models.calls import TokenCounts
from ...projections.actions.indexes import Indexes
from ...projections.ledger import Ledger, TenantLedger
from ...projections.queries.actions import count_by_status, list_actions
from ...projections.queries.configs import with_logged_tools
from ...projections.queries.pages import MAX_PAGE, Paging, count
from ..doctor.audit import audit_findings
from ..doctor.model_prices import price_findings
from ..doctor.replies import reply_findings
from ..doctor.secrets import leak_findings, secret_findings
from ..doctor.sources import source_findings
from ..doctor.tenants import removal_findings
from .capabilities import config_with_tools
from .invocation import Invocation

_OVERDUE_US = 30 * SECOND


async def doctor(invocation: Invocation) -> bool:
    """Check the config, its handlers, the store's settings and stranded work."""
    config = await config_with_tools(invocation)
    builds = Builds(config.folder)
    found = [("config", finding) for finding in _config_findings(config)]
    found += [("secrets", finding) for finding in secret_findings(config)]
    found += [("handlers", finding) for finding in _handler_findings(config, builds)]
    store = await Store.open(config, invocation.url, check=False)
    ledger = Ledger(store, config, builds, patient=False)
    try:
        found += [("store", finding) for finding in await _store_findings(store, config)]
        try:
            found += await _tenant_findings(invocation, ledger)
        except StoreError:
            if not any(check == "store" and f.level == "error" for check, f in found):
                raise
            found.append(("work", Finding("warning", "Not checked. Mend the store first.")))
    finally:
        await ledger.close()
    rows = [{"level": f.level, "check": check, "detail": f.text} for check, f in found]
    for row in rows:
        invocation.out.result(row)
    if not invocation.out.json:
        invocation.out.table(rows)
    return all(finding.level != "error" for _, finding in found)


async def _store_findings(store: Store, config: Config) -> list[Finding]:
    wanted = config.store.wait_replicas
    found = [_weighed(f, config) for f in await inspect_server(store.connection, wanted)]
    found += [_weighed(f, config) for f in await inspect_crash_recovery(store.connection)]
    found += await inspect_replicas(store.connection, wanted)
    try:
        await store.tokens.connection.is_cluster()
        await require_fit_for_queue(store.tokens.connection)
    except StoreError as error:
        found.append(Finding("error", f"No worker can use the queue. {error}"))
    return found


async def _tenant_findings(invocation: Invocation, ledger: Ledger) -> list[tuple[str, Finding]]:
    tenants = await invocation.tenants(ledger, every=True)
    found = [("audit", finding) for finding in await audit_findings(ledger.store, tenants)]
    for tenant in tenants:
        found += [("tenants", f) async for f in removal_findings(tenant, invocation.config())]
        found += [("secrets", f) async for f in leak_findings(tenant, invocation.config())]
    work = [
        finding._replace(text=f"Tenant {tenant.name}: {finding.text}")
        for tenant in tenants
        async for finding in _work_findings(tenant, invocation.config())
    ]
    return found + [("work", f) for f in work or [Finding("ok", "No work is stranded.")]]


def _counted(number: int, one: str, several: str) -> str:
    return f"{number} {one if number == 1 else several}"


def _weighed(finding: Finding, config: Config) -> Finding:
    if finding.level == "warning" and config.store.durability == "relaxed":
        return Finding("ok", f"{finding.text.partition('. ')[0]}. The config accepts that.")
    return finding


def _config_findings(config: Config) -> Iterator[Finding]:
    capabilities = config.capabilities
    declared = _counted(len(capabilities), "capability", "capabilities")
    yield Finding("ok", f"{declared} and {_counted(len(config.budgets), 'budget', 'budgets')}.")
    yield from source_findings(config)
    yield from price_findings(config)
    costs = _dimensions_of_cost(config)
    for budget in config.budgets:
        covered = [dimensions for name, dimensions in costs.items() if budget.covers(name)]
        if not covered:
            yield Finding("warning", f"Budget {budget.id!r} covers no capability. Check its list.")
        for dimension in sorted(budget.limits.keys() - {"actions"}):
            if covered and not any(dimension in dimensions for dimensions in covered):
                yield Finding(
                    "warning",
                    f"Budget {budget.id!r} limits {dimension}, but nothing that it covers has a "
                    f"cost in {dimension}, so that limit refuses nothing. Declare the cost.",
                )
    for capability in capabilities:
        yield from _capability_findings(capability)
        yield from reply_findings(capability)


def _dimensions_of_cost(config: Config) -> dict[str, set[str]]:
    """By capability. A model call's cost is worked out, and not declared."""
    prices = {c.id: [config.model(name).price for name in c.models] for c in config.capabilities}
    prices |= {ADVISE: [model.price for model in config.models]} if config.models else {}
    prices |= {ROUTE: [config.routing.price]} if config.routing else {}
    costs = {
        name: {d for p in own for d in TokenCounts(0, 0).cost(p)} for name, own in prices.items()
    }
    for capability in config.capabilities:
        costs[capability.id].update(capability.cost)
    return costs


def _capability_findings(capability: Capability) -> Iterator[Finding]:
    approval = capability.approval
    for name in (*approval.missing({}), *approval.tested_for_presence) if approval else ():
        if name.partition(".")[0] not in ADMISSION_NAMES:
            yield Finding(
                "warning",
                f"The approval of {capability.id!r} reads {name}, which never has a value. "
                f"Did you mean args.{name}?",
            )
    can_pend = capability.http and capability.http.pending
    if can_pend and not capability.reconcile and not capability.settle_within_us:
        yield Finding(
            "warning",
            f"{capability.id!r} can stay pending for ever. Give it settle_within or reconcile.",
        )


def _handler_findings(config: Config, builds: Builds) -> Iterator[Finding]:
    found = [builds.of(capability) for capability in config.capabilities]
    built = sum(build.state == "ready" for build in found)
    yield Finding("ok", f"{_counted(built, 'capability is', 'capabilities are')} built.")
    for build in found:
        if build.state != "ready":
            yield Finding("warning" if build.state == "unbuilt" else "error", build.detail)


async def _work_findings(tenant: TenantLedger, own: Config) -> AsyncIterator[Finding]:
    try:
        statuses = await count_by_status(tenant)
    except StoreUnavailable:
        raise
    except StoreError as error:
        yield Finding("error", str(error))
        return
    (contradicted,) = await count(tenant, [Indexes.CONTRADICTED])
    for number, state, option in (
        (statuses["unknown"], "unknown", "--status unknown"),
        (statuses["awaiting_approval"], "awaiting approval", "--status awaiting_approval"),
        (contradicted, "contradicted by later evidence", "--contradicted"),
    ):
        if number:
            yield Finding("warning", f"{number} {state}: see `counterfoil get actions {option}`.")
    if statuses["queued"]:
        async for finding in _queue_findings(tenant, own):
            yield finding
    (leases,) = (await tenant.read(ranges=[Range(Indexes.LEASES, MAX_PAGE)])).ranges
    holders = [item.rest.partition(" ")[0] for item in leases]
    alive = await tenant.ledger.store.alive(list(set(holders)))
    if orphans := sum(holder not in alive for holder in holders):
        yield Finding("warning", f"{orphans} running on dead workers. Start `counterfoil work`.")


async def _queue_findings(tenant: TenantLedger, own: Config) -> AsyncIterator[Finding]:
    oldest = await list_actions(tenant, Paging(MAX_PAGE), status="queued")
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
