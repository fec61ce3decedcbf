"""Whether the tenants file lists a tenant, as its own log records it.

Its budgets are merged into the logged config, where they cannot be told from general ones. This
record lets `doctor` notice a removal, even one that was made while nothing was running.
"""

from typing import Any, Final

from ...ledger.config.schema import Config
from ...ledger.config.tenant_file import NO_SETTINGS

SUBJECT: Final = "config:tenant"


def listing(config: Config, tenant: str) -> dict[str, Any] | None:
    """Returns None if the config has no tenants file."""
    if config.tenants is None:
        return None
    own = config.settings_of(tenant)
    return {
        "listed": own is not NO_SETTINGS,
        "budgets": [budget.id for budget in own.budgets],
        "sources": list(own.sources),
    }
