"""Reads the bodies and queries of requests, describes them for OpenAPI, and writes answers.

FastAPI's own parsing is not used. It reads a whole body, of any size, before it checks the key.
It also refuses `curl -d`, and silently takes the last of two equal JSON keys or query parameters.
"""

from functools import cache
from io import BytesIO
from typing import Any, Final, TypeVar, get_args, get_origin

from pydantic import ConfigDict
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope

from ...ledger.errors import InputError
from ...ledger.formats import strict_json, values
from ...ledger.formats.shapes import Shape, shaped
from ...projections.queries.records import Record
from .problems import BODY_ENDED, BodyTooLarge

# Args may take 1 MiB, and three times that where a client escapes all that is not ASCII.
MAX_JSON_BYTES: Final = 4 * values.MAX_BYTES
# Under this key of a request's scope, a server may put a function for `note_verified` to call.
ON_VERIFIED: Final = "counterfoil.on_verified"


class Parameters(Shape):
    """A query string, where every value is text."""

    model_config = ConfigDict(strict=False)


P = TypeVar("P", bound=Parameters)


def note_verified(scope: Scope) -> None:
    """Tells the server that the key is valid, so its limit on unverified bytes stops applying."""
    if on_verified := scope.get(ON_VERIFIED):
        on_verified()


async def read_body(
    scope: Scope, receive: Receive, declared: str | None, limit: int, named: str = ""
) -> bytes:
    """Enforces `limit` whatever length was `declared`. `named` words the limit for the error."""
    if declared and declared.isdecimal() and (len(declared) > 20 or int(declared) > limit):
        raise _too_large(limit, named)
    body = BytesIO()  # A list of pieces would take many times the size of a body sent bytewise.
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise InputError("The connection closed before the whole body had arrived.")
        piece, ended = message.get("body", b""), not message.get("more_body")
        if ended and not body.tell() and len(piece) <= limit:
            return piece  # type: ignore[no-any-return]
        body.write(piece)
        del message, piece  # A stalled upload should not keep its last piece twice.
        if body.tell() > limit:
            scope[BODY_ENDED] = ended
            raise _too_large(limit, named)
        if ended:
            return body.getvalue()


def _too_large(limit: int, named: str) -> BodyTooLarge:
    size = named or (f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB")
    return BodyTooLarge(f"The body is larger than the limit of {size}. Nothing was stored.")


async def read_json(request: Request) -> Any:
    """An empty body is an empty object. The Content-Type is ignored, so that `curl -d` works."""
    declared = request.headers.get("content-length")
    body = await read_body(request.scope, request.receive, declared, MAX_JSON_BYTES)
    try:
        text = body.decode("utf-8-sig")
        return strict_json.parse(text) if text.strip() else {}
    except UnicodeDecodeError:
        raise InputError("The body is not valid UTF-8. Send uncompressed JSON.") from None
    except strict_json.ParseError as error:
        raise InputError(f"The body, {error}") from None


def read_query(request: Request, model: type[P]) -> P:
    given: dict[str, Any] = {}
    for name, value in request.query_params.multi_items():
        field = model.model_fields.get(name)
        if field and any(get_origin(kind) is list for kind in get_args(field.annotation)):
            given.setdefault(name, []).append(value)
        elif name in given:
            raise InputError(f"{name[:60]!r} appears twice in the query. Give it once.")
        else:
            given[name] = value
    return shaped(model, given, "the query")


def answer(record: Record, status: int = 200) -> Response:
    return Response(record.model_dump_json(), status, media_type="application/json")


def takes(
    *,
    body: type[Shape] | dict[str, Any] | None = None,
    query: type[Parameters] | None = None,
    header: tuple[str, str] | None = None,
) -> dict[str, Any]:
    """Describes in OpenAPI what a route reads. `header` is a name and its description."""
    parameters = [
        {"name": name, "in": "query", "schema": _never_null(schema)}
        for name, schema in (_properties(query) if query else {}).items()
    ]
    if header:
        name, meaning = header
        schema = {"type": "string", "description": meaning}
        parameters.append({"name": name, "in": "header", "schema": schema})
    extra: dict[str, Any] = {"parameters": parameters} if parameters else {}
    if body is not None:
        schema = body if isinstance(body, dict) else body.model_json_schema()
        content = {"application/json": {"schema": schema}}
        extra["requestBody"] = {"required": "required" in schema, "content": content}
    return extra


@cache
def _properties(query: type[Parameters]) -> Any:
    return query.model_json_schema()["properties"]


def _never_null(schema: dict[str, Any]) -> dict[str, Any]:
    """A query string cannot hold a null, although the field of an optional parameter can."""
    rest = {key: value for key, value in schema.items() if key != "anyOf" and value is not None}
    return rest | schema.get("anyOf", [{}])[0]  # type: ignore[no-any-return]
