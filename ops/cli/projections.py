"""The `rebuild` command, which rebuilds the projections from the log or compares the two."""

from typing import Annotated

from ...ledger.errors import LogDamaged
from ...projections.history.rebuild import rebuild as rebuild_from_log
from ...projections.ledger import TenantLedger
from ..output.terminal import Output, complain
from .inputs import ForAllTenants, flag
from .invocation import Invocation

_SHOWN_DIFFERENCES = 20


async def rebuild(
    invocation: Invocation,
    check: Annotated[bool, flag("--check", "Only compare.")] = False,
    all_tenants: ForAllTenants = False,
) -> bool:
    """Rebuild the projections from the log. Traffic can go on meanwhile."""
    async with invocation.ledger() as ledger:
        tenants = await invocation.tenants(ledger, all_tenants)
        return all([await _rebuild(invocation.out, tenant, check) for tenant in tenants])


async def _rebuild(out: Output, tenant: TenantLedger, check: bool) -> bool:
    try:
        with out.progress(f"Replaying {tenant.name}") as progress:
            events, differences = await rebuild_from_log(tenant.log, check=check, progress=progress)
    except LogDamaged as error:
        out.result({"tenant": tenant.name, "ok": False, "detail": str(error)})
        complain(str(error))
        return False
    if events:
        await tenant.ledger.store.add_tenant(tenant.name)
    shown = differences[:_SHOWN_DIFFERENCES]
    if differences:
        detail = (
            f"The projections differ from the log in {len(differences)} places, such as "
            f"{', '.join(shown[:5])}. `counterfoil rebuild` puts them right."
        )
    else:
        detail = "The projections match the log." if check else "The projections were rebuilt."
    record = {"tenant": tenant.name, "ok": not differences, "events": events, "detail": detail}
    out.result(record | {"differences": shown}, f"{tenant.name}: {events} events. {detail}")
    return not differences
