"""Looks back at the versions of a config that a tenant's log holds."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from ...ledger.config.schema import Config
from ...ledger.config.tenant_file import NO_SETTINGS, removal
from ...ledger.errors import NotFound, StoreError
from ...ledger.events.bodies import body_key
from ...ledger.events.catalogue import Type
from ...ledger.store.server_checks import Finding
from ...projections.config import tenants
from ...projections.config.state import CONFIG_SUBJECT
from ...projections.config.versions import as_logged
from ...projections.ledger import TenantLedger
from ...projections.queries.events import history


async def versions(tenant: TenantLedger, subject: str) -> AsyncIterator[tuple[int, dict[str, Any]]]:
    """Yields each version once, newest first, with the seq at which it was last logged."""
    seen = set()
    with suppress(NotFound, StoreError):  # Other checks report a log that cannot be read.
        for entry in (await history(tenant, "config", subject.partition(":")[2]))[::-1]:
            if (loaded := Type.CONFIG_LOADED.read(entry.fact)) and loaded["digest"] not in seen:
                seen.add(loaded["digest"])
                key = body_key(entry.fact.body_digest)
                if body := await tenant.log.body(key):
                    yield entry.seq, body.content()["config"]


async def removal_findings(tenant: TenantLedger, config: Config) -> AsyncIterator[Finding]:
    """Finds a tenant that has left the tenants file, and so has lost its own limits."""
    name = tenant.name
    if config.document is None or config.settings_of(name) is not NO_SETTINGS:
        return
    file = config.tenants.name if config.tenants else "the tenants file"
    remedy = f"List it there again, as `{name}: {{}}` if the general settings are meant."
    listings = [listing async for _, listing in versions(tenant, tenants.SUBJECT)]
    if last := next((listing for listing in listings if listing["listed"]), None):
        yield Finding(
            "warning", f"{removal(name, file, last['budgets'], last['sources'])} {remedy}"
        )
    elif config.tenants and not listings and (changed := await _changed_budgets(tenant, config)):
        # Its log does not say whether it was listed, so the budgets are the only sign.
        yield Finding(
            "warning",
            f"Tenant {name} is not in {file}, and last acted under another budget "
            f"{', '.join(changed)} than it has now. If it was removed from the file, it can still "
            f"act, under the general budgets. {remedy}",
        )


async def _changed_budgets(tenant: TenantLedger, config: Config) -> list[str]:
    async for _, logged in versions(tenant, CONFIG_SUBJECT):
        now = as_logged(config, tenant.name).get("budgets", ())
        return [str(budget["id"]) for budget in logged.get("budgets", ()) if budget not in now]
    return []
