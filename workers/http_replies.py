"""What a receiver's reply proves. `docs/capabilities.md` publishes this as a table."""

import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from ..ledger import paths, strict_json, values
from ..ledger.capability import Http
from ..ledger.errors import InputError
from ..ledger.evidence import Evidence
from ..ledger.units import SECOND, parse_time
from .calling import invalid_output, receipt_text

_MAX_RETRY_AFTER_US = 3_600 * SECOND
_TRY_LATER = {408, 425, 429}
_CONFLICT = 409  # The first request with this key may be running, or may have been done.


def judge_reply(spec: Http, status: int, headers: Mapping[str, str], text: str | None) -> Evidence:
    """`text` is None when the reply was larger than an output may be."""
    if 200 <= status < 300:
        return _accepted(spec, status, text)
    detail = f"HTTP {status}" + (f": {values.storable(text.strip(), 500)}" if text else "")
    after_us = retry_after_us(headers.get("retry-after"), time.time())
    should_retry = headers.get("stripe-should-retry")
    if not 400 <= status < 500 or status == _CONFLICT:
        if 300 <= status < 400:
            detail += " (redirects are not followed)"
        return Evidence("unclear", "http_error", detail, after_us=after_us)
    if should_retry == "true" or (status in _TRY_LATER and should_retry != "false"):
        return Evidence("retry", "http_error", detail, after_us=after_us)
    return Evidence("failed", "http_error", detail)


def _accepted(spec: Http, status: int, text: str | None) -> Evidence:
    if text is None:
        return invalid_output("output_invalid", f"The HTTP {status} reply is larger than 1 MiB.")
    parsed, fault = _parsed(text)
    try:
        output = values.checked(parsed, "The reply")
        receipt_id = _receipt_id(spec, output)
    except InputError as error:
        return invalid_output("output_invalid", f"HTTP {status}. {error}")
    if spec.receipt and not receipt_id:
        detail = f"The HTTP {status} reply has no {spec.receipt}.{fault}"
        return invalid_output("receipt_missing", detail)
    pending = spec.pending.test(output) if spec.pending else False
    if spec.pending and pending is None:
        detail = f"The HTTP {status} reply does not tell whether {spec.pending.source}.{fault}"
        return invalid_output("output_invalid", detail, receipt_id)
    return Evidence("accepted" if pending else "happened", receipt_id=receipt_id, output=output)


def _parsed(text: str) -> tuple[Any, str]:
    """Its JSON value; or else its text, and a sentence that says why."""
    try:
        return strict_json.parse(text) if text.strip() else None, ""
    except strict_json.ParseError as error:
        return text, f" It was read as text: {error.cause.partition('. ')[0].rstrip('.')}."


def _receipt_id(spec: Http, output: object) -> str:
    found = paths.look_up(spec.receipt, output) if spec.receipt else None
    return receipt_text(str(found).strip()) if type(found) in (str, int) else ""


def retry_after_us(header: str | None, now: float) -> int | None:
    """Seconds or an HTTP date, kept between zero and an hour. Anything else is ignored."""
    if not header:
        return None
    try:
        wait_us = int(float(header) * SECOND)
    except (ValueError, OverflowError):
        try:
            wait_us = max(0, parse_time(parsedate_to_datetime(header)) - int(now * SECOND))
        except (ValueError, OverflowError):
            return None
    return min(wait_us, _MAX_RETRY_AFTER_US) if wait_us >= 0 else None
