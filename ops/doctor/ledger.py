"""The ledger as `doctor` opens it, through which looking at a history changes nothing."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from ...ledger.history.log import LogWithHistory
from ...ledger.store.indexes import Range
from ...projections.ledger import Ledger, TenantLedger

T = TypeVar("T")


class ExaminedLedger(Ledger):
    def tenant(self, name: str) -> TenantLedger:
        if self.store.history and name not in self._tenants:
            self._tenants[name] = _ExaminedTenant(self, name)
        return super().tenant(name)


class _ExaminedTenant(TenantLedger):
    def __init__(self, ledger: Ledger, name: str) -> None:
        super().__init__(ledger, name)
        if isinstance(self.log, LogWithHistory):
            self.log.recovering = True  # Any other reader stops a tenant that has lost events.

    async def _history_for(self, ranges: Sequence[Range]) -> None:
        """Nothing is copied, so finished work is counted with `queries.history.counts`."""

    async def _healed(self, operation: Callable[[], Awaitable[T]]) -> T:
        """A rebuild may copy, so lost projections are reported and not mended."""
        return await operation()
