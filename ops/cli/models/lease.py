"""A lease for a command that performs its own action, and no one else's."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ....ledger.errors import StoreError
from ....ledger.formats.units import SECOND
from ....projections.ledger import Ledger


@asynccontextmanager
async def leased(ledger: Ledger) -> AsyncIterator[str]:
    """Yields a worker's name, and keeps its lease alive.

    If this process dies, the lease runs out, and any worker's sweep ends the attempt.
    """
    name, lease_us = f"w-{uuid.uuid4().hex[:12]}", ledger.config.workers.lease_us

    async def beat() -> None:
        while True:
            await asyncio.sleep(lease_us / SECOND / 4)
            with suppress(StoreError):
                await ledger.store.mark_alive(name, lease_us)

    await ledger.store.mark_alive(name, lease_us)
    beating = asyncio.create_task(beat())
    try:
        yield name
    finally:
        beating.cancel()
        with suppress(StoreError):
            await ledger.store.mark_gone(name)
