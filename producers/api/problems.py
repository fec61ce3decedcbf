"""Turns every error into an HTTP status and a body of RFC 9457 problem details."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Final

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ...ledger.errors import (
    ConfigError,
    Conflict,
    CounterfoilError,
    InputError,
    NotFound,
    StoreError,
    StoreUnavailable,
)
from ...ledger.formats import values
from ...ledger.history.sql import HistoryUnavailable
from ...ledger.store.log import WentBack
from ...projections.queries.records import Record
from ..actions.decisions import OwnAction
from ..api_keys import BadKey
from ..webhooks import BadSignature

logger = logging.getLogger("counterfoil")

MEDIA_TYPE: Final = "application/problem+json"
# This key of a request's scope is true once the last piece of an oversized body has been read.
BODY_ENDED: Final = "counterfoil.body_ended"
_LINGER_SECONDS = 5
_QUIET_SECONDS = 10


class Problem(Record):
    """RFC 9457 problem details. `code` is for programs, `detail` for people."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str


class Forbidden(CounterfoilError):
    """The key's role does not allow it."""


class BodyTooLarge(CounterfoilError):
    """The request's body is past its limit."""


class HeadersTooLarge(CounterfoilError):
    """The request's URL and headers are past their limit."""


class SlowSender(CounterfoilError):
    """The request did not arrive in time."""


class Busy(CounterfoilError):
    """The server has no room for the request now. Sending it again is safe."""


class WorkerDown(CounterfoilError):
    """A worker of this process cannot take work. Only the health check reports it."""


class WrongMethod(CounterfoilError):
    def __init__(self, method: str, allowed: str) -> None:
        super().__init__(f"This route does not take {method[:20]}. Use {allowed}.")
        self.allowed = allowed


# The first row that fits gives the status and the code. A row's sentence replaces the error's own
# message, which may name the store's address or a file, and so goes only to the server's log.
_ANSWERS: Final[list[tuple[type[Exception], int, str, str]]] = [
    (BadKey, 401, "bad_key", ""),
    (BadSignature, 401, "bad_signature", ""),
    (Forbidden, 403, "wrong_role", ""),
    (OwnAction, 403, "own_action", ""),
    (NotFound, 404, "not_found", ""),
    (WrongMethod, 405, "wrong_method", ""),
    (SlowSender, 408, "too_slow", ""),
    (Conflict, 409, "conflict", ""),
    (BodyTooLarge, 413, "too_large", ""),
    (HeadersTooLarge, 431, "headers_too_large", ""),
    (Busy, 503, "busy", ""),
    (WorkerDown, 503, "worker_down", ""),
    (ConfigError, 503, "config_unusable", "The server's config cannot be used. See its log."),
    (InputError, 400, "bad_request", ""),
    (WentBack, 503, "store_unusable", ""),
    (
        HistoryUnavailable,
        503,
        "store_unavailable",
        "The history database is unavailable, so nothing was acknowledged. Try again with the same "
        "ids. The cause is in the server's log.",
    ),
    (
        StoreUnavailable,
        503,
        "store_unavailable",
        "The store is unavailable, so nothing was acknowledged. Try again with the same ids.",
    ),
    (StoreError, 503, "store_unusable", "The store cannot be used. See the server's log."),
    (Exception, 500, "internal", "The server failed unexpectedly. See its log."),
]

_last_logged: dict[str, float] = {}


def problem_for(error: Exception) -> Problem:
    _, status, code, public = next(row for row in _ANSWERS if isinstance(error, row[0]))
    # An outage fails every request in the same way, so it is logged only now and then.
    is_outage = status == 503 and not isinstance(error, WorkerDown)
    if is_outage and time.monotonic() >= _last_logged.get(code, 0):
        _last_logged[code] = time.monotonic() + _QUIET_SECONDS
        logger.error("%s", error)
    detail = public or values.storable(str(error))
    return Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)


class ProblemResponse(Response):
    media_type = MEDIA_TYPE

    def __init__(self, error: Exception) -> None:
        problem = problem_for(error)
        super().__init__(problem.model_dump_json(), problem.status, _headers(error, problem.status))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.status_code != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            await super().__call__(scope, receive, send)
            return
        await send({"type": "http.response.start", "status": 413, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        # Most clients read no answer until they have sent everything, and would see only a reset.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while not scope.get(BODY_ENDED) and (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


def _headers(error: Exception, status: int) -> Mapping[str, str]:
    match error:
        case BadKey():
            return {"WWW-Authenticate": "Bearer"}
        case WrongMethod():
            return {"Allow": error.allowed}
        case BodyTooLarge():
            return {"Connection": "close"}
    return {"Retry-After": "1"} if status == 503 else {}


_MEANINGS: Final = {
    400: "The request cannot be understood. Nothing was stored.",
    401: "The key, or a webhook's signature, is missing or wrong.",
    403: "This key may not do that.",
    404: "There is no such record in this tenant.",
    409: "It does not apply to the record as it stands.",
    413: "The body is past its limit.",
    503: "The store is unavailable, or the server is busy. Nothing was acknowledged.",
}


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describes in OpenAPI the errors with which a route can answer."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    meanings: dict[int | str, str] = {status: _MEANINGS[status] for status in sorted(statuses)}
    # With a default, FastAPI leaves out its own 422, which this API never sends.
    meanings["default"] = "Any other error."
    return {status: {"description": text, "content": content} for status, text in meanings.items()}
