"""The worker's RQ side: takes tokens off the queues, and keeps `rq info` true.

RQ's calls block, so they run on threads. Its own work loop is not used: that spends some fifty
commands on the bookkeeping of each job, and the ledger already knows all that they would record.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from redis import RedisError
from rq import Queue, SimpleWorker, worker_registration
from rq.serializers import JSONSerializer
from rq.worker import WorkerStatus

from ...ledger.queue import Token, queue_name
from ...ledger.store.connection import Connection

logger = logging.getLogger("counterfoil")


class Intake:
    def __init__(
        self,
        connection: Connection,
        capabilities: Sequence[str],
        worker: str,
        only_tenant: str | None = None,
    ) -> None:
        self._own_queues = only_tenant is not None
        self._redis = connection.blocking_client()
        self._queues = {
            name: Queue(
                queue_name(name, only_tenant), connection=self._redis, serializer=JSONSerializer
            )
            for name in capabilities
        }
        self._capabilities = {queue.key: name for name, queue in self._queues.items()}
        self._name = worker
        self._wake_key = f"cf:wake:{worker}"
        self._presence: SimpleWorker | None = None
        self._taken = 0

    def take(
        self, capabilities: Sequence[str], most: int, seconds: float
    ) -> list[Token] | RedisError:
        """The next tokens of one of these capabilities, if any comes in time."""
        keys = [self._queues[name].key for name in capabilities]
        first = self._taken % len(keys)  # The first key always wins, so they take turns at it.
        self._taken += 1
        keys = [self._wake_key, *keys[first:], *keys[:first]]
        try:
            popped: Any = self._redis.blmpop(
                seconds, len(keys), *keys, direction="LEFT", count=most
            )
        except RedisError as error:
            return error
        if not popped or (capability := self._capabilities.get(popped[0].decode())) is None:
            return []
        job_ids = [job_id.decode(errors="replace") for job_id in popped[1]]
        tokens = [Token.of(job_id, capability, self._own_queues) for job_id in job_ids]
        if None in tokens:
            logger.warning("Dropped a job from a Counterfoil queue: it is not a drain token.")
        return list(filter(None, tokens))

    def interrupt(self) -> None:
        """Ends a `take` that is waiting."""
        with suppress(RedisError):
            self._redis.rpush(self._wake_key, 1)
            self._redis.expire(self._wake_key, 5)

    def show_alive(self, busy: bool, seconds: int) -> None:
        with suppress(RedisError):
            if not self._queues:
                return
            queues = list(self._queues.values())
            presence = self._presence = self._presence or SimpleWorker(
                queues, self._name, connection=self._redis, serializer=JSONSerializer
            )
            if not self._redis.exists(presence.key):  # New, or the queue's keys were lost.
                presence.register_birth()  # type: ignore[no-untyped-call]
                for queue in queues:
                    worker_registration.clean_worker_registry(queue)
            with self._redis.pipeline() as pipeline:
                worker_registration.register(presence, pipeline)
                pipeline.sadd(Queue.redis_queues_keys, *(queue.key for queue in queues))
                presence.set_state(WorkerStatus.BUSY if busy else WorkerStatus.IDLE, pipeline)
                presence.heartbeat(seconds, pipeline)
                pipeline.execute()

    def close(self) -> None:
        with suppress(RedisError):
            if self._presence is not None:
                self._presence.register_death()  # type: ignore[no-untyped-call]
            self._redis.delete(self._wake_key)
        self._redis.close()
