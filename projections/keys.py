"""API keys."""

from typing import NamedTuple

from ..ledger.events import Fact


class KeyState(NamedTuple):
    name: str


def evolve(key: KeyState | None, fact: Fact) -> KeyState:
    return KeyState(fact.data["name"])


def index(key_id: str, key: KeyState) -> list[str]:
    return []
