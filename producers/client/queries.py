"""A client's reads. `at` is a seq or a time, and shows a record as it stood then."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

from ...projections import (
    action_queries,
    call_queries,
    claims,
    config_queries,
    event_queries,
    limit_queries,
    run_queries,
)
from ...projections.ledger import TenantLedger
from ...projections.paging import MAX_PAGE, Page, Paging
from ...projections.past import At, as_of
from ...projections.records import Action, Budget, Call, Circuit, Event, LoggedConfig, Run
from ...projections.verdicts import Verdict
from ..listing import Listing
from ..requests import as_id
from .arguments import listed
from .connected import Connected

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
        return await action_queries.get_action(await self._as_of(at), action_id)

    def actions(
        self,
        *,
        status: Filter = None,
        capability: str | None = None,
        run: str | None = None,
        since: Since = None,
        contradicted: bool = False,
        at: At = None,
    ) -> Listing[Action]:
        """Every matching action, oldest first."""
        filters = {
            "status": status,
            "capability": None if capability is None else as_id(capability, "capability"),
            "run": run,
            "contradicted": contradicted,
        }
        return Listing(self._pages(action_queries.list_actions, since, at, **filters))

    async def call(self, call_id: str, *, at: At = None) -> Call:
        return await call_queries.get_call(await self._as_of(at), call_id)

    def calls(
        self,
        *,
        phase: Filter = None,
        transfer: Filter = None,
        stale: bool = False,
        since: Since = None,
        at: At = None,
    ) -> Listing[Call]:
        """Every matching call, in the order in which they were first heard of."""
        filters = {"phase": phase, "transfer": transfer, "stale": stale}
        return Listing(self._pages(call_queries.list_calls, since, at, **filters))

    async def run(self, run: str, *, at: At = None) -> Run:
        return await run_queries.get_run(await self._as_of(at), run)

    def runs(self, *, since: Since = None, at: At = None) -> Listing[Run]:
        return Listing(self._pages(run_queries.list_runs, since, at))

    async def budget(self, budget_id: str, *, at: At = None) -> Budget:
        return await limit_queries.get_budget(await self._as_of(at), as_id(budget_id, "budget_id"))

    def budgets(self, *, at: At = None) -> Listing[Budget]:
        return Listing(self._one_page(limit_queries.list_budgets, at))

    async def circuit(self, capability: str, *, at: At = None) -> Circuit:
        capability = as_id(capability, "capability")
        return await limit_queries.get_circuit(await self._as_of(at), capability)

    def circuits(self, *, at: At = None) -> Listing[Circuit]:
        return Listing(self._one_page(limit_queries.list_circuits, at))

    async def logged_config(self, digest: str | None = None, *, at: At = None) -> LoggedConfig:
        """The config with this digest, such as an action's `config_digest`, or else the last."""
        tenant = await self._as_of(at)
        if digest is None:
            return await config_queries.get_config(tenant)
        return await config_queries.config_with_digest(tenant, as_id(digest, "digest"))

    async def check_claim(self, claim: Mapping[str, Any]) -> Verdict:
        """Whether the log supports what an agent says happened."""
        return await claims.check_claim(await self._open(), claim)

    async def check_claims(self, many: Iterable[Mapping[str, Any]], /) -> list[Verdict]:
        many = listed(many, "check_claims takes a list of claims. For one, use check_claim.")
        return [await self.check_claim(claim) for claim in many]

    def events(
        self, after: int = 0, follow: bool = False, *, bodies: bool = False
    ) -> Listing[Event]:
        """The log after a seq. With `follow` it never ends, and rides out an outage."""

        async def pages() -> AsyncGenerator[list[Event]]:
            tenant = await self._open()
            async for page in event_queries.event_pages(
                tenant, after, follow=follow, bodies=bodies
            ):
                if self._closed:
                    return
                yield page

        return Listing(pages())

    async def history(self, action_id: str, *, bodies: bool = False) -> list[Event]:
        """One action's events, oldest first."""
        tenant = await self._open()
        entries = await event_queries.history(tenant, "action", action_id)
        return await event_queries.event_records(tenant, entries, bodies=bodies)
