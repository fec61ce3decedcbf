"""The cache of `effect: none` results. An entry points at the receipt of an earlier action."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ...ledger.config.capabilities import CachePolicy
from ...ledger.events.bodies import Body, body_key
from ...ledger.events.envelope import Draft, Fact, Type
from ...ledger.formats import values
from .state import ActionState

if TYPE_CHECKING:
    from ..commands import View, Wants


class CacheState(NamedTuple):
    """Of one entry, or of a whole capability, which has only `cleared_us`."""

    cleared_us: int = 0
    read_us: int = 0  # The dispatch: what is invalidated in mid-attempt may have been read before.
    action_id: str = ""
    receipt_id: str = ""
    outcome: str = ""  # The key of the body with the output.


class Hit(NamedTuple):
    entry: CacheState
    output: Any


def key_of(args: object, dependencies: Mapping[str, Any]) -> str:
    return hashlib.sha256(values.canonical([args, dependencies])).hexdigest()[:32]


def subject(capability: str, key: str = "") -> str:
    return f"cache:{capability}:{key}" if key else f"cache:{capability}"


def evolve(entry: CacheState | None, fact: Fact) -> CacheState:
    data = fact.data
    if fact.type == Type.CACHE_INVALIDATED:
        return CacheState(data["time"])
    cleared_us = entry.cleared_us if entry else 0
    return CacheState(cleared_us, data["read"], data["action_id"], data["receipt"], data["outcome"])


def want(wants: "Wants", capability: str, key: str) -> None:
    wants.state(subject(capability))
    wants.state(subject(capability, key))


def look_up(view: "View", capability: str, key: str, policy: CachePolicy) -> Hit | None:
    entry: CacheState = view.state(subject(capability, key)) or CacheState()
    whole: CacheState = view.state(subject(capability)) or CacheState()
    if entry.read_us <= max(entry.cleared_us, whole.cleared_us, view.now_us - policy.ttl_us):
        return None
    if not entry.outcome:
        return Hit(entry, None)
    body: Body | None = view.body(entry.outcome)
    return Hit(entry, body.content().get("output")) if body else None  # Erased with its action.


def stored(action: ActionState, success: Draft) -> Draft:
    """For an attempt's success, whose output has passed the capability's checks."""
    data = {
        "read": action.dispatched_us,
        "action_id": success.subject.partition(":")[2],
        "receipt": success.data.get("receipt", ""),
        "outcome": body_key(success.body.digest()) if success.body else "",
    }
    return Draft(
        Type.CACHE_STORED, subject(action.capability, action.cache_key), success.actor, data
    )
