"""A worker that serves one tenant warns when other tenants' work is left with no worker."""

import asyncio
import logging
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from ...ledger.errors import StoreError
from ...ledger.store.indexes import Range
from ...projections.actions.indexes import Indexes
from ...projections.ledger import Ledger

logger = logging.getLogger("counterfoil")

_PAUSE_SECONDS = 2.0
_TENANTS_PER_CHECK = 50
_LAST_CHECK_SECONDS = 1.0


class UnservedWork:
    def __init__(self, ledger: Ledger, tenant: str, capabilities: Sequence[str]) -> None:
        self._ledger = ledger
        self._tenant = tenant
        self._capabilities = capabilities
        self._round: deque[str] = deque()
        self._reported: dict[str, list[str]] = {}

    async def watch(self) -> None:
        while True:
            # The pause comes first, since the other tenants' workers may be starting too.
            await asyncio.sleep(_PAUSE_SECONDS)
            await self._check()

    async def check_once_more(self) -> None:
        """Checks as the worker stops, so that a program that ends quickly still warns."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._check(), _LAST_CHECK_SECONDS)

    async def _check(self) -> None:
        with suppress(StoreError):  # The renewal of the lease reports an outage.
            if not self._round:
                self._round.extend(await self._ledger.store.tenants())
            for _ in range(min(len(self._round), _TENANTS_PER_CHECK)):
                if (name := self._round.popleft()) != self._tenant:
                    self._report(name, await self._unserved(name))

    async def _unserved(self, name: str) -> list[str]:
        due = [Range(Indexes.due(capability), 1) for capability in self._capabilities]
        snapshot = await self._ledger.tenant(name).read(ranges=due)
        return [
            capability
            for capability, items in zip(self._capabilities, snapshot.ranges, strict=True)
            if items and not await self._ledger.store.tokens.workers_for(capability, name)
        ]

    def _report(self, name: str, capabilities: list[str]) -> None:
        if capabilities and capabilities != self._reported.get(name):
            logger.warning(
                "Tenant %r has actions of %s queued, and no worker for them. This Toolbox performs "
                "only those of tenant %r. Start one for %r too, or one with no `tenant`.",
                name,
                ", ".join(map(repr, capabilities)),
                self._tenant,
                name,
            )
        self._reported[name] = capabilities
