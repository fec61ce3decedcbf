"""Which workers are alive: those that RQ lists, and whose lease has not lapsed."""

import asyncio
from datetime import datetime
from typing import NamedTuple

from rq import Worker
from rq.worker_registration import REDIS_WORKER_KEYS

from ...ledger.queue import parse_queue_name
from ...ledger.storage import Store

_FIELDS = ("queues", "birth")


class LiveWorker(NamedTuple):
    name: str
    capabilities: list[str]
    started_at: datetime
    only_tenant: str | None = None

    def serves(self, tenant: str) -> bool:
        return self.only_tenant in (None, tenant)


async def live_workers(store: Store) -> list[LiveWorker]:
    keys = await store.tokens.connection.call("SMEMBERS", REDIS_WORKER_KEYS)
    found = await asyncio.gather(*(_worker(store, key.decode(errors="replace")) for key in keys))
    return sorted(filter(None, found), key=lambda worker: worker.started_at)


async def _worker(store: Store, key: str) -> LiveWorker | None:
    name = key.removeprefix(Worker.redis_worker_namespace_prefix)
    if not await store.alive([name]):  # Dead, stalled, or another application's.
        return None
    stored = await store.tokens.connection.call("HMGET", key, *_FIELDS)
    queues, birth = ((value or b"").decode() for value in stored)
    if not birth:
        return None
    capabilities, tenants = zip(*map(parse_queue_name, queues.split(",")), strict=True)
    return LiveWorker(name, list(capabilities), datetime.fromisoformat(birth), tenants[0])
