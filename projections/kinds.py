"""The registry of the kinds of state. Live commits and rebuilds both go through it.

A subject such as `action:refund-7` begins with the name of its kind. To add a kind, write its
state and its `evolve` in a new file, and give it a line in `_KINDS`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from ..ledger.events.catalogue import Type
from ..ledger.events.envelope import Fact
from . import api_keys
from .actions import cache, indexes
from .actions import state as actions
from .config import state as configs
from .limits import circuits
from .runs import state as runs
from .webhooks import calls
from .webhooks import state as webhooks


class Kind(NamedTuple):
    state: Callable[..., Any]  # A NamedTuple of JSON values.
    evolve: Callable[[Any, Fact], Any]
    # From a subject's id and its state, this gives the index members that list it.
    members: Callable[[str, Any], list[str]] = lambda _id, _state: []
    # This raises an error if a new event may not follow the state.
    require_legal: Callable[[Any, Fact], None] = lambda _state, _fact: None


_KINDS = {
    "action": Kind(actions.ActionState, actions.evolve, indexes.members, actions.require_legal),
    "circuit": Kind(circuits.CircuitState, circuits.evolve),
    "call": Kind(calls.CallState, calls.evolve, calls.members),
    "webhook": Kind(webhooks.WebhookState, webhooks.evolve, webhooks.members),
    "run": Kind(runs.RunState, runs.evolve, runs.members),
    "usage": Kind(runs.UsageState, runs.evolve_usage, runs.usage_members),
    "capsule": Kind(runs.CapsuleState, runs.evolve_capsule),
    "cache": Kind(cache.CacheState, cache.evolve),
    "config": Kind(configs.ConfigState, configs.evolve),
    "key": Kind(api_keys.KeyState, api_keys.evolve, api_keys.members),
}


def evolve(state: Any, fact: Fact) -> Any:
    if fact.type == Type.ERASED:
        return state
    return _KINDS[fact.subject.partition(":")[0]].evolve(state, fact)


def evolve_if_legal(state: Any, fact: Fact) -> Any:
    """This is for an event that is about to be committed. One that is in the log must be taken."""
    _KINDS[fact.subject.partition(":")[0]].require_legal(state, fact)
    return evolve(state, fact)


def format_of(state: tuple[Any, ...]) -> int:
    """Gives the lowest format of projections that holds this state. Format 2 adds new keys."""
    return 2 if type(state) is actions.ActionState and state.key_number else 1


def encode(state: tuple[Any, ...]) -> str:
    if type(state) is actions.ActionState and not state.key_number:
        state = state[: actions.FIELDS_IN_FORMAT_1]
    return orjson.dumps(tuple(state)).decode()


def decode(subject: str, payload: bytes) -> Any:
    return _KINDS[subject.partition(":")[0]].state(*orjson.loads(payload))


def reindex(subject: str, before: Any, after: Any, removed: list[str], added: list[str]) -> None:
    """Appends the index members that a change of state removes and adds."""
    kind, _, id_ = subject.partition(":")
    members = _KINDS[kind].members
    new = members(id_, after)
    for member in () if before is None else members(id_, before):
        if member in new:
            new.remove(member)
        else:
            removed.append(member)
    added += new
