"""Reads a posted form, unless it came from another site."""

import hmac
from typing import Final
from urllib.parse import parse_qsl

from starlette.requests import Request

from ...ledger.errors import InputError
from ...producers.api.messages import read_body
from ...producers.api.problems import Forbidden
from .sessions import form_token

_MAX_BYTES: Final = 2**20
_MAX_FIELDS: Final = 20


async def read_form(request: Request, token: str, max_bytes: int = _MAX_BYTES) -> dict[str, str]:
    """`token` is the value of the cookie from which the form's `csrf` field was derived."""
    declared = request.headers.get("content-length")
    body = await read_body(request.scope, request.receive, declared, max_bytes)
    try:
        form = dict(parse_qsl(body.decode(), errors="strict", max_num_fields=_MAX_FIELDS))
    except ValueError:
        raise InputError("The form cannot be read. Reload the page, and send it again.") from None
    # A site on another port of this host can plant cookies, but cannot forge this header.
    from_here = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    matches = hmac.compare_digest(form.get("csrf", "").encode(), form_token(token).encode())
    if not (token and from_here and matches):
        raise Forbidden(
            "This form is out of date, or came from another site. Nothing was changed. "
            "Allow cookies for the console, reload the page, and send it again."
        )
    return form
