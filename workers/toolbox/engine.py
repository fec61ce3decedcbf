"""What a Toolbox runs on: a client, and an ordinary worker on that client's loop."""

import asyncio
import logging
import multiprocessing.util
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...ledger.config.capabilities import Capability
from ...ledger.errors import StoreError
from ...ledger.formats.units import SECOND
from ...ledger.store.indexes import Range
from ...producers.actions.notifications import NotifyingLedger
from ...producers.actions.validation import Screened
from ...producers.client.sync_client import Client
from ...projections.actions.indexes import Indexes
from ...projections.ledger import Ledger, TenantLedger
from ...projections.queries.actions import get_action, wait_for
from ...projections.queries.records import Action
from ..actions.dispatcher import gate_fields, startable
from ..loop import prefork
from ..loop.worker_loop import WorkerLoop
from .plan import Plan

logger = logging.getLogger("counterfoil")

_SPARE_SECONDS = 30
_CATCH_UP_SECONDS = 2.0
_CATCH_UP_PAUSE_SECONDS = 0.01


class _Shift:
    """All that belongs to one process. A forked child begins another."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        # A server's master has a worker only while a call of its own waits for one.
        self.in_master = prefork.in_master()
        self.changing = asyncio.Lock()
        self.workers: dict[WorkerLoop, asyncio.Task[None]] = {}
        self.newest: WorkerLoop | None = None
        self.hiring: set[asyncio.Task[None]] = set()
        self.earlier_ledgers: list[Ledger] = []
        self.waits: set[asyncio.Task[Action]] = set()
        self.calls: set[asyncio.Task[Any] | None] = set()
        self.closing = False


class Engine(Client):
    """`plan` may be replaced at any time. The next call brings a worker that follows it."""

    def __init__(
        self,
        plan: Plan,
        url: str | None,
        tenant: str | None,
        actor: str,
        *,
        only_tenant: str | None = None,
    ) -> None:
        super().__init__(plan.config, url, tenant, actor=actor)
        self.plan = plan
        self.store = store_of(url, plan.config.folder)
        self._only_tenant = only_tenant
        self.performs = True  # False leaves the work to others.
        self._shifts = [_Shift()]  # A parent's are kept: finalising them would disturb it.
        self._close_with_child_process()

    @property
    def closed(self) -> bool:
        return self._client._closed

    @property
    def at_work(self) -> bool:
        """Whether this process has used it to perform, and has not closed it since."""
        return self.performs and not self.closed and self._shift.pid == os.getpid()

    @property
    def in_master(self) -> bool:
        self._notice_fork()
        return self._shift.in_master

    @property
    def _shift(self) -> _Shift:
        return self._shifts[-1]

    def follow(self, plan: Plan) -> None:
        self.plan = plan

    def follow_at_once(self, plan: Plan) -> None:
        """The present worker starts nothing more, even if no further call comes."""
        self.follow(plan)
        if (background := self._background) is not None:
            with suppress(RuntimeError):  # It has been closed this very moment.
                background.loop.call_soon_threadsafe(self._replace_worker)

    def _replace_worker(self) -> None:
        async def hire() -> None:
            with suppress(StoreError):  # The next call reports it.
                await self.working()

        if not self._shift.closing:
            self._dismiss()
            self._shift.hiring.add(task := asyncio.create_task(hire()))
            task.add_done_callback(self._shift.hiring.discard)

    def _dismiss(self) -> None:
        """Its attempts in hand go on."""
        if self._shift.newest is not None:
            self._shift.newest.stop(hand_over=True)
            self._shift.newest = None

    def _notice_fork(self) -> None:
        if self._shift.pid != os.getpid():
            self._shifts.append(_Shift())
            self._close_with_child_process()
        super()._notice_fork()

    def _close_with_child_process(self) -> None:
        if multiprocessing.parent_process():  # Such a child may end without running atexit.
            multiprocessing.util.Finalize(None, self.close, exitpriority=100)

    async def working(self, *, for_a_call: bool = False) -> TenantLedger:
        async with self._shift.changing:
            client, plan = self._client, self.plan
            client._config, client._builds = plan.config, plan.builds
            ledger = (await client._open()).ledger
            if changed := ledger.config is not plan.config:
                self._shift.earlier_ledgers.append(ledger)  # Calls may still be waiting on it.
                ledger = NotifyingLedger(ledger.store, plan.config, plan.builds, patient=False)
                client._ledger = ledger
            tenant = ledger.tenant(self.tenant)
            shift = self._shift
            may_work = self.performs and not shift.closing and (for_a_call or not shift.in_master)
            if may_work and (changed or shift.newest not in shift.workers):
                await self._hire(tenant)
            return tenant

    async def _hire(self, tenant: TenantLedger) -> None:
        shift, worker = self._shift, WorkerLoop(tenant.ledger, only_tenant=self._only_tenant)
        self._dismiss()
        shift.newest = worker
        shift.workers[worker] = asyncio.create_task(self._work(worker))
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                if self._only_tenant:  # Until then, no token is issued on its queues.
                    await worker.registered.wait()
                await _catch_up(tenant, worker)

    async def _work(self, worker: WorkerLoop) -> None:
        try:
            await worker.run()
        except Exception as error:
            logger.error("The Toolbox's worker stopped (%s). The next call starts another.", error)
        finally:
            del self._shift.workers[worker]

    async def act(self, screened: Screened, seconds: float | None) -> dict[str, Any]:
        """Raises only while it is sure that nothing was submitted."""
        tenant, call = await self.working(for_a_call=True), asyncio.current_task()
        self._shift.calls.add(call)
        try:
            (action,) = await self._client._admit([screened])
            if not action.final and not self._shift.closing:
                action = await self._wait(tenant, action.action_id, _patience(screened, seconds))
            return action.for_model()
        except StoreError as error:
            if screened.refusal:
                raise
            return unconfirmed(screened.action_id, error)
        finally:
            self._shift.calls.discard(call)
            if self._shift.in_master and not self._shift.calls:
                self._dismiss()

    async def _wait(self, tenant: TenantLedger, action_id: str, seconds: float) -> Action:
        wait = asyncio.create_task(self._outcome(tenant, action_id, seconds))
        self._shift.waits.add(wait)
        try:
            await asyncio.wait([wait])
            return await get_action(tenant, action_id) if wait.cancelled() else wait.result()
        finally:
            wait.cancel()
            self._shift.waits.discard(wait)

    async def _outcome(self, tenant: TenantLedger, action_id: str, seconds: float) -> Action:
        return (await wait_for(tenant, [action_id], seconds, stop_for_person=True))[0]

    def close(self) -> None:
        self._notice_fork()
        try:
            if self._background is not None:
                self._background.run(self._wind_down())
        finally:
            super().close()

    async def _wind_down(self) -> None:
        shift = self._shift
        shift.closing = True
        async with shift.changing:
            tasks = dict(shift.workers)
        if shift.newest is not None:
            shift.newest.stop()
        if earlier := [task for worker, task in tasks.items() if worker is not shift.newest]:
            seconds = self.plan.config.workers.drain_us / SECOND
            for task in (await asyncio.wait(earlier, timeout=seconds))[1]:
                task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)
        for wait in shift.waits:
            wait.cancel()
        await asyncio.gather(*filter(None, shift.calls), return_exceptions=True)
        for ledger in shift.earlier_ledgers:
            await ledger.stop_writing()


def store_of(url: str | None, folder: Path) -> str | None:
    """Equal for two users of one store. None for a store that has only one."""
    url = url or os.environ.get("COUNTERFOIL_URL", "").strip()
    return None if url == "memory://" else url or str(folder)


async def _catch_up(tenant: TenantLedger, worker: WorkerLoop) -> None:
    """Until what was already due has begun, so that even a brief program performs its approvals."""
    capabilities = [drain.capability for drain in worker.drains.values()]
    now_us = await tenant.ledger.store.now_us(tenant.name)
    while not worker.stopping and await with_due_work(tenant, capabilities, now_us):
        await asyncio.sleep(_CATCH_UP_PAUSE_SECONDS)


async def with_due_work(
    tenant: TenantLedger, capabilities: Sequence[Capability], until_us: int | None = None
) -> list[Capability]:
    due = [Range(Indexes.due(capability.id), 1, until_us=until_us) for capability in capabilities]
    fields = [field for capability in capabilities for field in gate_fields(capability)]
    snapshot = await tenant.read(fields, ranges=due)
    pairs = zip(capabilities, snapshot.ranges, strict=True)
    return [capability for capability, items in pairs if startable(capability, snapshot, items)]


def _patience(screened: Screened, seconds: float | None) -> float:
    if seconds is not None or (capability := screened.capability) is None:
        return seconds or 0
    return capability.retry.attempts * capability.timeout_us / SECOND + _SPARE_SECONDS


def unconfirmed(action_id: str, error: StoreError) -> dict[str, Any]:
    """For a model, when the store fails on the way. An error would read as "it did not happen"."""
    logger.warning("The outcome of action %r cannot be read. %s", action_id, error)
    message = (
        "The outcome is unknown, since the ledger cannot be reached: it may have happened. "
        "Do not claim that it succeeded or that it failed."
    )
    return {"status": "unknown", "output": None, "message": message}
