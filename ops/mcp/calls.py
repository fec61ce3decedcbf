"""The tool calls that are in flight, and what becomes of their actions when the host cancels."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ...ledger.errors import StoreError
from ...ledger.formats import values
from ...producers.actions.validation import Validated
from ...producers.actions.withdrawals import SoleAsker
from ...projections.ledger import TenantLedger
from ...projections.queries.records import Action
from ...workers.toolbox.engine import Engine, unconfirmed

logger = logging.getLogger("counterfoil")

T = TypeVar("T")

_WITHDRAWN = (
    "The MCP host cancelled the call while it was still waiting. Its action id is used up, "
    "so to do it after all, submit it under a new one."
)


class _Admitted(NamedTuple):
    action: Action
    asker: SoleAsker | None  # It is None if the action existed before, or is final already.


@dataclass
class _Submission:
    """Equal calls that overlap share one submission, so that none counts as another's repeat."""

    key: bytes
    admission: asyncio.Task[_Admitted]
    calls: set[str] = field(default_factory=set)
    answered: bool = False  # A caller that has had an answer relies on the action.


class Calls:
    def __init__(self, engine: Engine, seconds: float) -> None:
        self._engine = engine
        self._seconds = seconds
        self._by_key: dict[bytes, _Submission] = {}
        self._by_call: dict[str, _Submission] = {}
        self._withdrawals: set[asyncio.Task[None]] = set()

    async def act(self, call_id: str, validated: Validated) -> dict[str, Any]:
        """Submits the action and waits for it. It raises only if nothing was submitted.

        The SDK interrupts this both when the host cancels the call and when the host goes away.
        An interruption therefore changes nothing, and only `cancel` withdraws the request.
        """
        tenant = await self._on_engine(self._engine.ready())
        submission = self._join(call_id, tenant, validated)
        try:
            action, _ = await asyncio.shield(submission.admission)
            if not action.final:
                waiting = self._engine.wait_for_outcome(tenant, action.action_id, self._seconds)
                action = await self._on_engine(waiting)
            answer = action.for_model()
        except Exception as error:
            self._leave(call_id, answered=True)
            if validated.refusal or not isinstance(error, StoreError):
                raise
            return unconfirmed(validated.action_id, error)
        self._leave(call_id, answered=True)
        return answer

    def cancel(self, call_id: str) -> None:
        submission = self._leave(call_id, answered=False)
        if submission and not submission.calls and not submission.answered:
            self._withdrawals.add(task := asyncio.create_task(self._withdraw(submission)))
            task.add_done_callback(self._withdrawals.discard)

    async def finish(self) -> None:
        """Waits for the withdrawals, since a host often cancels and then leaves at once."""
        await asyncio.gather(*self._withdrawals)

    def _join(self, call_id: str, tenant: TenantLedger, validated: Validated) -> _Submission:
        key = values.canonical(
            [validated.action_id, validated.capability_id, validated.run, validated.args]
        )
        if (submission := self._by_key.get(key)) is None:
            admission = asyncio.create_task(self._on_engine(self._admit(tenant, validated)))
            submission = self._by_key[key] = _Submission(key, admission)
        submission.calls.add(call_id)
        self._by_call[call_id] = submission
        return submission

    def _leave(self, call_id: str, *, answered: bool) -> _Submission | None:
        if submission := self._by_call.pop(call_id, None):
            submission.calls.discard(call_id)
            submission.answered |= answered
            is_current = self._by_key.get(submission.key) is submission
            if is_current and (answered or not submission.calls):
                del self._by_key[submission.key]
        return submission

    async def _admit(self, tenant: TenantLedger, validated: Validated) -> _Admitted:
        asker = SoleAsker(tenant, validated.action_id)
        if not validated.refusal:
            with suppress(StoreError):  # A store that is full can still answer a repeat.
                await asker.mark(self._seconds)
        action = await self._engine.submit_validated(validated)
        if action.status == "refused":
            with suppress(StoreError):
                await asker.unmark()
        return _Admitted(action, None if action.replayed or action.final else asker)

    async def _withdraw(self, submission: _Submission) -> None:
        try:
            action, asker = await submission.admission
            if asker is not None and await self._on_engine(asker.withdraw("mcp", _WITHDRAWN)):
                logger.info("The host cancelled action %r before it started.", action.action_id)
        except StoreError as error:
            logger.warning("The host cancelled a call, but its action may go on. %s", error)

    async def _on_engine(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return await self._engine.loop().run_async(coroutine)
