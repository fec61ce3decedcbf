"""The links to one server, with the client library's own re-sending off."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import hiredis
import redis
import redis.asyncio
from redis import exceptions
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.retry import Retry

from .addresses import Address

if TYPE_CHECKING:
    from .memory import MemoryServer

CONNECT_SECONDS = 3
REPLY_SECONDS = 10
_CALLS_AT_ONCE = 32
_OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "socket_connect_timeout": CONNECT_SECONDS,
    "max_connections": 2**16,
    "driver_info": None,  # Announcing the library costs a round trip and an ACL rule.
}

Command = tuple[Any, ...]


class Node:
    """Raises the client library's own errors."""

    def __init__(self, url: str, name: str, memory: "MemoryServer | None" = None) -> None:
        self.name = name
        self.turns = asyncio.Semaphore(_CALLS_AT_ONCE)  # Its own, so that it holds up no other.
        self.departures = 0
        self.deadlines: set[asyncio.Timeout] = set()  # Of the calls that `leave` is to end.
        self._memory = memory
        self._idle: list[Any] = []
        self._gathered: list[tuple[Command, asyncio.Future[Any]]] = []
        self._sending: set[asyncio.Task[None]] = set()
        if memory is not None:
            from fakeredis import FakeAsyncRedis

            fake = FakeAsyncRedis(server=memory, protocol=2, max_connections=2**16)
            self._pool: Any = fake.connection_pool
        else:
            self._pool = redis.asyncio.ConnectionPool.from_url(
                url, retry=AsyncRetry(NoBackoff(), 0), socket_timeout=None, **_OPTIONS
            )
            self._pool.make_connection()  # Checks the URL's options.

    async def send(self, command: Command) -> Any:
        # Links are kept here, since the pool's bookkeeping costs as much as the call itself.
        link = self._idle.pop() if self._idle else await self._pool.get_connection()
        try:
            if self._memory is None:
                await link.send_packed_command(hiredis.pack_command(command), check_health=False)
                return await link.read_response()
            await link.send_command(*command)
            reply = await link.read_response()
            return self._memory.shifted(reply) if command == ("TIME",) else reply
        finally:
            self._idle.append(link)

    async def send_in_company(self, command: Command) -> Any:
        """Commands that come in one turn of the loop share a write, and so an fsync, in order."""
        if self._memory is not None:
            return await self.send(command)
        if not self._gathered:
            self._sending.add(task := asyncio.create_task(self._send_gathered()))
            task.add_done_callback(self._sending.discard)
        reply = asyncio.get_running_loop().create_future()
        self._gathered.append((command, reply))
        return await reply

    async def _send_gathered(self) -> None:
        calls, self._gathered = self._gathered, []
        link = None
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                link = self._idle.pop() if self._idle else await self._pool.get_connection()
                calls = [call for call in calls if not call[1].done()]
                packed = b"".join(hiredis.pack_command(command) for command, _ in calls)
                await link.send_packed_command(packed, check_health=False)
                for _, reply in calls:
                    try:
                        _settle(reply, await link.read_response())
                    except exceptions.ResponseError as error:
                        _settle(reply, error)
        except Exception as error:  # The library has closed the link, with its unread replies.
            for _, reply in calls:
                _settle(reply, error)
        finally:
            if link is not None:
                self._idle.append(link)

    async def converse(self, *steps: list[Command]) -> list[Any]:
        """Every reply, all from one link. A step is sent only if those before it succeeded."""
        link = self._idle.pop() if self._idle else await self._pool.get_connection()
        replies: list[Any] = []
        try:
            for step in steps:
                if replies and not link.is_connected:  # The library would quietly make another.
                    raise exceptions.ConnectionError("The link was closed")
                packed = b"".join(map(hiredis.pack_command, step))
                await link.send_packed_command(packed, check_health=False)
                for number in range(1, len(step) + 1):
                    try:
                        replies.append(await link.read_response())
                    except exceptions.ResponseError:
                        if number < len(step):  # The unread replies must not reach another call.
                            await link.disconnect(nowait=True)
                        raise
            return replies
        except exceptions.AskError:
            if len(replies) < len(steps[0]):
                raise
            # The first step's keys are still here. Sent where a later step's are, it would miss.
            raise exceptions.TryAgainError(
                "a slot is on the move", status_code="TRYAGAIN"
            ) from None
        finally:
            self._idle.append(link)

    async def drop_idle_links(self) -> None:
        links, self._idle = self._idle, []
        for link in links:
            await link.disconnect(nowait=True)
            await self._pool.release(link)

    async def leave(self) -> None:
        """It is no longer a primary, and may never answer: those who wait for it stop at once."""
        self.departures += 1
        for deadline in self.deadlines:
            if not deadline.expired():
                deadline.reschedule(0)
        await self.drop_idle_links()

    async def close(self) -> None:
        if self._sending:
            await asyncio.wait(self._sending, timeout=CONNECT_SECONDS)
        await self.drop_idle_links()
        await self._pool.disconnect()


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
    """With `primary`, each command goes to the server that it names at that moment."""
    pool = redis.ConnectionPool.from_url(url, retry=Retry(NoBackoff(), 0), **_OPTIONS)

    class Link(pool.connection_class):  # type: ignore[name-defined,misc]
        def __init__(self, **options: Any) -> None:
            # RQ raises the pool's timeout to minutes, for which a dead server would hold a worker.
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
