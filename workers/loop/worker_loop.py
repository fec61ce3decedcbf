"""A worker: takes tokens, performs actions, sweeps, and keeps its lease, until told to stop."""

import asyncio
import logging
import math
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from ...ledger.errors import StoreError, StoreUnavailable
from ...ledger.formats.units import MAX_DURATION_US, SECOND
from ...ledger.queue import Token
from ...projections.ledger import Ledger
from ..actions.capacity import Capacity
from ..actions.dispatcher import Drain
from ..actions.lookups import LookUps
from ..executors.base import executor_for
from ..executors.python import PythonExecutor
from ..executors.threads import Threads
from .queue import Intake
from .sweeper import Sweeper
from .unserved_work import UnservedWork

logger = logging.getLogger("counterfoil")

_OUTAGE_PAUSE_SECONDS = 0.2
_FULL_PAUSE_SECONDS = 0.01
_SLOW_TURN_SECONDS = 0.1
_MAX_TURNS = 32
_LINGER_SECONDS = 0.002  # Retiring a token takes an fsync, which should not hold up a result's.
_MAX_BEAT_SECONDS = 2.0

_Step = Callable[[Token], Awaitable[None]]


class WorkerLoop:
    """Made and run on the ledger's event loop. It serves every tenant, or `only_tenant`."""

    def __init__(
        self, ledger: Ledger, concurrency: int | None = None, *, only_tenant: str | None = None
    ) -> None:
        self.name = f"w-{uuid.uuid4().hex[:12]}"
        self._ledger = ledger.for_worker()
        self._only_tenant = only_tenant
        self._settings = ledger.config.workers
        self._capacity = Capacity(concurrency or self._settings.concurrency)
        self._threads = Threads()
        self._stopping = asyncio.Event()
        self._handing_over = False
        self._store_is_down = False
        self._judge_leases_from = 0.0
        self._turns: set[asyncio.Task[None]] = set()
        # Actions due in a turn. Tenants that have few each are served side by side.
        self._usual_turn = float(self._capacity.room())
        self.drains: dict[str, Drain] = {}
        look_ups = self._equip()
        performed = list(self.drains)
        self._intake = Intake(ledger.store.tokens.connection, performed, self.name, only_tenant)
        self._unserved = UnservedWork(self._ledger, only_tenant, performed) if only_tenant else None
        self.registered = asyncio.Event()  # Producers then know of its queues.
        self._sweeper = Sweeper(
            self._ledger,
            self.name,
            [drain.capability for drain in self.drains.values()],
            look_ups,
            lambda: not self._store_is_down and time.monotonic() >= self._judge_leases_from,
            only_tenant,
        )

    @property
    def swept_at(self) -> float:
        """On the monotonic clock. It stands still while the event loop is blocked."""
        return self._sweeper.swept_at

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    def _equip(self) -> list[LookUps]:
        config, look_ups = self._ledger.config, []
        for capability in config.capabilities:
            build = self._ledger.builds.of(capability)
            if build.state == "unresolvable":
                logger.warning("%s", build.detail)
            if build.state == "ready" and capability.enabled and not build.elsewhere:
                executor = executor_for(capability, build, config, self._threads)
                self.drains[capability.id] = Drain(
                    self._ledger,
                    capability,
                    executor,
                    self._capacity,
                    self.name,
                    own_queue=self._only_tenant is not None,
                )
            if capability.reconcile and build.reconcile:
                asker = PythonExecutor(build.reconcile, self._threads, strict=True)
                look_ups.append(
                    LookUps(capability, capability.reconcile, asker, self._capacity, self.name)
                )
        return look_ups

    def stop(self, *, hand_over: bool = False) -> None:
        """Takes no more work. `run` returns when what is in hand is recorded, or `drain` is up.

        With `hand_over` another worker in this process goes on, so `drain` sets no limit.
        """
        self._handing_over = hand_over
        self._capacity.take_no_more()
        self._stopping.set()

    async def run(self, *, wait_for_late_results: bool = True) -> None:
        await self._ledger.store.mark_alive(self.name, self._settings.lease_us)
        beating = asyncio.create_task(self._beat())
        sweeping = asyncio.create_task(self._sweeper.run())
        taking = asyncio.create_task(self._take_tokens())
        stopping = asyncio.create_task(self._stopping.wait())
        tasks = [beating, sweeping, taking, stopping]
        if self._unserved:
            tasks.append(asyncio.create_task(self._unserved.watch()))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            self._stopping.set()
            sweeping.cancel()
            await self._drain(taking, wait_for_late_results)
            for task in done:
                task.result()  # A part that died must not leave a worker that only looks alive.
            if self._unserved and not self._handing_over:
                await self._unserved.check_once_more()
        finally:
            for task in (*tasks, *self._turns):
                task.cancel()
            await self._close()

    async def _drain(self, taking: asyncio.Task[None], late_results_too: bool) -> None:
        self._capacity.take_no_more()
        await self._threads.run(self._intake.interrupt)
        await asyncio.wait([taking], timeout=2)
        seconds = (MAX_DURATION_US if self._handing_over else self._settings.drain_us) / SECOND
        await self._capacity.drain(seconds, overrunning_too=late_results_too)
        for _ in ("turns", "the retirements that they began"):
            if self._turns:
                await asyncio.wait(self._turns, timeout=1)

    async def _close(self) -> None:
        if unrecorded := await self._capacity.abandon():
            logger.warning("Stopped with %d attempts unfinished; they become unknown.", unrecorded)
        await self._ledger.stop_writing()
        for drain in self.drains.values():
            await drain.executor.close()
        await self._threads.run(self._intake.close)
        self._threads.close()
        with suppress(StoreError):
            await self._ledger.store.mark_gone(self.name)

    async def _beat(self) -> None:
        lease = self._settings.lease_us / SECOND
        showing: asyncio.Future[None] | None = None
        while True:
            pause = min(lease / 4, _MAX_BEAT_SECONDS)
            try:
                if not await self._ledger.store.mark_alive(self.name, self._settings.lease_us):
                    # If this lease lapsed, others' may have too, through no fault of theirs.
                    self._judge_leases_from = time.monotonic() + lease / 2
                if self._store_is_down:
                    self._judge_leases_from = time.monotonic() + lease / 2
                    logger.warning("The store is back.")
                self._store_is_down = False
            except StoreError as error:
                if not self._store_is_down:
                    logger.warning("%s This worker keeps its results, and keeps trying.", error)
                self._store_is_down, pause = True, min(pause, _OUTAGE_PAUSE_SECONDS)
            if showing is None or showing.done():  # Never awaited: the lease matters more.
                show = partial(self._intake.show_alive, self._capacity.busy, math.ceil(lease) + 2)
                showing = self._threads.run(show)
                showing.add_done_callback(lambda _: self.registered.set())
            await asyncio.sleep(pause)

    async def _take_tokens(self) -> None:
        while not self._stopping.is_set():
            if not self.drains:
                await self._stopping.wait()
            elif not self._capacity.room():
                await self._capacity.wait_for_room()
            elif open_now := [name for name, drain in self.drains.items() if drain.room()]:
                await self._take_token(open_now)
            else:
                await asyncio.sleep(_FULL_PAUSE_SECONDS)

    async def _take_token(self, capabilities: list[str]) -> None:
        # With a capability left out, look again soon: it may have room by then.
        seconds = 1.0 if len(capabilities) == len(self.drains) else 0.05
        room = min(self.drains[name].room() for name in capabilities)
        most = min(max(1, int(room / self._usual_turn)), _MAX_TURNS)
        tokens = await self._threads.run(partial(self._intake.take, capabilities, most, seconds))
        if not isinstance(tokens, list):
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)
        elif self._stopping.is_set():
            with suppress(StoreError):
                for token in tokens:
                    await self._ledger.store.tokens.issue(token, even_if_held=True)
        elif turns := [self._start(self._turn, token) for token in tokens]:
            # Waiting makes for large batches; a slow turn must not hold up the rest.
            await asyncio.wait(turns, timeout=_SLOW_TURN_SECONDS)

    async def _turn(self, token: Token) -> None:
        due, last = await self.drains[token.capability].take_turn(token.tenant)
        self._usual_turn += (max(1, due) - self._usual_turn) / 8
        if last:
            self._start(self._retire, token)

    async def _retire(self, token: Token) -> None:
        await asyncio.sleep(_LINGER_SECONDS)
        await self.drains[token.capability].retire(token.tenant)

    def _start(self, step: _Step, token: Token) -> asyncio.Task[None]:
        self._turns.add(task := asyncio.create_task(self._safely(step, token)))
        task.add_done_callback(self._turns.discard)
        return task

    async def _safely(self, step: _Step, token: Token) -> None:
        try:
            await step(token)
        except StoreUnavailable:
            pass  # The sweeper issues another token.
        except Exception as error:
            trace = None if isinstance(error, StoreError) else error
            logger.error("Cannot work for tenant %r: %s", token.tenant, error, exc_info=trace)
