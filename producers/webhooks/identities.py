"""Names for events, calls and attempts: what makes two deliveries one, and what may be logged."""

import hashlib
import json
import re

import orjson

from ...ledger.formats import values
from . import large_json
from .deliveries import Answer, CallFacts, Notice

_ENCODER = json.JSONEncoder(separators=(",", ":"), sort_keys=True)
_PERSONAL = re.compile(r"^(?:\+|tel:|sips?:)|^\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}$|@")


def notice(
    event: str,
    key: tuple[str, ...],
    payload: object,
    *,
    known: bool,
    call: CallFacts | None = None,
    answer: Answer | None = None,
) -> Notice:
    """Only the first delivery of an identity is kept, so the call's facts are part of it."""
    identity = _ENCODER.encode((key, call))
    name = values.storable(event, values.MAX_ID_CHARS)
    return Notice(name, identity, payload, known, call, answer)


def content(value: object) -> tuple[str, ...]:
    """The key of an event with no id. It ignores layout, which a backfilled record has lost."""
    try:
        data = large_json.dumps(value, orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:  # An integer past 64 bits, or deep nesting.
        data = _flattened(value)
    return ("", hashlib.sha256(data).hexdigest())


def _flattened(value: object) -> bytes:
    """Walks without recursion: whatever depth could be parsed has to get a key."""
    parts: list[object] = []
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            names = sorted(item)
            parts.append(names)
            waiting.extend(item[name] for name in names)
        elif isinstance(item, list):
            parts.append([len(item)])
            waiting.extend(item)
        else:
            parts.append(item)
    return _ENCODER.encode(parts).encode()


def loggable(given: str) -> str:
    """A provider's id as it is, unless it is too long or looks like someone's address."""
    if len(given) <= values.MAX_ID_CHARS and given.isprintable() and not _PERSONAL.search(given):
        return given
    return f"sha256-{content(given)[1][:32]}"


def attempt_id(call_id: str, began: str, destination: object) -> str:
    """An id for a transfer that is known only by when it began and where it went."""
    if not destination:
        return loggable(began)
    # Phone numbers are few enough to try them all against a full hash. Sixteen bits tell a
    # call's destinations apart, and fit many thousands of numbers.
    tag = f"to-{content([call_id, destination])[1][:4]}"
    return loggable(f"{began}-{tag}") if began else tag
