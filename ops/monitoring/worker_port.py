"""The server of `work --port`. It has its own thread, so it answers while the worker is blocked."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from ...ledger.config.schema import Config
from ...ledger.formats.units import SECOND
from ...ledger.runtime.background_loop import BackgroundLoop
from ...ledger.storage import Store
from ...projections.ledger import Ledger
from ...workers.loop.worker_loop import WorkerLoop
from ..http.limits import MIB, Limits, WaitingRoom
from ..http.server import Server
from .routes import monitored

_LEAST_STALL_SECONDS = 1.0  # A sweep comes every 0.2 s, however short the lease.
# The limits are low, as no route here takes a body and handlers need the memory and descriptors.
_LIMITS = Limits(body_seconds=10, unverified_bytes=8 * MIB, waiting_connections=128)


@asynccontextmanager
async def worker_port(
    listener: socket.socket,
    config: Config,
    url: str | None,
    worker: WorkerLoop,
) -> AsyncIterator[None]:
    patience = max(config.workers.lease_us / SECOND, _LEAST_STALL_SECONDS)

    async def check(store: Store) -> str | None:
        if worker.stopping:
            return f"Worker {worker.name} is draining, and takes no more work."
        if (silence := time.monotonic() - worker.sweeper.swept_at) > patience:
            return (
                f"Worker {worker.name} has been stalled for {silence:.0f}s. "
                "Look for an async handler that blocks."
            )
        if not await store.alive([worker.name]):
            return f"Worker {worker.name} holds no lease: it is starting, or stalled."
        return None

    async def start() -> tuple[Ledger, Server, asyncio.Task[None]]:
        ledger = await Ledger.open(config, url)
        room = WaitingRoom(_LIMITS)
        server = Server(monitored(FastAPI(openapi_url=None), ledger, [check], room), listener, room)
        return ledger, server, asyncio.create_task(server.answer_until_stopped())

    async def stop(ledger: Ledger, server: Server, serving: asyncio.Task[None]) -> None:
        server.stop()
        await serving
        await ledger.close()

    background = BackgroundLoop("counterfoil-port")
    try:
        running = await background.run_async(start())
        try:
            yield
        finally:
            await background.run_async(stop(*running))
    finally:
        background.stop()
