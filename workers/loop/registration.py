"""A worker's entry in RQ's registry, through which RQ's tools see it and tell it to shut down."""

import math
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from redis import RedisError, ResponseError
from rq import Queue, SimpleWorker, worker_registration
from rq.command import PUBSUB_CHANNEL_TEMPLATE, parse_payload
from rq.serializers import JSONSerializer
from rq.worker import WorkerStatus

_MAX_RENEWAL_SECONDS = 2.0


class Registration:
    """Keeps one worker's entry up to date. Its methods block, so they are called on threads."""

    def __init__(self, queues: list[Queue], worker: str, lease_seconds: float) -> None:
        self._queues = queues
        self._name = worker
        self._lease_seconds = lease_seconds
        self._redis = queues[0].connection
        self._commands = self._redis.pubsub()
        self._may_subscribe = True
        self._entry: SimpleWorker | None = None
        self._renew_at = 0.0
        self._closed = False
        self._lock = threading.Lock()  # An update that came after `close` would revive the entry.

    def update(self, status: WorkerStatus) -> bool:
        """Renews the entry if that is due, and says whether RQ's shutdown command has come."""
        with self._lock:
            if self._closed:
                return False
            # Subscribing comes first, so that whoever finds the entry can already send a command.
            shut_down = self._may_subscribe and self._shutdown_has_come()
            if time.monotonic() >= self._renew_at:
                with suppress(RedisError):
                    self._renew(status)
            return shut_down

    def _shutdown_has_come(self) -> bool:
        try:
            if not self._commands.subscribed:
                self._commands.subscribe(PUBSUB_CHANNEL_TEMPLATE % self._name)
                self._commands.get_message(timeout=1)  # The server confirms it, or refuses.
            return any(map(_is_shutdown, iter(self._commands.get_message, None)))
        except RedisError as error:
            # A user whose ACL has no pub/sub is refused, and works on without hearing commands.
            self._may_subscribe = not isinstance(error, ResponseError)
            self._commands.reset()
            return False

    def _renew(self, status: WorkerStatus) -> None:
        self._renew_at = time.monotonic() + min(self._lease_seconds / 4, _MAX_RENEWAL_SECONDS)
        entry = self._entry = self._entry or self._new_entry()
        if not self._redis.exists(entry.key):  # The worker is new, or RQ's keys were lost.
            entry.register_birth()  # type: ignore[no-untyped-call]
            for queue in self._queues:
                worker_registration.clean_worker_registry(queue)
        with self._redis.pipeline() as pipeline:
            worker_registration.register(entry, pipeline)
            pipeline.sadd(Queue.redis_queues_keys, *(queue.key for queue in self._queues))
            entry.set_state(status, pipeline)
            entry.heartbeat(math.ceil(self._lease_seconds) + 2, pipeline)
            pipeline.execute()

    def _new_entry(self) -> SimpleWorker:
        """RQ 2 would find the address with CLIENT LIST, which the documented ACL forbids."""
        entry = SimpleWorker(
            self._queues,
            self._name,
            connection=self._redis,
            serializer=JSONSerializer,
            prepare_for_work=False,
        )
        entry.hostname, entry.pid = socket.gethostname(), os.getpid()
        with suppress(ResponseError, KeyError):  # Some managed servers refuse or shorten these.
            self._redis.client_setname(self._name)
            entry.ip_address = str(self._redis.client_info()["addr"])
        return entry

    def close(self) -> None:
        with self._lock, suppress(RedisError):
            self._closed = True
            self._commands.close()
            if self._entry is not None:
                self._entry.register_death()  # type: ignore[no-untyped-call]


def _is_shutdown(message: dict[str, Any]) -> bool:
    """RQ's other commands stop a work-horse, and this worker has none."""
    try:
        return message["type"] == "message" and parse_payload(message).get("command") == "shutdown"
    except (ValueError, AttributeError):  # Anyone can publish anything on the channel.
        return False
