"""Which workers are alive. RQ must list them, and one of our own must also hold its lease."""

import asyncio
from datetime import datetime
from typing import NamedTuple

from rq import Worker
from rq.worker_registration import REDIS_WORKER_KEYS

from ...ledger.errors import StoreError
from ...ledger.queue import is_shared_queue, is_stock_worker, parse_queue_name
from ...ledger.storage import Store


class LiveWorker(NamedTuple):
    name: str
    capabilities: list[str]
    started_at: datetime
    only_tenant: str | None = None
    host: str = ""

    def serves(self, tenant: str) -> bool:
        return self.only_tenant in (None, tenant)


async def live_workers(store: Store) -> list[LiveWorker] | None:
    """Lists them, oldest first. Returns None while the queue is down, when none can take work."""
    try:
        keys = await store.tokens.connection.call("SMEMBERS", REDIS_WORKER_KEYS)
        found = await asyncio.gather(*(_worker(store, key) for key in keys))
    except StoreError:
        return None
    return sorted(filter(None, found), key=lambda worker: worker.started_at)


async def _worker(store: Store, key: bytes) -> LiveWorker | None:
    name = key.decode(errors="replace").removeprefix(Worker.redis_worker_namespace_prefix)
    stock = is_stock_worker(name)
    if not stock and not await store.alive([name]):  # It is dead or stalled.
        return None
    stored = await store.tokens.connection.call("HMGET", key, "queues", "birth", "hostname")
    listed, birth, host = ((value or b"").decode(errors="replace") for value in stored)
    # A stock worker may also listen, or only listen, to another application's queues.
    queues = [queue for queue in listed.split(",") if not stock or is_shared_queue(queue)]
    if not birth or not queues:
        return None
    capabilities, tenants = zip(*map(parse_queue_name, queues), strict=True)
    return LiveWorker(name, list(capabilities), datetime.fromisoformat(birth), tenants[0], host)
