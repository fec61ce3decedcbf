"""The config that a Toolbox runs on: the file, the sections given in Python, and the tools."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...ledger.config.executors import EXECUTORS
from ...ledger.config.fields import one_or_many
from ...ledger.config.file import config_from
from ...ledger.config.handlers import Builds, Handler
from ...ledger.config.tools import with_tools
from ...ledger.errors import ConfigError, suggest
from .tool import Tool

logger = logging.getLogger("counterfoil")


class Plan:
    """A config, with the functions that its `tool:` references stand for."""

    def __init__(
        self, document: dict[str, Any], folder: Path, handlers: Mapping[str, Handler]
    ) -> None:
        self.document = document
        self.handlers = handlers
        self.config = config_from(document, folder)
        self.builds = Builds(folder, handlers)

    def look_up_handlers(self) -> None:
        """This runs on the caller's thread, which may hold a handler module's import lock."""
        for capability in self.config.capabilities:
            self.builds.of(capability)


def joined(from_file: Mapping[str, Any], from_code: Mapping[str, Any]) -> dict[str, Any]:
    """Merges two configs. Lists add up, and otherwise the file wins, as it is the operator's."""
    document = dict(from_code)
    for key, value in from_file.items():
        ours = document.get(key)
        if key == "rules" and value and ours:
            value, ours = one_or_many(value), one_or_many(ours)
        if isinstance(value, list) and isinstance(ours, list):
            replaced = {item["id"] for item in value if isinstance(item, dict) and "id" in item}
            kept = [i for i in ours if not (isinstance(i, dict) and i.get("id") in replaced)]
            document[key] = value + kept
        elif isinstance(value, dict) and isinstance(ours, dict):
            document[key] = joined(value, ours)
        elif value is not None:
            document[key] = value
    return document


def with_own_tools(document: Mapping[str, Any], tools: Sequence[Tool]) -> dict[str, Any]:
    """Raises ConfigError if an entry with a tool's id has an executor, which would hide it."""
    entries = {str(entry["id"]): entry for entry in document.get("capabilities") or ()}
    for tool in tools:
        if taken := [key for key in EXECUTORS if entries.get(tool.id, {}).get(key)]:
            raise ConfigError(
                f"The config declares {tool.id!r} too, with its own `{taken[0]}`. "
                "Remove that key to let the tool perform it, or give the tool another id."
            )
    return with_tools(document, [tool.entry for tool in tools])


def without_early_notify(document: dict[str, Any]) -> dict[str, Any]:
    """Leaves out each `notify` entry that names no capability, with a warning.

    It may be a slip, but it cannot be an error, since the tool may be declared later.
    """
    if not isinstance(entries := document.get("notify"), list):
        return document
    declared = [str(entry["id"]) for entry in document["capabilities"]]
    kept = []
    for entry in entries:
        name = entry.get("capability") if isinstance(entry, dict) else None
        if isinstance(name, str) and name not in declared:
            advice = suggest(name, declared)
            logger.warning("No one is notified through %r until it is a tool. %s", name, advice)
        else:
            kept.append(entry)
    return document | {"notify": kept}
