"""One JSON exchange with a model server, and the name of each way in which it can fail."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final, NamedTuple, Self

import httpx

from ...ledger.config.models import is_loopback
from ...ledger.errors import InputError
from ...ledger.events.evidence import NOT_STARTED, Evidence
from ...ledger.formats import paths, strict_json, values
from ...ledger.formats.units import local_clock
from ..executors.base import Task
from ..executors.http.client import HttpClient, Reply
from ..executors.http.replies import retry_after_us
from .usage import UNCOUNTED, Usage, usage_in

_BY_STATUS: Final = {
    401: "cloud_authentication_required",
    402: "credit_exhausted",
    404: "model_not_found",
    413: "context_overflow",
    429: "rate_limit",
}
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded"
    r"|billing_hard_limit_reached"
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
    r"|exceeds? the (available )?context",
    re.IGNORECASE,
)
_MIN_KEY_CHARS = 8  # Local servers take any word as a key, and replies are full of words.
_GATEWAY_TIMEOUTS: Final = (504, 524)  # The gateway gave up, and the model may have gone on.
_MARGIN_SECONDS = 0.05


class Fault(Exception):
    """A call gave no answer. `says` is what that proves, in the words of `Evidence`."""

    def __init__(self, evidence: Evidence, *, status: int = 0, usage: Usage | None = None) -> None:
        super().__init__(evidence.detail)
        self.evidence = evidence
        self.status = status  # Of an HTTP error.
        self.usage = usage  # What may be billed all the same. None if no model did any work.


def malformed(detail: str, usage: Usage | None = None) -> Fault:
    evidence = Evidence("unclear", "malformed_response", values.storable(detail), final=True)
    return Fault(evidence, usage=usage or UNCOUNTED)


class Deadline(NamedTuple):
    at: float  # On `local_clock`.
    too_late: Callable[[], bool] = lambda: False  # Asked just before a request leaves.

    @classmethod
    def of(cls, task: Task, seconds: float = float("inf")) -> Self:
        """A little before the attempt's own, so that the call can still say what it cost."""
        return cls(min(local_clock() + seconds, task.deadline - _MARGIN_SECONDS), task.too_late)


def without_key(text: str, key: str) -> str:
    """Text without the key, even where JSON or a URL has escaped some of its characters."""
    if not key:
        return text
    forms = (rf"(?:\\*{re.escape(c)}|(?:\\+u00|%)(?i:{ord(c):02x}))" for c in key)
    return re.sub(r"(?<!\\)" + "".join(forms), "[key]", text)


class Wire:
    """Never retries, follows no redirect, and reads no more than 1 MiB."""

    def __init__(self) -> None:
        # A proxy from the environment would carry a local model's prompt off the machine.
        self._clients = {True: HttpClient(proxies=False), False: HttpClient()}

    async def send(
        self, url: str, key: str, body: object, deadline: Deadline, *, local: bool
    ) -> Reply:
        """A POST, or a GET if there is no body. Raises Fault if no reply comes."""
        headers = {"user-agent": "counterfoil", "accept": "application/json"}
        if key:
            headers["authorization"] = f"Bearer {key}"
        if body is None:
            request = httpx.Request("GET", url, headers=headers)
        else:
            headers["content-type"] = "application/json"
            request = httpx.Request("POST", url, headers=headers, content=values.encode(body))
        client = self._clients[local or is_loopback(request.url.host)]
        async with asyncio.timeout(max(0, deadline.at - local_clock())):
            reply = await client.send(request, deadline.too_late)
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError  # The client took it for a timeout.
        if isinstance(reply, Evidence):
            raise _no_reply(reply._replace(detail=without_key(reply.detail or "", key)))
        if reply.text and (len(key) >= _MIN_KEY_CHARS or reply.status >= 300):
            return reply._replace(text=without_key(reply.text, key))
        return reply

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()


def _no_reply(evidence: Evidence) -> Fault:
    if evidence.reason == "timeout":
        late = evidence._replace(detail="No reply came within the timeout.")
        return Fault(late, usage=UNCOUNTED)
    if evidence.reason == NOT_STARTED:
        return Fault(evidence)
    usage = UNCOUNTED if evidence.says == "unclear" else None
    return Fault(evidence._replace(reason="connection_failure"), usage=usage)


def json_object(text: str | None) -> dict[str, Any] | None:
    with suppress(InputError):
        if text and isinstance(found := strict_json.parse(text), dict):
            checked: dict[str, Any] = values.checked(found, "The reply")
            return checked
    return None


def body_of(reply: Reply) -> dict[str, Any]:
    """The JSON object of a good reply. Raises Fault for any other, an error under 200 included."""
    body = json_object(reply.text)
    if not 200 <= reply.status < 300:
        error = (body or {}).get("error") or reply.text or ""
        raise error_fault(reply, error, usage_in(body or {}))
    if reply.text is None:
        raise malformed("The reply is larger than the limit of 1 MiB.")
    if body is None:
        raise malformed(f"The reply is not a JSON object: {values.storable(reply.text, 120)!r}.")
    if error := body.get("error") or body.get("errors"):
        raise error_fault(reply, error, usage_in(body))
    return body


def error_fault(reply: Reply, error: object, usage: Usage | None) -> Fault:
    code, message = paths.look_up("code", error), paths.look_up("message", error)
    text = paths.as_text(error)
    status, hidden = reply.status, reply.status < 300
    if hidden and type(code) is int and 400 <= code < 600:
        status = code
    if _NO_CREDIT.search(text):
        reason = "credit_exhausted"
    elif _TOO_LONG.search(text):
        reason = "context_overflow"
    elif code in ("rate_limit_exceeded", "slow_down"):
        reason = "rate_limit"
    else:
        reason = _BY_STATUS.get(status, "model_error" if hidden else "http_error")
    said = values.storable((message if isinstance(message, str) else text).strip(), 300)
    detail = f"HTTP {reply.status}{' with an error inside' * hidden}{': ' * bool(said)}{said}"
    evidence = Evidence("failed", reason, detail + "." * (not detail.endswith((".", "!", "?"))))
    if reason == "rate_limit" or status == 408:
        evidence = evidence._replace(says="retry")
    elif reason in ("http_error", "model_error") and not 300 <= status < 500:
        evidence = evidence._replace(says="unclear")
        if hidden or status in _GATEWAY_TIMEOUTS:
            usage = usage or UNCOUNTED
    return Fault(evidence._replace(after_us=_wait_us(reply)), status=status, usage=usage)


def _wait_us(reply: Reply) -> int | None:
    with suppress(KeyError, ValueError):
        return retry_after_us(str(float(reply.headers["retry-after-ms"]) / 1_000), time.time())
    return retry_after_us(reply.headers.get("retry-after"), time.time())
