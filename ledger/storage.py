"""The `Store`, which joins the connection, the tenants' logs, the token queue and sealing."""

import asyncio
import logging
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Self

from .changes import Changes
from .config.schema import Config
from .errors import InputError, StoreError, StoreUnavailable
from .history.database import Database
from .history.log import LogWithHistory
from .queue import TokenQueue
from .store import keys
from .store.archive import Archive
from .store.connection import Connection
from .store.deliveries import Deliveries
from .store.embedded.server import EmbeddedServer
from .store.errors import queue_on_cluster
from .store.log import Log
from .store.server_checks import inspect_server

logger = logging.getLogger("counterfoil")

_QUEUE_CHECK_SECONDS = 1
_LOGS_ONLY = ("MATCH", keys.LOG_PATTERN)
# This member of the set of tenants shows that the set has been filled from the logs themselves.
_COMPLETE = "#"


class Store:
    def __init__(
        self,
        connection: Connection,
        queue: Connection,
        exits: AsyncExitStack,
        config: Config,
        own_folder: Path | None,
    ) -> None:
        def place(setting: str | None, default: str) -> Path | None:
            if setting:
                return (config.folder / os.path.expanduser(setting)).resolve()
            return own_folder and own_folder.resolve() / default

        self.connection = connection
        self.tokens = TokenQueue(queue)
        self.changes = Changes(queue)
        self.deliveries = Deliveries(connection)
        self.embedded = own_folder is not None
        self.seal_key = place(config.store.seal_key, "seal.key")
        self._archive = place(config.store.archive, "archive")
        self.keep_us = config.store.keep_us
        self.history: Database | None = None
        url = os.environ.get("COUNTERFOIL_HISTORY", "").strip() or config.store.history
        if not url and own_folder:
            url = f"sqlite:///{own_folder.resolve() / 'history.db'}"
        if url and not connection.in_memory:
            self.history = Database(url, config.folder)
            exits.push_async_callback(self.history.close)
        self._exits = exits
        self.written: set[str] = set()  # The tenants that this process has written to.
        self._unsealed: set[str] = set()

    @classmethod
    async def open(cls, config: Config, url: str | None, *, check: bool = True) -> Self:
        """Opens the store at `url`, or else at `COUNTERFOIL_URL`, or else the embedded one.

        A server that is unsafe is refused. `check=False` skips that and waits for no replica, so
        that `doctor` can examine such a server.
        """
        wait_replicas = config.store.wait_replicas if check else 0
        if not isinstance(url, str | None):
            raise InputError("`url` must be text, such as redis://localhost:6379 or memory://.")
        url = url or os.environ.get("COUNTERFOIL_URL", "").strip()
        async with AsyncExitStack() as exits:
            own_folder = None
            if not url and wait_replicas:
                raise StoreError(
                    "The embedded store has no replicas for store.wait_replicas to wait for. "
                    "Name a server with --url, or set it to 0."
                )
            if url:
                connection = Connection(url, wait_replicas=wait_replicas)
            else:
                server = EmbeddedServer(own_folder := config.folder / ".counterfoil")
                exits.push_async_callback(asyncio.to_thread, server.leave)
                url = await asyncio.to_thread(server.join)
                connection = Connection(url, comes_back=server.comes_back)
            queue = connection
            exits.push_async_callback(connection.close)
            if config.store.queue_url or (wait_replicas and not connection.in_memory):
                queue = Connection(config.store.queue_url or url)  # Tokens wait for no replica.
                exits.push_async_callback(queue.close)
            if check:
                await _require_safe(connection, config)
                await _require_fit_for_queue(queue if config.store.queue_url else connection)
                if wait_replicas and not config.store.queue_url:
                    await queue.primaries()  # RQ's client uses the primary that this finds.
            store = cls(connection, queue, exits, config, own_folder)
            store._exits = exits.pop_all()
            return store

    async def close(self) -> None:
        async with self._exits:
            await self.tokens.close()
            await self.changes.close()
            await self.deliveries.close()
            await self.seal_what_was_written()

    async def seal_what_was_written(self) -> None:
        while self.seal_key and self._unsealed:
            from .audit.seals import NoKeyHere, seal

            try:
                await seal(self.log(self._unsealed.pop()), self.seal_key)
            except (StoreUnavailable, NoKeyHere):
                return  # A worker will seal it later.
            except StoreError as error:
                logger.warning("%s", error)

    def log(self, tenant: str) -> Log:
        archive = Archive(self._archive, tenant)
        if self.history:
            return LogWithHistory(
                self.connection, tenant, self.history, archive, self._note_written
            )
        return Log(self.connection, tenant, archive=archive, on_append=self._note_written)

    def _note_written(self, tenant: str) -> None:
        self.written.add(tenant)
        self._unsealed.add(tenant)

    async def now_us(self, tenant: str | None = None) -> int:
        """The store's time. Each shard of a cluster has its own clock, so name the tenant."""
        return await self.connection.now_us(tenant and keys.Keys.of(tenant).log)

    async def add_tenant(self, tenant: str) -> None:
        await self.connection.call("SADD", keys.TENANTS, tenant)

    async def tenants(self, *, rescan: bool = False) -> list[str]:
        """The stored set of tenants is only a cache. If it is lost, the keys are scanned."""
        known = {name.decode() for name in await self.connection.call("SMEMBERS", keys.TENANTS)}
        if rescan or _COMPLETE not in known:
            found = {_COMPLETE}
            for node in await self.connection.primaries():
                async for page in self.connection.scan("SCAN", options=_LOGS_ONLY, on=node):
                    found |= keys.tenants_of(page)
            if found - known:
                try:
                    await self.connection.call("SADD", keys.TENANTS, *found)
                except StoreError as error:  # A full store can still be read.
                    logger.debug("Could not save the list of tenants: %s", error)
            known |= found
        return sorted(known - {_COMPLETE})

    async def mark_alive(self, worker: str, lease_us: int) -> bool:
        """Renews a worker's lease, and returns False if the lease had already lapsed."""
        lease_ms = max(1, lease_us // 1_000)
        before = await self.connection.call("SET", keys.liveness(worker), 1, "PX", lease_ms, "GET")
        return before is not None

    async def mark_gone(self, worker: str) -> None:
        await self.connection.call("DEL", keys.liveness(worker))

    async def alive(self, workers: Sequence[str]) -> set[str]:
        return {
            name for name in workers if await self.connection.call("EXISTS", keys.liveness(name))
        }


async def _require_fit_for_queue(queue: Connection) -> None:
    """Refuses a cluster. A queue that is down passes, since no acknowledgement depends on it."""
    with suppress(StoreUnavailable, TimeoutError):
        if await asyncio.wait_for(queue.is_cluster(), _QUEUE_CHECK_SECONDS):
            raise queue_on_cluster(queue.name)


async def _require_safe(connection: Connection, config: Config) -> None:
    findings = await inspect_server(connection, config.store.wait_replicas)
    if errors := [finding.text for finding in findings if finding.level == "error"]:
        raise StoreError(" ".join(errors))
    for finding in findings:
        if finding.level == "warning" and config.store.durability == "strict":
            logger.warning("%s", finding.text)
