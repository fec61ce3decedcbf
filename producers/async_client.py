"""The client for asyncio programs. `Client` runs this same code on a loop of its own."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Self, TypeVar

from ..ledger import values
from ..ledger.config_file import load_config
from ..ledger.errors import InputError, StoreError
from ..ledger.handlers import Builds
from ..ledger.keys import checked_tenant
from ..projections import action_queries, event_queries, limit_queries
from ..projections.ledger import Ledger, TenantLedger
from ..projections.paging import MAX_PAGE, Page, Paging
from ..projections.records import Action, Budget, Circuit, Event
from . import admission, decisions
from .decisions import Decision
from .listing import Listing
from .requests import parse_request
from .screening import Screened, screen

T = TypeVar("T")
Filter = str | Sequence[str] | None
Since = str | datetime | None


def default_tenant(tenant: str | None) -> str:
    return checked_tenant(tenant or os.environ.get("COUNTERFOIL_TENANT", "").strip() or "default")


class AsyncClient:
    """Submits, decides and reads for one tenant, on one event loop.

    It holds the store's address, so it is trusted. `actor` is the name under which its requests
    are logged. It connects on first use.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | None = None,
        url: str | None = None,
        tenant: str | None = None,
        *,
        actor: str = "client",
    ) -> None:
        if problem := values.id_problem(actor, "actor"):
            raise InputError(problem)
        self.tenant = default_tenant(tenant)
        self._config = load_config(config)
        self._builds = Builds(self._config.folder)
        self._url = url
        self._actor = actor
        self._closed = False
        self._ledger: Ledger | None = None
        self._opening = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._closed = True
        async with self._opening:
            ledger, self._ledger = self._ledger, None
            if ledger is not None:
                await ledger.close()

    async def _open(self) -> TenantLedger:
        if self._ledger is None:
            async with self._opening:
                if self._closed:
                    raise StoreError("This client is closed. Make a new one.")
                if self._ledger is None:
                    self._ledger = await Ledger.open(self._config, self._url, self._builds)
        return self._ledger.tenant(self.tenant)

    def _forget_parent(self) -> None:
        """After a fork: the connections and their loop belong to the parent."""
        self._ledger, self._opening = None, asyncio.Lock()

    def _screen(self, actions: Iterable[Mapping[str, Any]]) -> list[Screened]:
        if isinstance(actions, Mapping | str):
            raise InputError("submit_many takes a list of actions. For one action, use submit.")
        requests = [parse_request(item, f"actions[{n}]") for n, item in enumerate(actions)]
        return [screen(request, self.tenant, self._config, self._builds) for request in requests]

    def _screen_one(self, **fields: object) -> list[Screened]:
        return [screen(parse_request(fields), self.tenant, self._config, self._builds)]

    async def _admit(self, screened: Sequence[Screened]) -> list[Action]:
        return await admission.submit(await self._open(), screened, self._actor)

    async def submit(
        self,
        capability: str,
        args: Mapping[str, Any] | None = None,
        *,
        action_id: str | None = None,
        run: str | None = None,
        about: str | Sequence[str] | None = None,
    ) -> Action:
        """Asks for an action. A refusal is returned, with status `refused`, and not raised."""
        screened = self._screen_one(
            capability=capability, args=args, action_id=action_id, run=run, about=about
        )
        return (await self._admit(screened))[0]

    async def submit_many(self, actions: Iterable[Mapping[str, Any]]) -> list[Action]:
        """One answer for each action, in order. If one is malformed, none is submitted."""
        return await self._admit(self._screen(actions))

    async def wait(
        self, action_id: str, timeout: float | None = 30, *, stop_for_person: bool = False
    ) -> Action:
        """The action once it is final, or as it stands at the timeout.

        With `stop_for_person`, also as soon as only a person can take it further.
        """
        (action,) = await self.wait_many([action_id], timeout, stop_for_person=stop_for_person)
        return action

    async def wait_many(
        self,
        action_ids: Iterable[str],
        timeout: float | None = 30,
        *,
        stop_for_person: bool = False,
    ) -> list[Action]:
        """As `wait`, with one record for each distinct id."""
        return await action_queries.wait_for(
            await self._open(), list(action_ids), timeout, stop_for_person=stop_for_person
        )

    async def _decide(self, decision: Decision) -> Action:
        return await decisions.apply(await self._open(), decision)

    async def approve(
        self,
        action_id: str,
        *,
        digest: str | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> Action:
        """Lets an action go ahead. Give the `digest` that the approver was shown."""
        return await self._decide(Decision("approve", action_id, by, note, digest=digest))

    async def deny(
        self, action_id: str, *, by: str | None = None, note: str | None = None
    ) -> Action:
        return await self._decide(Decision("deny", action_id, by, note))

    async def cancel(
        self, action_id: str, *, by: str | None = None, note: str | None = None
    ) -> Action:
        return await self._decide(Decision("cancel", action_id, by, note))

    async def retry(
        self, action_id: str, *, by: str | None = None, note: str | None = None
    ) -> Action:
        """Queues a failed action again, with a new hold on its budgets and new attempts."""
        return await self._decide(Decision("retry", action_id, by, note))

    async def resolve(
        self,
        action_id: str,
        outcome: Literal["succeeded", "failed"],
        *,
        note: str,
        receipt: str | None = None,
        by: str | None = None,
    ) -> Action:
        """Settles an unknown or pending action on a person's word."""
        decision = Decision("resolve", action_id, by, note, outcome=outcome, receipt=receipt)
        return await self._decide(decision)

    async def action(self, action_id: str) -> Action:
        """Raises NotFound if there is none."""
        return await action_queries.get_action(await self._open(), action_id)

    async def _pages(
        self, read: Callable[..., Awaitable[Page[T]]], since: Since, **filters: object
    ) -> AsyncGenerator[list[T]]:
        tenant, paging = await self._open(), Paging(MAX_PAGE, since=since)
        while True:
            page = await read(tenant, paging, **filters)
            yield page.items
            if page.next is None:
                return
            paging = paging._replace(cursor=page.next)

    def actions(
        self,
        *,
        status: Filter = None,
        capability: str | None = None,
        run: str | None = None,
        since: Since = None,
        contradicted: bool = False,
    ) -> Listing[Action]:
        """Every matching action, oldest first."""
        return Listing(
            self._pages(
                action_queries.list_actions,
                since,
                status=status,
                capability=capability,
                run=run,
                contradicted=contradicted,
            )
        )

    async def _one_page(
        self, read: Callable[[TenantLedger], Awaitable[list[T]]]
    ) -> AsyncGenerator[list[T]]:
        yield await read(await self._open())

    def budgets(self) -> Listing[Budget]:
        return Listing(self._one_page(limit_queries.list_budgets))

    async def budget(self, budget_id: str) -> Budget:
        return await limit_queries.get_budget(await self._open(), budget_id)

    def circuits(self) -> Listing[Circuit]:
        return Listing(self._one_page(limit_queries.list_circuits))

    async def circuit(self, capability: str) -> Circuit:
        return await limit_queries.get_circuit(await self._open(), capability)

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
