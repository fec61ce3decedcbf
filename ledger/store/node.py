"""One Redis server, and the sockets ("links") that this process holds open to it.

The links are redis-py's, but its `Redis` client is not used. That client sends each command in a
write of its own, and took four times the CPU with 16 callers. Its automatic retries are turned off,
because `Connection` has to decide where a command is sent again.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import hiredis
import redis
import redis.asyncio
from redis import exceptions
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.retry import Retry

from .addresses import Address

CONNECT_SECONDS = 3
REPLY_SECONDS = 10
_WRITES_AT_ONCE = 32
_CALLS_IN_A_BATCH = 256
_OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "socket_connect_timeout": CONNECT_SECONDS,
    "max_connections": 2**16,
}

Command = tuple[Any, ...]
_Batch = list[tuple[Command, asyncio.Future[Any]]]


class Node:
    """It raises redis-py's own errors, which `Connection` translates."""

    def __init__(self, url: str, name: str, pool: Any = None) -> None:
        self.name = name
        # Each server has its own limit, so that a slow one holds up no calls to another.
        self.write_limit = asyncio.Semaphore(_WRITES_AT_ONCE)
        self.demotions = 0
        self.deadlines: set[asyncio.Timeout] = set()  # `demote` ends the calls that have these.
        self._idle: list[Any] = []
        self._batch: _Batch = []
        self._sending: set[asyncio.Task[None]] = set()
        self._pool: Any = pool or _async_pool(url)
        self._pool.make_connection()  # This connects to nothing, but checks the URL's options.

    async def _take_link(self) -> Any:
        """Idle links are kept here, since the pool's bookkeeping adds a sixth to a lone call."""
        return self._idle.pop() if self._idle else await self._pool.get_connection()

    async def send(self, commands: list[Command], then: Sequence[Command] = ()) -> list[Any]:
        """Sends them all in one write, and returns every reply. It raises the first error.

        A redirection is raised only for one of `commands`. Their keys are still on this server if
        it comes for one of `then`, so the caller must not follow it.
        """
        link = await self._take_link()
        replies: list[Any] = []
        count = len(commands) + len(then)
        try:
            await _write(link, (*commands, *then))
            while len(replies) < count:
                replies.append(await link.read_response())
            return replies
        except exceptions.ResponseError as error:
            if len(replies) + 1 < count:  # The unread replies must not reach another call.
                await link.disconnect(nowait=True)
            if isinstance(error, exceptions.AskError) and len(replies) >= len(commands):
                raise exceptions.TryAgainError("a slot is on the move") from None
            raise
        finally:
            self._idle.append(link)

    def send_in_batch(self, command: Command) -> asyncio.Future[Any]:
        """Commands that come in one turn of the event loop share a write, and so share an fsync.

        They keep their order, and each succeeds or fails alone.
        """
        if not 0 < len(self._batch) < _CALLS_IN_A_BATCH:
            self._batch = []
            self._sending.add(task := asyncio.create_task(self._send_batch(self._batch)))
            task.add_done_callback(self._sending.discard)
        reply = asyncio.get_running_loop().create_future()
        self._batch.append((command, reply))
        return reply

    async def _send_batch(self, calls: _Batch) -> None:
        await asyncio.sleep(0)  # A task that was started along with the first call can still join.
        link = None
        try:
            async with self.write_limit, asyncio.timeout(REPLY_SECONDS):
                if calls is self._batch:
                    self._batch = []
                link = await self._take_link()
                calls = [call for call in calls if not call[1].done()]
                await _write(link, [command for command, _ in calls])
                for _, reply in calls:
                    try:
                        _settle(reply, await link.read_response())
                    except exceptions.ResponseError as error:
                        _settle(reply, error)
        except Exception as error:  # redis-py has closed the link, so no reply is left on it.
            for _, reply in calls:
                _settle(reply, error)
        finally:
            if link is not None:
                self._idle.append(link)

    async def drop_idle_links(self) -> None:
        links, self._idle = self._idle, []
        for link in links:
            await link.disconnect(nowait=True)
            await self._pool.release(link)

    async def demote(self) -> None:
        """Ends the calls that wait for this server, since a replaced primary may never answer."""
        self.demotions += 1
        for deadline in self.deadlines:
            if not deadline.expired():
                deadline.reschedule(0)
        await self.drop_idle_links()

    async def close(self) -> None:
        if self._sending:
            await asyncio.wait(self._sending, timeout=CONNECT_SECONDS)
        await self.drop_idle_links()
        await self._pool.disconnect()


class _Unannounced:
    """A link that does not announce its library, which would cost a round trip and an ACL rule.

    redis-py's options for this differ between its releases, but these attributes serve in all.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.lib_name = self.lib_version = self.driver_info = None


def _async_pool(url: str) -> redis.asyncio.ConnectionPool:
    pool = redis.asyncio.ConnectionPool.from_url(
        url, retry=AsyncRetry(NoBackoff(), 0), socket_timeout=None, **_OPTIONS
    )
    pool.connection_class = type("Link", (_Unannounced, pool.connection_class), {})
    return pool


async def _write(link: Any, commands: Iterable[Command]) -> None:
    packed = b"".join(map(hiredis.pack_command, commands))
    await link.send_packed_command(packed, check_health=False)


def _settle(reply: asyncio.Future[Any], outcome: object) -> None:
    if reply.done():
        return
    if isinstance(outcome, Exception):
        reply.set_exception(outcome)
    else:
        reply.set_result(outcome)


def blocking_client(
    url: str, reply_seconds: float, primary: Callable[[], Address | None] | None = None
) -> redis.Redis:
    """A synchronous client. If `primary` is given, it is asked where to send each command."""
    pool = redis.ConnectionPool.from_url(url, retry=Retry(NoBackoff(), 0), **_OPTIONS)

    class Link(_Unannounced, pool.connection_class):  # type: ignore[name-defined,misc]
        def __init__(self, **options: Any) -> None:
            # RQ raises the pool's timeout to minutes. A dead server would stall a worker that long.
            super().__init__(**options | {"socket_timeout": reply_seconds})

        def connect(self) -> None:  # The pool calls it each time that it lends a link.
            if primary is not None:
                if (address := primary()) is None:
                    raise exceptions.ConnectionError("No primary is known yet")
                if address != (self.host, self.port):  # type: ignore[has-type]
                    self.disconnect()
                    self.host, self.port = address
            super().connect()

    pool.connection_class = Link
    return redis.Redis.from_pool(pool)
