"""Names the tenants of a store, and sums up each. HTTP never offers this, since a key has one."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Final

from ...ledger.errors import NotFound
from ...ledger.formats.units import to_datetime
from ...ledger.history.log import LogWithHistory
from ...ledger.history.sql import HistoryUnavailable
from ...ledger.history.tables import tenant_names
from ...ledger.storage import Store
from ...ledger.store.log import WentBack
from ..actions.indexes import Indexes
from ..ledger import TenantLedger
from .listing import Listing
from .pages import Page, Paging, count
from .records import Event, Record
from .registry import Readable

_OPEN: Final = ("awaiting_approval", "queued", "running", "unknown")


class Tenant(Record):
    """The size of one tenant's log, and how many of its actions have each unfinished status.

    A `stopped` tenant waits for `recover`. Its events are those that history has.
    """

    tenant: str
    events: int
    last_event_at: datetime | None
    awaiting_approval: int | None = None
    queued: int | None = None
    running: int | None = None
    unknown: int | None = None
    stopped: bool = False


async def all_names(store: Store) -> list[str]:
    """A store that was flushed has forgotten its tenants, and only history can name them."""
    names = await store.tenants(rescan=True)
    try:
        return sorted({*names, *await tenant_names(store.history)}) if store.history else names
    except HistoryUnavailable:
        if not names:
            raise
        return names


async def _summary(tenant: TenantLedger) -> Tenant:
    try:
        sizes = await count(tenant, [Indexes.status(status) for status in _OPEN])
    except WentBack:
        if not isinstance(tenant.log, LogWithHistory):
            raise
        copied = await tenant.log.tables.standing()
        last_at = to_datetime(copied.position_us) if copied.position else None
        return Tenant(
            tenant=tenant.name, events=copied.position, last_event_at=last_at, stopped=True
        )
    head = await tenant.head()
    last = await tenant.log.entries(head - 1, 1) if head else []
    return Tenant(
        tenant=tenant.name,
        events=head,
        last_event_at=to_datetime(last[0].at_us) if last else None,
        **dict[str, Any](zip(_OPEN, sizes, strict=True)),
    )


async def _get_tenant(tenant: TenantLedger, name: str) -> Tenant:
    if name != tenant.name:
        raise NotFound(f"There is no tenant {name[:60]!r}. `counterfoil get tenants` lists them.")
    return await _summary(tenant)


class TenantList(Listing[Tenant]):
    """Like every listing it reads one tenant, so it has one record at most."""

    name, record = "tenants", Tenant

    async def _page(self, paging: Paging) -> Page[Tenant]:
        return Page(await self.changed_by(()), None)

    async def changed_by(self, events: Sequence[Event]) -> list[Tenant]:
        found = [await _summary(self.tenant)] if self.finds(self.tenant.name) else []
        return list(filter(self.passes_where, found))


TENANTS: Final = Readable(_get_tenant, TenantList)
