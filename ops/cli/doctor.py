"""The `doctor` command, which runs the checks of `ops/doctor` and lists what they find."""

from ...ledger.errors import StoreError
from ...ledger.store.server_checks import Finding
from ...projections.ledger import Ledger
from ..doctor.audit import audit_findings
from ..doctor.config import config_findings, handler_findings
from ..doctor.history import history_report
from ..doctor.ledger import ExaminedLedger
from ..doctor.logged_configs import removal_findings
from ..doctor.secrets import leak_findings, secret_findings
from ..doctor.store import store_findings
from ..doctor.work import work_findings
from .invocation import Invocation


async def doctor(invocation: Invocation) -> bool:
    """Check the config, its handlers, the store's settings, history and stranded work."""
    config = await invocation.config_with_tools(ExaminedLedger)
    found = [("config", finding) for finding in config_findings(config)]
    found += [("secrets", finding) for finding in secret_findings(config)]
    found += [("handlers", finding) for finding in handler_findings(config)]
    async with invocation.unchecked_ledger(config, ExaminedLedger) as ledger:
        found += [("store", finding) for finding in await store_findings(ledger.store, config)]
        try:
            found += await _tenant_findings(invocation, ledger)
        except StoreError:
            if not any(check == "store" and f.level == "error" for check, f in found):
                raise
            found.append(("work", Finding("warning", "Not checked. Mend the store first.")))
    rows = [{"level": f.level, "check": check, "detail": f.text} for check, f in found]
    for row in rows:
        invocation.out.result(row)
    invocation.out.table(rows)
    return all(finding.level != "error" for _, finding in found)


async def _tenant_findings(invocation: Invocation, ledger: Ledger) -> list[tuple[str, Finding]]:
    history = await history_report(ledger)
    tenants = list(map(ledger.tenant, history.usable))
    found = [("history", finding) for finding in history.findings]
    if not tenants and any(finding.level == "error" for finding in history.findings):
        return [*found, ("work", Finding("warning", "Not checked. Mend history first."))]
    found += [("audit", finding) for finding in await audit_findings(ledger.store, tenants)]
    for tenant in tenants:
        found += [("tenants", f) async for f in removal_findings(tenant, invocation.config())]
        found += [("secrets", f) async for f in leak_findings(tenant, invocation.config())]
    work = [
        finding._replace(text=f"Tenant {tenant.name}: {finding.text}")
        for tenant in tenants
        async for finding in work_findings(tenant, invocation.config())
    ]
    return found + [("work", f) for f in work or [Finding("ok", "No work is stranded.")]]
