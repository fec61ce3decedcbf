"""An open store with its config: the handle through which everything reads and writes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

from ..ledger.config.handlers import Builds
from ..ledger.config.models import ADVISE, ROUTE
from ..ledger.config.schema import Config
from ..ledger.errors import StoreUnavailable
from ..ledger.queue import Token
from ..ledger.storage import Store
from ..ledger.store.indexes import Range
from ..ledger.store.log import ProjectionsBehind, Snapshot
from .actions.state import ActionState
from .actions.transitions import slots
from .commands import Command
from .config.versions import ConfigLogger
from .engine.memory import Memory
from .engine.reactions import Reaction, WithReactions
from .engine.rebuild import heal
from .engine.rewind import Rewind
from .engine.rounds import Decided
from .engine.tail import Tail
from .engine.writer import Writer

logger = logging.getLogger("counterfoil")

T = TypeVar("T")

_OUTAGE_PAUSE_SECONDS = 0.2
_MAX_HEALS = 5


def raise_first_error(results: Iterable[Decided | Exception]) -> list[Decided]:
    decided = []
    for result in results:
        if isinstance(result, Exception):
            raise result
        decided.append(result)
    return decided


class Ledger:
    """All the tenants of a store. It may be used only on the event loop that opened it."""

    def __init__(self, store: Store, config: Config, builds: Builds, *, patient: bool) -> None:
        self.store = store
        self.config = config
        self.builds = builds
        # A patient ledger waits for an outage to end. A worker needs that, since it holds results
        # that exist nowhere else. A client raises the error to its caller instead.
        self.patient = patient
        # The last past that was read is kept for a minute, so that its next page needs no replay.
        self.last_past: dict[tuple[str, int], Memory | Rewind] = {}
        self._tenants: dict[str, TenantLedger] = {}

    @classmethod
    async def open(cls, config: Config, url: str | None, builds: Builds | None = None) -> Self:
        store = await Store.open(config, url)
        return cls(store, config, builds or Builds(config.folder), patient=False)

    def for_worker(self) -> Self:
        """Returns a patient ledger on the same store. Close it with `stop_writing`."""
        return type(self)(self.store, self.config, self.builds, patient=True)

    def reactions(self, tenant: "TenantLedger") -> Sequence[Reaction]:
        """Gives the reactions for one command. They are made in `producers/reactions.py`."""
        return ()

    def tenant(self, name: str) -> "TenantLedger":
        if (tenant := self._tenants.get(name)) is None:
            tenant = self._tenants[name] = TenantLedger(self, name)
        return tenant

    async def stop_writing(self) -> None:
        for tenant in list(self._tenants.values()):
            await tenant.close()

    async def close(self) -> None:
        await self.stop_writing()
        await self.store.close()


class TenantLedger:
    """Runs one tenant's commands, and reads its projections. It rebuilds them if they are lost."""

    def __init__(self, ledger: Ledger, name: str) -> None:
        self.name = name
        self.ledger = ledger
        self.log = ledger.store.log(name)
        self.tail = Tail(self.log)
        self._healing: asyncio.Task[None] | None = None
        self._writer = Writer(
            self.log,
            persevere=self._persevere,
            on_first_commit=lambda: ledger.store.add_tenant(name),
            announce=self._issue_tokens,
            announcement_follows=lambda: ledger.store.tokens.would_follow(self.log.connection),
            preamble=ConfigLogger(name, lambda: ledger.config).command,
        )

    @property
    def config(self) -> Config:
        return self.ledger.config

    def run(self, command: Command) -> asyncio.Future[Decided]:
        reactions = self.ledger.reactions(self)
        return self._writer.run(WithReactions(command, reactions) if reactions else command)

    async def run_each(self, commands: Iterable[Command]) -> list[Decided | Exception]:
        """Returns the result or the error of each command, in order."""
        futures = [self.run(command) for command in commands]
        results: list[Decided | Exception] = []
        try:
            for future in futures:
                try:
                    results.append(await future)
                except Exception as error:
                    results.append(error)
        finally:
            for future in futures[len(results) :]:
                future.cancel()
        return results

    async def run_all(self, commands: Iterable[Command]) -> list[Decided]:
        """Every command is seen to its end before the first error, if any, is raised."""
        return raise_first_error(await self.run_each(commands))

    async def read(
        self, fields: Sequence[str] = (), bodies: Sequence[str] = (), ranges: Sequence[Range] = ()
    ) -> Snapshot:
        return await self._healed(lambda: self.log.read(fields, bodies, ranges))

    async def head(self) -> int:
        return await self.log.head()

    async def sizes(self, ranges: Sequence[Range]) -> list[int]:
        return (await self.sizes_at(ranges))[1]

    async def sizes_at(self, ranges: Sequence[Range]) -> tuple[int, list[int]]:
        return await self._healed(lambda: self.log.sizes_at(ranges))

    async def _healed(self, operation: Callable[[], Awaitable[T]]) -> T:
        for _ in range(_MAX_HEALS):
            try:
                return await operation()
            except ProjectionsBehind:
                if self._healing is None or self._healing.done():
                    logger.warning("Rebuilding the projections of tenant %r.", self.name)
                    self._healing = asyncio.create_task(heal(self.log))
                await asyncio.shield(self._healing)
        return await operation()

    async def _persevere(self, operation: Callable[[], Awaitable[Any]]) -> Any:
        while True:
            try:
                return await self._healed(operation)
            except StoreUnavailable:
                if not self.ledger.patient:
                    raise
                await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)

    def _issue_tokens(self, landed: list[Decided]) -> None:
        """Wakes a worker for each capability of which a commit queued an action or freed a slot."""
        soonest: dict[str, int] = {}
        for events, view, _, _ in landed:
            for event in events:
                action = view.states[event.subject]
                if not isinstance(action, ActionState) or action.capability in (ADVISE, ROUTE):
                    continue
                if action.due_us:
                    wait_us = action.due_us - view.now_us
                elif event.data.get("counts", {}).get(slots(action.capability), 0) < 0:
                    wait_us = 0
                else:
                    continue
                soonest[action.capability] = min(wait_us, soonest.get(action.capability, wait_us))
        for capability, wait_us in soonest.items():
            self.ledger.store.tokens.issue_soon(Token(self.name, capability), wait_us)

    async def close(self) -> None:
        await self._writer.close()
        await self.tail.close()
        if self._healing is not None:
            self._healing.cancel()
            await asyncio.wait([self._healing])
