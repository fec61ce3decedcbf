"""Takes tokens off RQ's queues.

RQ's own work loop is not used here. It runs one job at a time and spends some fifty commands on
the bookkeeping of each, although the ledger already knows all that they would record.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from redis import Redis, RedisError
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.suspension import WORKERS_SUSPENDED

from ...ledger.queue import JOB_PREFIX, Token, id_stem, leave_reminder, queue_name, reminder_id
from ...ledger.store.connection import script

logger = logging.getLogger("counterfoil")

_QUEUES_AT_ONCE = 64
_AT_ONCE_SECONDS = 0.02  # If a token took longer to come, the other queues are empty too.


class TokenReader:
    """Reads the queues for one worker. Its methods block, so they are called on threads."""

    def __init__(
        self, redis: Redis, capabilities: Sequence[str], worker: str, only_tenant: str | None
    ) -> None:
        self.queues = {
            name: Queue(queue_name(name, only_tenant), connection=redis, serializer=JSONSerializer)
            for name in capabilities
        }
        self.suspended = False  # Whether `rq suspend` was in force when `take` last returned.
        self._redis = redis
        self._own_queues = only_tenant is not None
        self._keys = {name: queue.key for name, queue in self.queues.items()}
        self._capabilities = {key.encode(): name for name, key in self._keys.items()}
        self._wake_key = f"cf:wake:{worker}"
        self._first = 0
        self._is_busy = False

    def take(self, capabilities: Sequence[str], most: int, seconds: float) -> list[Token] | None:
        """Waits up to `seconds` for tokens of one of these capabilities.

        It returns None if none can be had, because RQ is suspended or its server does not answer.
        """
        try:
            if self.suspended and self._redis.exists(WORKERS_SUSPENDED):
                return None
            return self._pop(capabilities, most, seconds)
        except RedisError:
            return None

    def _pop(self, capabilities: Sequence[str], most: int, seconds: float) -> list[Token]:
        # Redis pops from the first key that is not empty, so the queues take turns at being first.
        first = self._first % len(capabilities)
        keys = [self._keys[name] for name in (*capabilities[first:], *capabilities[:first])]
        was_busy, self._is_busy = self._is_busy, False
        popped, began = [], time.monotonic()
        if was_busy and most > 1 and len(keys) > 1:
            some = keys[:_QUEUES_AT_ONCE]
            popped = self._send("EVAL", script("take").source, len(some), *some, most)
        if not popped:
            waited = (seconds, len(keys) + 1, self._wake_key, *keys, "LEFT", "COUNT", most)
            popped = [self._send("BLMPOP", *waited)]
        tokens, came_at_once = [], time.monotonic() - began < _AT_ONCE_SECONDS
        for key, job_ids in filter(None, popped):
            if capability := self._capabilities.get(key):
                self._first, self._is_busy = first + keys.index(key.decode()) + 1, came_at_once
                tokens += [self._token(id_.decode(errors="replace"), capability) for id_ in job_ids]
        return list(filter(None, tokens))

    def _send(self, *command: object) -> Any:
        # The server answers EXISTS after any wait, so a suspension that began meanwhile is seen.
        pipeline = self._redis.pipeline(transaction=False)
        pipeline.execute_command(*command)  # type: ignore[no-untyped-call]
        pipeline.exists(WORKERS_SUSPENDED)
        reply, suspended = pipeline.execute()
        self._note_suspension(bool(suspended))
        return reply

    def _note_suspension(self, suspended: bool) -> None:
        if suspended and not self.suspended:
            logger.warning("RQ is suspended, so no action starts. `rq resume` ends that.")
        elif self.suspended and not suspended:
            logger.warning("RQ is no longer suspended.")
        self.suspended = suspended

    def _token(self, job_id: str, capability: str) -> Token | None:
        """Also clears away a job that was meant for a stock RQ worker, as that worker would."""
        if token := Token.of(job_id, capability, self._own_queues):
            return token
        if job_id == reminder_id(queue := self.queues[capability]):
            leave_reminder(queue)
        elif job_id.startswith(JOB_PREFIX):
            self._redis.delete(Job.redis_job_namespace_prefix + job_id)
        else:
            logger.warning("Dropped a job from a Counterfoil queue: it is not a drain token.")
        return Token.of(id_stem(job_id), capability, self._own_queues)

    def interrupt(self) -> None:
        """Ends a `take` that is waiting."""
        with suppress(RedisError):
            self._redis.rpush(self._wake_key, 1)
            self._redis.expire(self._wake_key, 5)

    def close(self) -> None:
        with suppress(RedisError):
            self._redis.delete(self._wake_key)
        self._redis.close()
