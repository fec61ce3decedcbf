"""Finds the primary for a key, by asking the sentinels or the nodes of a cluster.

They are asked continually, because a replaced primary may go on taking writes that will be thrown
away, or may never answer. redis-py's Sentinel and Cluster clients are not used, because they ask
only after an error. In a trial, its Sentinel client kept writing to a replaced primary, and both
clients waited out their whole timeout on a frozen one.
"""

import asyncio
import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from redis import exceptions
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from ..errors import StoreError
from .addresses import Address, StoreUrl, without_credentials
from .node import CONNECT_SECONDS, Node

T = TypeVar("T")

_STRAGGLER_SECONDS = 0.25
_ASKED_AT_ONCE = 3
_FAULTS = (exceptions.RedisError, OSError, StoreError)


class Topology(ABC):
    _POLL_SECONDS: float

    def __init__(self, url: StoreUrl) -> None:
        self.handovers = 0
        self._url = url
        self._nodes: dict[Address, Node] = {}
        self._in_doubt = True
        self._looking: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None

    @abstractmethod
    def _primary_for(self, key: str | bytes | None) -> Address | None: ...

    @abstractmethod
    def _primaries(self) -> set[Address]: ...

    @abstractmethod
    async def _ask_around(self) -> None: ...

    def node_at(self, address: Address) -> Node:
        if (node := self._nodes.get(address)) is None:
            node = self._nodes[address] = Node(self._url.of_server(address), str(address))
        return node

    async def node_for(self, key: str | bytes | None) -> Node:
        if (address := self._primary_for(key)) is None:
            await self._look()
            if (address := self._primary_for(key)) is None:
                raise exceptions.ConnectionError("no node of the cluster serves this key's slot")
        return self.node_at(address)

    async def primaries(self) -> list[Node]:
        await self.node_for(None)
        return [self.node_at(address) for address in sorted(self._primaries())]

    async def reconsider(self) -> None:
        """Asks again after a failed call. It never raises, as that call's error says more."""
        self._in_doubt = True
        with suppress(*_FAULTS):
            await self._look()

    async def _look(self) -> None:
        """Callers who come together share one round of questions. The first starts the polling."""
        if self._watching is None:
            self._watching = asyncio.create_task(self._watch())
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._update())
            self._looking.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._looking)

    async def _update(self) -> None:
        before = self._primaries()
        await self._ask_around()
        self._in_doubt = False
        for address in before - self._primaries():
            self.handovers += 1
            await self.node_at(address).demote()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(self._POLL_SECONDS)
            with suppress(*_FAULTS):
                await self._look()

    async def close(self) -> None:
        if tasks := [task for task in (self._watching, self._looking) if task]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        for node in list(self._nodes.values()):
            await node.close()


class Sentinels(Topology):
    _POLL_SECONDS = 0.25

    def __init__(self, url: StoreUrl) -> None:
        super().__init__(url)
        self.primary: Address | None = None
        self._epoch = -1
        self._sentinels = [Node(url.of_sentinel(host), str(host)) for host in url.hosts]

    def _primary_for(self, key: str | bytes | None) -> Address | None:
        return self.primary

    def _primaries(self) -> set[Address]:
        return {self.primary} if self.primary else set()

    async def _ask_around(self) -> None:
        epoch, address = max(await _answers(map(self._ask, self._sentinels), _STRAGGLER_SECONDS))
        # An older epoch comes from a sentinel that missed a failover. It is believed only after a
        # call has failed, because the sentinels may all have been set up anew.
        if epoch < self._epoch and not self._in_doubt:
            return
        if address != self.primary:
            [[hello]] = await _answers([self.node_at(address).send([("HELLO", 2)])], 0)
            if as_mapping(hello).get(b"role") != b"master":
                raise exceptions.ConnectionError(f"its sentinels name {address}, a replica")
        self._epoch, self.primary = epoch, address

    async def _ask(self, sentinel: Node) -> tuple[int, Address]:
        service = self._url.service
        store = f"The sentinel at {sentinel.name}, of {without_credentials(self._url.whole)},"
        try:
            # Until a failover has ended, only the second of these names the new primary.
            details, (host, port) = await sentinel.send(
                [("SENTINEL", "MASTER", service), ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)]
            )
        except exceptions.AuthenticationError:
            raise StoreError(
                f"{store} refused the credentials. "
                "Give them as ?sentinel_username=NAME&sentinel_password=PASSWORD."
            ) from None
        except exceptions.ResponseError as error:
            raise StoreError(
                f"{store} names no primary for {service!r} ({str(error).strip()}). "
                "Check the service's name, the sentinels' ports, and their ACL."
            ) from None
        return int(as_mapping(details)[b"config-epoch"]), Address(host.decode(), int(port))

    async def close(self) -> None:
        await super().close()
        for sentinel in self._sentinels:
            await sentinel.close()


class Cluster(Topology):
    _POLL_SECONDS = 1.0

    def __init__(self, url: StoreUrl) -> None:
        super().__init__(url)
        self._members = set(url.hosts)
        self._owners: list[Address | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        self._ranges: list[tuple[int, int, Address]] = []

    def _primary_for(self, key: str | bytes | None) -> Address | None:
        if key is None:
            return random.choice(self._ranges)[2] if self._ranges else None
        return self._owners[key_slot(key.encode() if isinstance(key, str) else key)]

    def _primaries(self) -> set[Address]:
        return {owner for _, _, owner in self._ranges}

    def redirected(self, error: exceptions.AskError, by: Node) -> Node:
        """Returns the node that a MOVED or an ASK names. Only a MOVED changes the slot's owner."""
        speaker = next((at.host for at, node in self._nodes.items() if node is by), None)
        address = Address(error.host.strip("[]") or speaker or self._url.hosts[0].host, error.port)
        self._members.add(address)
        if isinstance(error, exceptions.MovedError):
            self._owners[error.slot_id] = address
        return self.node_at(address)

    async def _ask_around(self) -> None:
        members = random.sample(sorted(self._members), len(self._members))
        while True:
            asked, members = members[:_ASKED_AT_ONCE], members[_ASKED_AT_ONCE:]
            try:
                self._ranges, known = (await _answers(map(self._ask, asked), 0))[0]
                break
            except _FAULTS:
                if not members:
                    raise
        self._members = known | set(self._url.hosts)
        self._owners = [None] * REDIS_CLUSTER_HASH_SLOTS
        for first, last, owner in self._ranges:
            self._owners[first : last + 1] = [owner] * (last + 1 - first)

    async def _ask(self, member: Address) -> tuple[list[tuple[int, int, Address]], set[Address]]:
        try:
            [slots] = await self.node_at(member).send([("CLUSTER", "SLOTS")])
        except exceptions.ResponseError as error:
            raise StoreError(
                f"The server at {member} did not list a cluster's slots ({error}). Several hosts "
                "in a URL are the nodes of a cluster, whose user needs +cluster|slots. "
                "For sentinels, use redis+sentinel://host:26379/service."
            ) from None
        if not slots:
            raise exceptions.ConnectionError(f"the node at {member} has joined no cluster")
        ranges, known = [], set()
        for first, last, *servers in slots:
            # An empty host stands for the host that was asked.
            found = [Address((s[0] or b"").decode() or member.host, s[1]) for s in servers]
            ranges.append((first, last, found[0]))
            known.update(found)
        return ranges, known


def as_mapping(reply: list[Any]) -> dict[bytes, Any]:
    return dict(zip(reply[::2], reply[1::2], strict=True))


async def _answers(questions: Iterable[Awaitable[T]], more_seconds: float) -> list[T]:
    """Returns the first answer and any that come within `more_seconds`, or raises if none does."""
    tasks = [asyncio.ensure_future(question) for question in questions]
    try:
        fault: Exception = exceptions.ConnectionError("no answer in time")
        for next_done in asyncio.as_completed(tasks, timeout=CONNECT_SECONDS):
            try:
                await next_done
            except TimeoutError:
                continue
            except _FAULTS as error:
                fault = fault if isinstance(fault, StoreError) else error
                continue
            done, _ = await asyncio.wait(tasks, timeout=more_seconds)
            return [task.result() for task in done if not task.exception()]
        raise fault
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
