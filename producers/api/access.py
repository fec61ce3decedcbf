"""Who is calling, and what each role may do."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Final

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ...ledger.errors import StoreUnavailable
from ...projections.api_keys import ROLES, Role, subject
from ...projections.ledger import Ledger
from ...projections.queries.records import Action
from ..api_keys import ApiKey, BadKey, authenticate
from .messages import note_verified, read_json
from .payload_privacy import without_payloads
from .problems import Forbidden

READ_PAYLOAD_ARGS: Final = "read args that are a webhook's whole payload"
MAY: Final[dict[str, tuple[Role, ...]]] = {
    "read": ROLES,
    "act": ("agent", "admin"),
    "decide": ("approver", "admin"),
    READ_PAYLOAD_ARGS: ("approver", "auditor", "admin"),
    "read bodies or the config": ("auditor", "admin"),
    "replay the log, as this `at` would": ("auditor", "admin"),
}

_BEARER = HTTPBearer(auto_error=False, description="A key from `counterfoil keys create`.")


class Caller:
    """One request with a good key. The tenant and the actor come from the key alone."""

    def __init__(self, request: Request, secret: str, key: ApiKey) -> None:
        note_verified(request.scope)
        self.request = request
        self.actor = key.actor
        self._ledger: Ledger = request.app.state.ledger
        self.tenant = self._ledger.tenant(key.tenant)
        self._role = key.role
        self._secret = secret
        self._subject = subject(key.id)

    def may(self, deed: str) -> bool:
        return self._role in MAY[deed]

    def require(self, deed: str) -> None:
        if not self.may(deed):
            raise Forbidden(
                f"A key with the role {self._role} may not {deed}. "
                f"That takes the role {' or '.join(MAY[deed])}."
            )

    async def readable(self, actions: Sequence[Action]) -> list[Action]:
        """The actions, less what this role may not read. All that are sent to it pass here."""
        if self.may(READ_PAYLOAD_ARGS):
            return list(actions)
        return await without_payloads(self.tenant, actions)

    async def confirm(self) -> None:
        """After any wait: the key may have been revoked meanwhile."""
        await authenticate(self._ledger, self._secret)

    async def body(self) -> Any:
        value = await read_json(self.request)
        await self.confirm()  # A body can be held back for as long as its sender likes.
        return value

    async def revoked(self) -> None:
        """Raises BadKey as soon as the key is revoked."""
        async with self.tenant.tail.watch([self._subject]) as watch:
            while True:
                with suppress(StoreUnavailable):  # The watch wakes again once the store is back.
                    await self.confirm()
                await watch.changes()


def _who_may(deed: str) -> Any:
    async def caller(
        request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
    ) -> Caller:
        if given is None:
            raise BadKey("There is no key. Send the header `Authorization: Bearer KEY`.")
        secret = given.credentials.strip()
        found = Caller(request, secret, await authenticate(request.app.state.ledger, secret))
        found.require(deed)
        return found

    return Depends(caller)


Reader = Annotated[Caller, _who_may("read")]
Agent = Annotated[Caller, _who_may("act")]
Approver = Annotated[Caller, _who_may("decide")]
