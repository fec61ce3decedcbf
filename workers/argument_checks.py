"""Checks the arguments that say where a Toolbox, Sandbox or Worker finds its config and store."""

import os

from ..ledger.config.schema import Config
from ..ledger.errors import InputError


def require_config(config: object, name: str = "config", other: str = "") -> None:
    """`other` names what else the argument may be, as in "a Toolbox or "."""
    if not isinstance(config, str | os.PathLike | Config | None):
        raise InputError(
            f"`{name}` must be {other}the path of a config file, not a {type(config).__name__}."
        )


def require_text(**given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, str | None):
            raise InputError(f"`{name}` must be text, not a {type(value).__name__}.")
