"""The cache of `effect: none` results. An entry points at the receipt of an earlier action."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...ledger.config.capabilities import CachePolicy
from ...ledger.events.bodies import Body, body_key
from ...ledger.events.catalogue import CacheStored, Type
from ...ledger.events.envelope import Draft, Fact, id_of
from ...ledger.formats import values
from ..commands import View, Wants
from .state import ActionState


class CacheState(NamedTuple):
    """The state of one entry. A whole capability has one too, in which only `cleared_us` is set."""

    cleared_us: int = 0
    # This is the time of the dispatch, since an attempt may have read its data before an
    # invalidation that came while it ran.
    read_us: int = 0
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


def is_an_entry(id_: str, _state: CacheState) -> bool:
    """The state of a whole capability has no key in its id."""
    return ":" in id_


def evolve(entry: CacheState | None, fact: Fact) -> CacheState:
    if invalidated := Type.CACHE_INVALIDATED.read(fact):
        return CacheState(invalidated["time"])
    data = Type.CACHE_STORED.require(fact)
    cleared_us = entry.cleared_us if entry else 0
    return CacheState(cleared_us, data["read"], data["action_id"], data["receipt"], data["outcome"])


def want(wants: Wants, capability: str, key: str) -> None:
    wants.state(subject(capability))
    wants.state(subject(capability, key))


def look_up(view: View, capability: str, key: str, policy: CachePolicy) -> Hit | None:
    entry: CacheState = view.state(subject(capability, key)) or CacheState()
    whole: CacheState = view.state(subject(capability)) or CacheState()
    if entry.read_us <= max(entry.cleared_us, whole.cleared_us, view.now_us - policy.ttl_us):
        return None
    if not entry.outcome:
        return Hit(entry, None)
    body: Body | None = view.body(entry.outcome)
    return Hit(entry, body.content().get("output")) if body else None  # It may have been erased.


def stored(action: ActionState, success: Draft) -> Draft:
    """Caches the result of an attempt, whose output has passed the capability's checks."""
    data: CacheStored = {
        "read": action.dispatched_us,
        "action_id": id_of(success.subject),
        "receipt": Type.SUCCEEDED.require(success).get("receipt", ""),
        "outcome": body_key(success.fact().body_digest),
    }
    return Type.CACHE_STORED.draft(
        subject(action.capability, action.cache_key), success.actor, data
    )
