"""Seals and copies what a server has written to a tenant with a history, if no worker does so.

It waits a turn before it steps in. So where workers keep up, requests do not share their process
with the copy.
"""

import asyncio
from contextlib import suppress

from ...ledger.errors import StoreError
from ...ledger.history.log import LogWithHistory
from ...projections.ledger import Ledger, TenantLedger
from .copier import Copier
from .sealer import Sealer

_TURN_SECONDS = 1.0


class StandIn:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._sealer = Sealer(ledger.store)
        self._copier = Copier()
        self._awaited: dict[str, int] = {}  # The event that history should have by the next turn.
        self._copied: dict[str, int] = {}
        self._stopped = asyncio.Event()

    async def run(self) -> None:
        """Returns after `stop`."""
        turns = asyncio.create_task(self._take_turns())
        turns.add_done_callback(lambda _: self.stop())
        await self._stopped.wait()
        turns.cancel()
        self._sealer.stop()
        self._copier.stop()
        with suppress(asyncio.CancelledError):
            await turns

    def stop(self) -> None:
        self._stopped.set()

    async def _take_turns(self) -> None:
        while True:
            await asyncio.sleep(_TURN_SECONDS)
            for name in sorted(self._ledger.store.written):
                with suppress(StoreError):  # `/healthz` reports an outage of history.
                    await self._check(self._ledger.tenant(name))

    async def _check(self, tenant: TenantLedger) -> None:
        name, log = tenant.name, tenant.log
        newest = log.newest_known()
        if not isinstance(log, LogWithHistory) or newest == self._copied.get(name):
            return
        position = (await log.tables.standing()).position
        if position >= newest:
            self._copied[name] = newest
        elif position < self._awaited.get(name, 0):
            self._sealer.saw(log, newest)
            self._copier.saw(tenant, newest)
        self._awaited[name] = newest
