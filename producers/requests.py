"""An action as it is submitted."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from uuid import UUID

from ..ledger.errors import InputError, suggest
from .refusals import Refusal

_SHAPE = '{"action_id": "...", "capability": "...", "args": {...}}'
_KEYS = ("action_id", "capability", "args", "run", "about", "dependencies")


class Request(NamedTuple):
    """Well-formed, but not yet judged: what is wrong with its values becomes a logged refusal."""

    capability: str
    args: Any
    action_id: str | None = None
    run: str | None = None
    about: tuple[str, ...] = ()
    dependencies: Any = None  # What a cached result depends on, besides the args.
    # Only a task packet or a trigger brings these.
    run_limits: Mapping[str, int] = {}
    refusal: Refusal | None = None


def parse_request(record: object, where: str = "") -> Request:
    try:
        return _parse(record)
    except InputError as error:
        raise InputError(f"{where}: {error}" if where else str(error)) from None


def _parse(record: object) -> Request:
    if not isinstance(record, dict | Mapping):
        raise InputError(f"an action is an object like {_SHAPE}, not {_kind(record)}.")
    for key in record:
        if key not in _KEYS:
            raise InputError(f"unknown key {str(key)[:60]!r}. {suggest(str(key), _KEYS)}")
    if (capability := text_field(record, "capability")) is None:
        raise InputError(f"`capability` is missing. An action looks like {_SHAPE}.")
    args, about = record.get("args"), record.get("about") or ()
    people = about if isinstance(about, list | tuple) else [about]
    return Request(
        capability,
        {} if args is None else args,
        text_field(record, "action_id"),
        text_field(record, "run"),
        tuple(as_id(person, "about") for person in people),
        record.get("dependencies"),
    )


def text_field(record: Mapping[str, Any], key: str) -> str | None:
    value = record.get(key)
    return None if value is None else as_id(value, key)


def as_id(value: object, key: str) -> str:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, UUID) or (type(value) is int and abs(value) < 10**255):
        return str(value)
    raise InputError(f"`{key}` must be text, not {_kind(value)}. Put quotes around it.")


def _kind(value: object) -> str:
    kinds = {str: "text", list: "a list", dict: "an object", bool: "a flag", type(None): "null"}
    number = "a number" if isinstance(value, int | float) else f"a {type(value).__name__}"
    return kinds.get(type(value), number)
