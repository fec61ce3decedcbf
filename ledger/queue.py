"""Drain tokens: RQ jobs that say "work on this tenant's due actions of this capability".

Each capability has a queue, and each tenant at most one token waiting in it. The job exists from
when it is issued until a worker has had its turn, so producers need not issue another meanwhile.
A token is only ever a hint: it grants nothing, and the sweeper replaces one that is lost.

A worker that serves one tenant alone takes its tokens from queues of that tenant's own, so it
never touches another's. Producers issue a token there while such a worker is registered.
"""

import asyncio
import hashlib
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, Self

from redis import Redis
from rq import Queue
from rq.job import Job, JobStatus
from rq.serializers import JSONSerializer
from rq.worker_registration import WORKERS_BY_QUEUE_KEY

from .errors import StoreError
from .formats.names import TENANT_PATTERN
from .store.connection import Connection, script

_FUNCTION = "counterfoil.drain"  # A label for people. No worker imports or calls it.
_LEAVE_TO_SWEEPER_US = 5_000_000
# The first token leaves at once. A steady trickle of actions then shares tokens, and so turns.
_GATHER_SECONDS = 0.008


def queue_name(capability: str, tenant: str | None = None) -> str:
    """The queue that all tenants share, or one tenant's own. Neither name can hold a colon."""
    return f"counterfoil:{tenant}:{capability}" if tenant else f"counterfoil.{capability}"


def parse_queue_name(name: str) -> tuple[str, str | None]:
    """The capability, and the tenant if the queue is one tenant's own."""
    if name.count(":") != 2:
        return name.removeprefix(queue_name("")), None
    _, tenant, capability = name.split(":")
    return capability, tenant


def _worker_sets(capability: str, tenant: str) -> list[str]:
    """RQ's sets of the workers of the tenant's own queue, and of the shared one."""
    return [WORKERS_BY_QUEUE_KEY % queue_name(capability, name) for name in (tenant, None)]


class Token(NamedTuple):
    tenant: str
    capability: str
    own_queue: bool = False

    @classmethod
    def of(cls, job_id: str, capability: str, own_queue: bool = False) -> Self | None:
        """The id says it all, which saves fetching the job. None for one that is not a token."""
        token = cls(job_id.removeprefix("cf-").rpartition("-")[0], capability, own_queue)
        is_token = re.fullmatch(TENANT_PATTERN, token.tenant) and _job(token)[1] == job_id
        return token if is_token else None


@lru_cache(maxsize=4096)
def _job(token: Token) -> tuple[tuple[str, ...], str, list[Any]]:
    """A token's keys, id and stored fields, as RQ itself would write them."""
    name = queue_name(token.capability, token.tenant if token.own_queue else None)
    job = Job.create(
        _FUNCTION,
        args=(token.tenant, token.capability),
        connection=Redis(),  # Required, and never used.
        id=f"cf-{token.tenant}-{hashlib.sha256(name.encode()).hexdigest()[:16]}",
        origin=name,
        status=JobStatus.QUEUED,
        serializer=JSONSerializer,
    )
    job.enqueued_at = job.created_at
    stored = job.to_dict() | {"status": JobStatus.QUEUED.value}
    keys = (
        Queue.redis_queue_namespace_prefix + name,
        Job.redis_job_namespace_prefix + job.id,
        Queue.redis_queues_keys,
    )
    return keys, job.id, [part for pair in stored.items() if pair[1] != "" for part in pair]


class TokenQueue:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._closed = False
        self._wanted: set[Token] = set()
        self._issuing: asyncio.Task[None] | None = None

    async def issue(self, token: Token, *, even_if_held: bool = False) -> None:
        keys, job_id, fields = _job(token)
        await self.connection.run(script("token"), keys, job_id, int(even_if_held), *fields)

    async def _issue_to_its_workers(self, token: Token) -> None:
        """On the shared queue, on the tenant's own, or on both, by which of them have workers."""
        keys, job_id, fields = _job(token)
        workers = _worker_sets(token.capability, token.tenant)
        if await self.connection.run(script("token"), (*keys, *workers), job_id, 0, *fields):
            await self.issue(token._replace(own_queue=True))

    async def retire(self, token: Token) -> None:
        await self.connection.call("DEL", _job(token)[0][1])

    async def workers_for(self, capability: str, tenant: str) -> int:
        """How many live workers would perform this tenant's actions of this capability."""
        known = []
        for key in _worker_sets(capability, tenant):
            known += await self.connection.call("SMEMBERS", key)
        return int(await self.connection.call("EXISTS", *known)) if known else 0

    def would_follow(self, connection: Connection) -> bool:
        """Whether a token issued now would share a write with the next call, and come after it."""
        idle = self._issuing is None or self._issuing.done()
        return idle and connection is self.connection and connection.shares_writes

    def issue_soon(self, token: Token, after_us: int = 0) -> None:
        """Issues in the background: no acknowledgement waits for, or depends on, the queue."""
        if self._closed or after_us > _LEAVE_TO_SWEEPER_US:
            return
        if after_us > 0:
            asyncio.get_running_loop().call_later(after_us / 1e6, self.issue_soon, token)
            return
        self._wanted.add(token)
        if self._issuing is None or self._issuing.done():
            self._issuing = asyncio.create_task(self._issue_wanted())

    async def _issue_wanted(self) -> None:
        with suppress(StoreError):
            while self._wanted:
                wanted, self._wanted = self._wanted, set()
                for token in wanted:
                    await self._issue_to_its_workers(token)
                await asyncio.sleep(_GATHER_SECONDS)
        self._wanted.clear()

    async def close(self) -> None:
        self._closed = True
        if self._issuing is not None:
            await self._issuing
