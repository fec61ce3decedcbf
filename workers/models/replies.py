"""Reads a model server's reply, and names each way in which a call can fail."""

import re
import time
from contextlib import suppress
from typing import Any, Final

from ...ledger.errors import InputError
from ...ledger.events.evidence import Evidence
from ...ledger.formats import paths, strict_json, values
from ..executors.http.client import Reply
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
_GATEWAY_TIMEOUTS: Final = (504, 524)  # The gateway gave up, and the model may have gone on.


class Fault(Exception):
    """A call gave no answer, and `evidence` says what that proves.

    `status` is that of an HTTP error, or 0. `usage` is what may be billed all the same, and is None
    only if no model did any work.
    """

    def __init__(self, evidence: Evidence, *, status: int = 0, usage: Usage | None = None) -> None:
        super().__init__(evidence.detail)
        self.evidence = evidence
        self.status = status
        self.usage = usage


def malformed(detail: str, usage: Usage | None = None) -> Fault:
    evidence = Evidence("unclear", "malformed_response", values.storable(detail), final=True)
    return Fault(evidence, usage=usage or UNCOUNTED)


def failed(reason: str, detail: str, usage: Usage | None = None) -> Fault:
    return Fault(Evidence("failed", reason, detail), usage=usage)


def name_in(body: dict[str, Any], key: str) -> str:
    """Reads an id or a name, cut to the length that a receipt can hold. It is "" if not text."""
    return found[:255] if isinstance(found := body.get(key), str) else ""


def json_object(text: str | None) -> dict[str, Any] | None:
    with suppress(InputError):
        if text and isinstance(found := strict_json.parse(text), dict):
            checked: dict[str, Any] = values.checked(found, "The reply")
            return checked
    return None


def body_of(reply: Reply) -> dict[str, Any]:
    """Returns a good reply's JSON. Raises Fault for any other, even an error under a 200."""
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
    """Names the error that a reply reports, by its words, its own code or the HTTP status."""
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
