"""The client for asyncio programs. `Client` runs this same code on a loop of its own."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from datetime import timedelta
from typing import Any, Literal

from ...ledger.runtime.garbage_collector import rare_collections
from ...projections.engine.writer import MAX_COMMANDS
from ...projections.queries import actions as action_queries
from ...projections.queries.records import Action, Webhook
from ..actions import admission, decisions
from ..actions.decisions import Decision, Verb
from ..actions.validation import Screened, screen
from ..requests import as_id, parse_request
from ..webhooks import intake
from ..webhooks.deliveries import Delivery
from .arguments import listed, seconds_in
from .base import default_tenant as default_tenant
from .queries import Reading
from .runs import Governing


class AsyncClient(Reading, Governing):
    """Submits, decides and reads for one tenant, on one event loop.

    It holds the store's address, so it is trusted. `actor` is the name under which its requests
    are logged. It connects on first use.
    """

    def _screen(self, actions: Iterable[Mapping[str, Any]]) -> list[Screened]:
        actions = listed(actions, "submit_many takes a list of actions. For one, use submit.")
        requests = [parse_request(item, f"actions[{n}]") for n, item in enumerate(actions)]
        with rare_collections() if len(requests) > MAX_COMMANDS else nullcontext():
            return [screen(one, self.tenant, self._config, self._builds) for one in requests]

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
        dependencies: Mapping[str, Any] | None = None,
    ) -> Action:
        """Asks for an action. A refusal is returned, with status `refused`, and not raised."""
        screened = self._screen_one(
            capability=capability,
            args=args,
            action_id=action_id,
            run=run,
            about=about,
            dependencies=dependencies,
        )
        return (await self._admit(screened))[0]

    async def submit_many(self, actions: Iterable[Mapping[str, Any]]) -> list[Action]:
        """One answer for each action, in order. If one is malformed, none is submitted."""
        return await self._admit(self._screen(actions))

    async def wait(
        self,
        action_id: str,
        timeout: float | str | timedelta | None = 30,
        *,
        stop_for_person: bool = False,
    ) -> Action:
        """The action once it is final, or as it stands at the timeout.

        With `stop_for_person`, also as soon as only a person can take it further.
        """
        (action,) = await self.wait_many([action_id], timeout, stop_for_person=stop_for_person)
        return action

    async def wait_many(
        self,
        action_ids: Iterable[str],
        timeout: float | str | timedelta | None = 30,
        *,
        stop_for_person: bool = False,
    ) -> list[Action]:
        """As `wait`, with one record for each distinct id."""
        action_ids = listed(action_ids, "wait_many takes a list of action ids. For one, use wait.")
        seconds = seconds_in(timeout)
        return await action_queries.wait_for(
            await self._open(), list(action_ids), seconds, stop_for_person=stop_for_person
        )

    async def _decide(self, verb: Verb, action_id: str, **given: Any) -> Action:
        return await decisions.apply(await self._open(), Decision(verb, action_id, **given))

    async def approve(
        self,
        action_id: str,
        *,
        digest: str | None = None,
        by: str | None = None,
        note: str | None = None,
        if_revision: int | None = None,
    ) -> Action:
        """Lets an action go ahead. Give the `digest` that the approver was shown.

        Every decision takes `if_revision`, the `revision` of the action as the person saw it. It
        raises Conflict if the action has been dispatched or retried since.
        """
        return await self._decide(
            "approve", action_id, digest=digest, by=by, note=note, if_revision=if_revision
        )

    async def deny(
        self,
        action_id: str,
        *,
        by: str | None = None,
        note: str | None = None,
        if_revision: int | None = None,
    ) -> Action:
        return await self._decide("deny", action_id, by=by, note=note, if_revision=if_revision)

    async def cancel(
        self,
        action_id: str,
        *,
        by: str | None = None,
        note: str | None = None,
        if_revision: int | None = None,
    ) -> Action:
        return await self._decide("cancel", action_id, by=by, note=note, if_revision=if_revision)

    async def retry(
        self,
        action_id: str,
        *,
        by: str | None = None,
        note: str | None = None,
        if_revision: int | None = None,
        new_key: bool = False,
    ) -> Action:
        """Queues a failed action again, with a new hold on its budgets and new attempts.

        `new_key` gives it another idempotency key, for a receiver that replays a key's first
        error. That receiver can then no longer tell that it is a repeat.
        """
        return await self._decide(
            "retry", action_id, by=by, note=note, if_revision=if_revision, new_key=new_key
        )

    async def resolve(
        self,
        action_id: str,
        outcome: Literal["succeeded", "failed"],
        *,
        note: str,
        receipt: str | None = None,
        by: str | None = None,
        if_revision: int | None = None,
    ) -> Action:
        """Settles an unknown or pending action on a person's word."""
        return await self._decide(
            "resolve",
            action_id,
            outcome=outcome,
            note=note,
            receipt=receipt,
            by=by,
            if_revision=if_revision,
        )

    async def receive(
        self, source: str, *, url: str = "", headers: Mapping[str, Any], body: bytes
    ) -> Webhook:
        """Verifies and stores a webhook that your own web app took. Raises BadSignature.

        It goes to the source's tenant or, if that is "*", to this client's.
        """
        source = as_id(source, "source")
        tenant = intake.tenant_for(intake.source_named(self._config, source), self.tenant)
        ledger, delivery = (await self._open()).ledger, Delivery.of(url, headers, body)
        accepted = await intake.accept(ledger, source, tenant, delivery)
        return Webhook(**await accepted.store())
