"""The config as the log knows it: the one that was last put to use."""

from typing import Final, NamedTuple

from ...ledger.events.bodies import body_key
from ...ledger.events.catalogue import Type
from ...ledger.events.envelope import Fact

CONFIG_SUBJECT: Final = "config:current"


class ConfigState(NamedTuple):
    digest: str
    document: str  # The key of its body.
    loaded_us: int


def evolve(_config: ConfigState | None, fact: Fact) -> ConfigState:
    data = Type.CONFIG_LOADED.require(fact)
    return ConfigState(data["digest"], body_key(fact.body_digest), data["time"])
