"""A client's reads. `at` is a seq or a time, and shows a record as it stood then."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

from ...projections.claims import statements
from ...projections.claims.verdicts import Verdict
from ...projections.ledger import TenantLedger
from ...projections.queries import actions, calls, configs, events, limits, runs
from ...projections.queries.pages import MAX_PAGE, Page, Paging
from ...projections.queries.past import At, as_of
from ...projections.queries.records import Action, Budget, Call, Circuit, Event, LoggedConfig, Run
from ..requests import as_id
from .arguments import listed
from .base import Connected
from .record_iterator import RecordIterator

T = TypeVar("T")
Filter = str | Sequence[str] | None
Since = str | datetime | timedelta | None


class Reading(Connected):
    async def _as_of(self, at: At) -> TenantLedger:
        return await as_of(await self._open(), at)

    async def _pages(
        self, read: Callable[..., Awaitable[Page[T]]], since: Since, at: At, **filters: object
    ) -> AsyncGenerator[list[T]]:
        tenant, paging = await self._as_of(at), Paging(MAX_PAGE, since=since)
        while True:
            page = await read(tenant, paging, **filters)
            yield page.items
            if page.next is None:
                return
            paging = paging._replace(cursor=page.next)

    async def _one_page(
        self, read: Callable[[TenantLedger], Awaitable[list[T]]], at: At
    ) -> AsyncGenerator[list[T]]:
        yield await read(await self._as_of(at))

    async def action(self, action_id: str, *, at: At = None) -> Action:
        """Raises NotFound if there is none, as do the other reads of one record."""
        return await actions.get_action(await self._as_of(at), action_id)

    def actions(
        self,
        *,
        status: Filter = None,
        capability: str | None = None,
        run: str | None = None,
        since: Since = None,
        contradicted: bool = False,
        at: At = None,
    ) -> RecordIterator[Action]:
        """Every matching action, oldest first."""
        filters = {
            "status": status,
            "capability": None if capability is None else as_id(capability, "capability"),
            "run": run,
            "contradicted": contradicted,
        }
        return RecordIterator(self._pages(actions.list_actions, since, at, **filters))

    async def call(self, call_id: str, *, at: At = None) -> Call:
        return await calls.get_call(await self._as_of(at), call_id)

    def calls(
        self,
        *,
        phase: Filter = None,
        transfer: Filter = None,
        stale: bool = False,
        since: Since = None,
        at: At = None,
    ) -> RecordIterator[Call]:
        """Every matching call, in the order in which they were first heard of."""
        filters = {"phase": phase, "transfer": transfer, "stale": stale}
        return RecordIterator(self._pages(calls.list_calls, since, at, **filters))

    async def run(self, run: str, *, at: At = None) -> Run:
        return await runs.get_run(await self._as_of(at), run)

    def runs(self, *, since: Since = None, at: At = None) -> RecordIterator[Run]:
        return RecordIterator(self._pages(runs.list_runs, since, at))

    async def budget(self, budget_id: str, *, at: At = None) -> Budget:
        return await limits.get_budget(await self._as_of(at), as_id(budget_id, "budget_id"))

    def budgets(self, *, at: At = None) -> RecordIterator[Budget]:
        return RecordIterator(self._one_page(limits.list_budgets, at))

    async def circuit(self, capability: str, *, at: At = None) -> Circuit:
        capability = as_id(capability, "capability")
        return await limits.get_circuit(await self._as_of(at), capability)

    def circuits(self, *, at: At = None) -> RecordIterator[Circuit]:
        return RecordIterator(self._one_page(limits.list_circuits, at))

    async def logged_config(self, digest: str | None = None, *, at: At = None) -> LoggedConfig:
        """The config with this digest, such as an action's `config_digest`, or else the last."""
        tenant = await self._as_of(at)
        if digest is None:
            return await configs.get_config(tenant)
        return await configs.config_with_digest(tenant, as_id(digest, "digest"))

    async def check_claim(self, claim: Mapping[str, Any]) -> Verdict:
        """Whether the log supports what an agent says happened."""
        return await statements.check_claim(await self._open(), claim)

    async def check_claims(self, many: Iterable[Mapping[str, Any]], /) -> list[Verdict]:
        many = listed(many, "check_claims takes a list of claims. For one, use check_claim.")
        return [await self.check_claim(claim) for claim in many]

    def events(
        self, after: int = 0, follow: bool = False, *, bodies: bool = False
    ) -> RecordIterator[Event]:
        """The log after a seq. With `follow` it never ends, and rides out an outage."""

        async def pages() -> AsyncGenerator[list[Event]]:
            tenant = await self._open()
            async for page in events.event_pages(tenant, after, follow=follow, bodies=bodies):
                if self._closed:
                    return
                yield page

        return RecordIterator(pages())

    async def history(self, action_id: str, *, bodies: bool = False) -> list[Event]:
        """One action's events, oldest first."""
        tenant = await self._open()
        entries = await events.history(tenant, "action", action_id)
        return await events.event_records(tenant, entries, bodies=bodies)
