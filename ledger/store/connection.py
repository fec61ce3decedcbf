"""The connection to a store. It sends each command to the right primary and waits for replicas."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import redis
from redis import exceptions

from ..errors import StoreError
from . import errors, keys
from .addresses import StoreUrl, not_a_url, without_credentials
from .errors import CommandRefused
from .node import REPLY_SECONDS, Command, Node, blocking_client
from .topology import Cluster, Sentinels, Topology, as_mapping

_REPLICA_MS = 2_000
_HANDOVER_SECONDS = 3  # RQ's calls block for a second at most, and cannot be cut short.
_PAUSES_SECONDS = (0.0, 0.05, 0.25)
_RESTART_PAUSE_SECONDS = 0.1
_MAX_REDIRECTS = 5
_KEYLESS = frozenset({"BGREWRITEAOF", "CONFIG", "HELLO", "INFO", "PING", "SCAN", "TIME"})


class Script(NamedTuple):
    """redis-py's `Script` is not used: it needs SCRIPT LOAD, which the documented ACL forbids."""

    source: str
    sha: str


@cache
def script(*names: str) -> Script:
    """Joins the named files of the `lua` folder into one script."""
    source = "".join((files(__package__) / "lua" / f"{name}.lua").read_text() for name in names)
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())


class Connection:
    """A connection belongs to one event loop. Its replies are raw bytes, integers and lists.

    With `wait_replicas`, no reply about a key is returned until that many replicas have all that
    the primary had when it replied. That covers reads and repeats as well as writes.

    While `comes_back` says that a server which is down is being started again, a call waits for it.
    """

    def __init__(
        self, url: str, *, wait_replicas: int = 0, comes_back: Callable[[], bool] = lambda: False
    ) -> None:
        self._comes_back = comes_back
        self.name = without_credentials(url)
        self._url = parsed = StoreUrl.parse(url)
        self._memory = None
        if url.startswith("memory://"):
            from .memory import memory_server  # fakeredis is slow to import, and is seldom needed.

            self._memory = memory_server(url)
        self._wait_replicas = 0 if self._memory else wait_replicas
        self._mode: bytes | None = b"standalone" if self._memory or parsed.service else None
        self._topology: Topology | None = None
        self._failures = 0
        try:
            first = parsed.of_server(parsed.hosts[0]) if parsed.hosts else parsed.whole
            self._named = Node(first, self.name, self._memory and self._memory.async_pool())
        except (ValueError, TypeError, exceptions.RedisError) as error:
            raise not_a_url(url, str(error)) from None
        if parsed.service:
            self._topology = Sentinels(parsed)
        elif len(parsed.hosts) > 1:
            self._topology, self._mode = Cluster(parsed), b"cluster"

    @property
    def in_memory(self) -> bool:
        return self._memory is not None

    @property
    def shares_writes(self) -> bool:
        """Whether calls that are made together reach the server together, in order."""
        return self._memory is None and self._topology is None and not self._wait_replicas

    @property
    def breaks(self) -> int:
        """A count that rises whenever another server, with a shorter log, may have taken over."""
        return self._failures + (self._topology.handovers if self._topology else 0)

    def advance_clock(self, by_us: int) -> None:
        if self._memory is None:
            raise StoreError("Only the clock of a memory:// store can be moved.")
        self._memory.ahead_us += by_us

    async def now_us(self, key: str | None = None) -> int:
        """The time on the server that holds the key, or on any primary if none is given."""
        seconds, microseconds = await self.call("TIME", on=key)
        ahead_us = self._memory.ahead_us if self._memory else 0
        return int(seconds) * 1_000_000 + int(microseconds) + ahead_us

    def blocking_client(self) -> redis.Redis:
        """A synchronous client of the same server, for RQ."""
        if self._memory is not None:
            return self._memory.blocking_client()
        if isinstance(sentinels := self._topology, Sentinels):
            url = self._url.of_server(self._url.hosts[0])
            return blocking_client(url, _HANDOVER_SECONDS, lambda: sentinels.primary)
        return blocking_client(self._url.whole, REPLY_SECONDS)

    async def is_cluster(self) -> bool:
        """A URL with one host does not show what kind of server it is, so that is asked once."""
        if self._topology is not None:
            await self.primaries()
        elif self._mode is None:
            try:
                self._mode = as_mapping(await self.call("HELLO", 2)).get(b"mode", b"standalone")
            except CommandRefused:  # Some proxies do not know HELLO. A MOVED would still tell.
                self._mode = b"standalone"
        if self._mode == b"sentinel":
            raise StoreError(
                f"The server at {self.name} is a sentinel. Use redis+sentinel://host:26379/service."
            )
        if self._mode == b"cluster":
            self._as_cluster()
        return self._mode == b"cluster"

    def _as_cluster(self) -> Cluster:
        if not isinstance(self._topology, Cluster):
            if self._url.service or not self._url.hosts:
                raise StoreError(f"{self.name} is in a cluster. Name it as redis://host:port.")
            self._topology, self._mode = Cluster(self._url), b"cluster"
        return self._topology

    async def primaries(self) -> list[Node]:
        """Every primary, for commands such as SCAN that each one answers only for itself."""
        if self._topology is None:
            await self.is_cluster()
        try:
            return await self._topology.primaries() if self._topology else [self._named]
        except (exceptions.AuthenticationError, exceptions.ResponseError) as error:
            raise errors.refusal(self.name, error) from None
        except (exceptions.RedisError, OSError) as error:
            raise errors.unavailable(self.name, str(error).rstrip(".")) from None

    def name_of(self, node: Node) -> str:
        return self.name if node is self._named else f"{self.name} (node {node.name})"

    async def call(
        self, *command: Any, on: Node | str | None = None, blocking: bool = False
    ) -> Any:
        """Sends a command that is safe to repeat, and repeats it if the connection breaks.

        A command without a key goes to any primary, unless `on` names a primary or one of its keys.
        One that is `blocking` has a link of its own, so that it delays no other.
        """
        pauses = None
        while True:
            node = self._named
            demotions = 0
            try:
                if isinstance(on, Node):
                    node = on
                elif self._topology is not None:
                    node = await self._topology.node_for(on or _key_of(command))
                demotions = node.demotions
                if self.shares_writes and not blocking:
                    return await node.send_in_batch(command)
                turn = nullcontext() if blocking else node.write_limit
                async with turn, asyncio.timeout(REPLY_SECONDS) as deadline:
                    if node.demotions != demotions:  # It was demoted while this call waited.
                        raise TimeoutError
                    return await self._send_routed(node, command, deadline)
            except exceptions.AskError as error:  # redis-py's MovedError is an AskError too.
                self._as_cluster().redirected(error, node)
                cause = "a slot is on the move"
            except (exceptions.AuthenticationError, exceptions.ResponseError) as error:
                if not errors.points_elsewhere(error):
                    raise errors.refusal(self.name_of(node), error) from None
                cause = str(error).partition(". ")[0]
            except (TimeoutError, exceptions.TimeoutError):
                if node.demotions == demotions:
                    raise errors.unavailable(self.name_of(node), "no answer in time") from None
                cause = "its primary was replaced"
            except (exceptions.RedisError, OSError) as error:
                cause = str(error)
            self._failures += 1
            await node.drop_idle_links()  # They lead to the same dead or demoted server.
            pauses = pauses or self._pauses()
            if (pause := next(pauses, None)) is None:
                raise errors.unavailable(self.name_of(node), cause.rstrip("."))
            await asyncio.sleep(pause)
            if self._topology is not None:
                await self._topology.reconsider()

    def _pauses(self) -> Iterator[float]:
        """Yields the seconds to wait before each repeat of a call."""
        give_up = time.monotonic() + REPLY_SECONDS
        yield from _PAUSES_SECONDS
        while time.monotonic() < give_up and self._comes_back():
            yield _RESTART_PAUSE_SECONDS

    async def _send_routed(self, node: Node, command: Command, deadline: asyncio.Timeout) -> Any:
        """Follows a cluster's redirections. If the node is demoted, the deadline comes at once."""
        asking: list[Command] = []
        (watched := node.deadlines).add(deadline)
        try:
            for _ in range(_MAX_REDIRECTS):
                try:
                    return await self._send_and_confirm(node, command, asking)
                except exceptions.AskError as error:
                    node = self._as_cluster().redirected(error, node)
                    asking = [] if isinstance(error, exceptions.MovedError) else [("ASKING",)]
            raise exceptions.ConnectionError("its nodes disagree about a slot")
        finally:
            watched.discard(deadline)

    async def _send_and_confirm(self, node: Node, command: Command, asking: list[Command]) -> Any:
        if not self._wait_replicas or (key := _key_of(command)) is None:
            return (await node.send([*asking, command]))[-1]
        mark = [*asking, ("EVAL", script("mark").source, 1, keys.mark_beside(key))]
        wait = ("WAIT", self._wait_replicas, _REPLICA_MS)
        # The second mark is for the callers who wait behind this one. A replica that has
        # reconnected leaves Nagle's algorithm on, so it holds back its next confirmation until TCP
        # has acknowledged this one. That takes 40 ms, unless the primary sends it something.
        replies = await node.send([*asking, command], [*mark, wait, *mark])
        if (reached := replies[-1 - len(mark)]) < self._wait_replicas:
            raise errors.too_few_replicas(self.name_of(node), reached, self._wait_replicas)
        return replies[len(asking)]

    async def scan(
        self, *command: str, options: Command = (), on: Node | None = None
    ) -> AsyncIterator[list[bytes]]:
        """Yields each page of a SCAN, an HSCAN or a ZSCAN."""
        cursor = None
        while cursor != b"0":
            cursor, page = await self.call(*command, cursor or 0, *options, "COUNT", 2_000, on=on)
            yield page

    async def run(self, lua: Script, keys: Sequence[str], *arguments: object) -> Any:
        if self._memory is not None and self._memory.ahead_us:
            source = self._memory.prelude() + lua.source
            return await self.call("EVAL", source, len(keys), *keys, *arguments)
        try:
            return await self.call("EVALSHA", lua.sha, len(keys), *keys, *arguments)
        except errors.ScriptNotCached:
            return await self.call("EVAL", lua.source, len(keys), *keys, *arguments)

    async def close(self) -> None:
        if self._topology is not None:
            await self._topology.close()
        await self._named.close()


def _key_of(command: Command) -> str | None:
    """The command's first key, which decides its server. Its other keys are in the same slot."""
    name = command[0]
    if name in ("EVALSHA", "EVAL"):
        key = command[3] if command[2] else None
    elif name == "XREAD":
        key = command[-2]
    else:
        key = None if name in _KEYLESS or len(command) < 2 else command[1]
    return key.decode() if isinstance(key, bytes) else key
