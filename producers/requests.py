"""An action as it is submitted."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from uuid import UUID

from ..ledger.errors import InputError, suggest

_SHAPE = '{"action_id": "...", "capability": "...", "args": {...}}'


class Request(NamedTuple):
    """Well-formed, but not yet judged: what is wrong with its values becomes a logged refusal."""

    capability: str
    args: Any
    action_id: str | None = None
    run: str | None = None
    about: tuple[str, ...] = ()


def parse_request(record: object, where: str = "") -> Request:
    try:
        return _parse(record)
    except InputError as error:
        raise InputError(f"{where}: {error}" if where else str(error)) from None


def _parse(record: object) -> Request:
    if not isinstance(record, dict | Mapping):
        raise InputError(f"an action is an object like {_SHAPE}, not {_kind(record)}.")
    for key in record:
        if key not in Request._fields:
            raise InputError(f"unknown key {str(key)[:60]!r}. {suggest(str(key), Request._fields)}")
    if (capability := text_field(record, "capability")) is None:
        raise InputError(f"`capability` is missing. An action looks like {_SHAPE}.")
    args, about = record.get("args"), record.get("about") or ()
    people = about if isinstance(about, list | tuple) else [about]
    return Request(
        capability,
        {} if args is None else args,
        text_field(record, "action_id"),
        text_field(record, "run"),
        tuple(_text(person, "about") for person in people),
    )


def text_field(record: Mapping[str, Any], key: str) -> str | None:
    value = record.get(key)
    return None if value is None else _text(value, key)


def _text(value: object, key: str) -> str:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, UUID) or (type(value) is int and abs(value) < 10**255):
        return str(value)
    raise InputError(f"`{key}` must be text, not {_kind(value)}. Put quotes around it.")


def _kind(value: object) -> str:
    kinds = {str: "text", list: "a list", dict: "an object", bool: "a flag", type(None): "null"}
    number = "a number" if isinstance(value, int | float) else f"a {type(value).__name__}"
    return kinds.get(type(value), number)
