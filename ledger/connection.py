"""A Redis server, reached with the client's own re-sending off and its errors put plainly."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

import hiredis
import redis
import redis.asyncio
from redis import exceptions
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.retry import Retry

from .errors import InputError, StoreError, StoreUnavailable

if TYPE_CHECKING:
    from .memory import MemoryServer

CONNECT_SECONDS = 3
REPLY_SECONDS = 10
_CALLS_AT_ONCE = 32
_PAUSES_SECONDS = (0.0, 0.05, 0.25)
_PASSING = ("MISCONF", "BUSY", "LOADING", "READONLY", "MASTERDOWN", "NOREPLICAS", "TRYAGAIN")


class CommandRefused(StoreError):
    """The server answered with an error that waiting will not cure."""


class _ScriptNotCached(StoreError):
    pass


class Script(NamedTuple):
    source: str
    sha: str


@cache
def script(*names: str) -> Script:
    source = "".join((files(__package__) / "lua" / f"{name}.lua").read_text() for name in names)
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())


def without_credentials(url: str) -> str:
    return re.sub(r"(^|(?<=://)).*@", "", url).partition("?")[0]


class Connection:
    """Belongs to one event loop. Replies are raw: bytes, integers and lists."""

    def __init__(self, url: str) -> None:
        self.name = without_credentials(url)
        self._url = re.sub(r"^valkey(s?)://", r"redis\1://", url)
        self._memory = _memory_server(url) if url.startswith("memory://") else None
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._pool = self._new_pool()
        self._idle: list[Any] = []

    @property
    def in_memory(self) -> bool:
        return self._memory is not None

    def advance_clock(self, by_us: int) -> None:
        if self._memory is None:
            raise StoreError("Only the clock of a memory:// store can be moved.")
        self._memory.ahead_us += by_us

    def _options(self) -> dict[str, Any]:
        return {"protocol": 2, "socket_connect_timeout": CONNECT_SECONDS, "max_connections": 2**16}

    def _new_pool(self) -> redis.asyncio.ConnectionPool:
        if self._memory is not None:
            from fakeredis import FakeAsyncRedis

            fake = FakeAsyncRedis(server=self._memory, protocol=2, max_connections=2**16)
            return fake.connection_pool
        try:
            pool = redis.asyncio.ConnectionPool.from_url(
                self._url, retry=AsyncRetry(NoBackoff(), 0), socket_timeout=None, **self._options()
            )
            pool.make_connection()  # type: ignore[no-untyped-call]  # Checks the URL's options.
        except (ValueError, TypeError, exceptions.RedisError) as error:
            raise InputError(
                f"{self.name!r} is not a store URL ({error}). "
                "Use redis://host:6379, rediss://host:6379, unix:///path or memory://."
            ) from None
        return pool

    def blocking_client(self) -> redis.Redis:
        """A synchronous client of the same server, for RQ."""
        if self._memory is not None:
            from fakeredis import FakeRedis

            return FakeRedis(server=self._memory)
        return redis.Redis.from_url(
            self._url, retry=Retry(NoBackoff(), 0), socket_timeout=REPLY_SECONDS, **self._options()
        )

    async def call(self, *command: object) -> Any:
        """Sends a command that is safe to repeat, and repeats it if the connection breaks."""
        async with self._slots:
            return await self.call_blocking(*command)

    async def call_blocking(self, *command: object) -> Any:
        """As `call`, for a command that may wait a few seconds: it keeps no one else waiting."""
        pauses = iter(_PAUSES_SECONDS)
        while True:
            try:
                async with asyncio.timeout(REPLY_SECONDS):
                    return await self._send(command)
            except (exceptions.AuthenticationError, exceptions.ResponseError) as error:
                raise self._refusal(error) from None
            except (TimeoutError, exceptions.TimeoutError):
                raise self._unavailable("no answer in time") from None
            except (exceptions.RedisError, OSError) as error:
                if (pause := next(pauses, None)) is None:
                    raise self._unavailable(str(error).rstrip(".")) from None
            await asyncio.sleep(pause)

    async def _send(self, command: tuple[Any, ...]) -> Any:
        # Links are kept here, since the pool's bookkeeping costs as much as the call itself.
        link = self._idle.pop() if self._idle else await self._pool.get_connection()  # type: ignore[no-untyped-call]
        try:
            if self._memory is None:
                await link.send_packed_command(hiredis.pack_command(command), check_health=False)
                return await link.read_response()
            await link.send_command(*command)
            reply = await link.read_response()
            return self._memory.shifted(reply) if command == ("TIME",) else reply
        except (exceptions.ConnectionError, OSError):
            others, self._idle = self._idle, []  # They are likely to be as dead as this one.
            for other in others:
                await other.disconnect(nowait=True)
                await self._pool.release(other)
            raise
        finally:
            self._idle.append(link)

    async def run(self, lua: Script, keys: Sequence[str], *arguments: object) -> Any:
        if self._memory is not None and self._memory.ahead_us:
            source = self._memory.prelude() + lua.source
            return await self.call("EVAL", source, len(keys), *keys, *arguments)
        try:
            return await self.call("EVALSHA", lua.sha, len(keys), *keys, *arguments)
        except _ScriptNotCached:
            return await self.call("EVAL", lua.source, len(keys), *keys, *arguments)

    def _unavailable(self, cause: str) -> StoreUnavailable:
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            return StoreUnavailable(
                f"The store at {self.name} is not trusted ({cause}). Nothing was acknowledged. "
                "Name your authority's certificate: rediss://host?ssl_ca_certs=FILE."
            )
        return StoreUnavailable(
            f"The store at {self.name} is unavailable ({cause}). Nothing was acknowledged. "
            "Check the server, then try again with the same action ids."
        )

    def _refusal(self, error: Exception) -> StoreError:
        if isinstance(error, exceptions.NoScriptError):
            return _ScriptNotCached()
        if isinstance(error, exceptions.OutOfMemoryError) or "maxmemory" in str(error):
            return StoreUnavailable(
                f"The store at {self.name} is full (out of memory). Nothing was acknowledged. "
                "Raise its maxmemory, then try again with the same action ids."
            )
        if isinstance(error, exceptions.ReadOnlyError) or str(error).startswith(_PASSING):
            return self._unavailable(str(error).partition(". ")[0])
        if isinstance(error, exceptions.AuthenticationError):
            return StoreError(
                f"The store at {self.name} refused the credentials. Check the user and password."
            )
        return CommandRefused(f"The store at {self.name} refused a command: {error}")

    async def close(self) -> None:
        await self._pool.disconnect()


def _memory_server(url: str) -> "MemoryServer":
    from .memory import memory_server  # On demand: fakeredis is slow to import.

    return memory_server(url)
