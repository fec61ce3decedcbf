"""Look-ups: a capability's `reconcile` asks the receiver about an unknown or pending action."""

import asyncio
import logging

from ...ledger.config.capabilities import Capability, Reconcile
from ...ledger.events.evidence import NOT_STARTED, Evidence
from ...ledger.formats.units import SECOND, local_clock
from ...ledger.store.indexes import Range
from ...producers.actions.origins import stored_args
from ...projections.actions.indexes import Indexes
from ...projections.actions.reports import BeginLookUp, ReportLookUp
from ...projections.actions.state import ActionState, action_subject
from ...projections.ledger import TenantLedger
from ...projections.queries.actions import content
from ..executors.base import TIMED_OUT, Executor, Task
from .attempts import evidence_of, vetted, within
from .capacity import Capacity
from .dispatcher import context_of

logger = logging.getLogger("counterfoil")

_PER_SWEEP = 50


class LookUps:
    def __init__(
        self,
        capability: Capability,
        policy: Reconcile,
        executor: Executor,
        capacity: Capacity,
        worker: str,
    ) -> None:
        self._capability = capability
        self._policy = policy
        self._executor = executor
        self._capacity = capacity
        self._worker = worker
        # No circuit or `concurrency` holds look-ups back, so without a limit of their own, those
        # that hang could fill the worker.
        self._most = max(1, capacity.room() // 4)
        self._under_way: set[tuple[str, str]] = set()

    def due(self, now_us: int) -> list[Range]:
        """Returns the stretches of the indexes that list actions whose look-up is due."""
        name, policy = self._capability.id, self._policy
        return [
            Range(Indexes.never_looked_up(name), _PER_SWEEP, until_us=now_us - policy.after_us),
            Range(Indexes.looked_up(name), _PER_SWEEP, until_us=now_us - policy.every_us),
        ]

    def begin(self, tenant: TenantLedger, action_id: str) -> None:
        """Starts a look-up if there is room for it. Otherwise a later sweep offers it again."""
        has_room = self._capacity.room() and len(self._under_way) < self._most
        if has_room and (tenant.name, action_id) not in self._under_way:
            self._under_way.add((tenant.name, action_id))
            self._capacity.spawn(self._look_up(tenant, action_id))

    async def _look_up(self, tenant: TenantLedger, action_id: str) -> None:
        subject = action_subject(action_id)
        try:
            began = await tenant.run(BeginLookUp(subject, self._policy, self._worker))
            if not began.events:  # Another worker has claimed it, or the action is settled.
                return
            action: ActionState = began.view.states[subject]
            if (request := content(began.view.body(action.request))).get("args") is None:
                return  # The args were erased, so there is nothing to ask about.
            holder = [action.worker] if action.worker else []
            at_work = bool(await tenant.ledger.store.alive(holder))
            deadline = local_clock() + self._capability.timeout_us / SECOND
            context = context_of(tenant.name, action_id, action)
            evidence = await self._ask(Task(stored_args(request), context, deadline, deadline))
            evidence = vetted(evidence, self._capability, tenant.config)
            if evidence.says == "unclear" and evidence.reason:
                logger.warning("The look-up for action %r failed (%s).", action_id, evidence.reason)
            elif evidence.reason != NOT_STARTED:
                began_us = began.view.now_us
                await tenant.run(
                    ReportLookUp(
                        subject, evidence, self._worker, action.attempts, began_us, at_work
                    )
                )
        finally:
            self._under_way.discard((tenant.name, action_id))

    async def _ask(self, task: Task) -> Evidence:
        future: asyncio.Future[Evidence] = self._executor.start(task)
        try:
            await within(future, task.seconds_left())
            return evidence_of(future) if future.done() else TIMED_OUT
        finally:
            future.cancel()
