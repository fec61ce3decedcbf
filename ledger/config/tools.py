"""How the tools of a Toolbox stand in a config.

A tool is a capability whose handler is `tool:MODULE:NAME`. The config file may have an entry with
the same id. If that entry names no executor, it overrides the tool's options. If it names one, it
is a capability of its own, and the tool does not apply.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # An isolated child imports this module, and starts faster without this.
    from .schema import Config

T = TypeVar("T")

TOOL_PREFIX = "tool:"
# Calling a tool submits an action. This attribute of the tool holds the handler that performs one.
TOOL_HANDLER = "_counterfoil_handler"


def is_tool(reference: object) -> bool:
    """A tool's reference has two colons, so a handler in a module named `tool` is not one."""
    return str(reference).startswith(TOOL_PREFIX) and str(reference).count(":") > 1


def applicable_tools(config: "Config", tools: Mapping[str, T]) -> dict[str, T]:
    """Leaves out each tool whose id the config gives to a capability with its own executor."""
    taken = {capability.id for capability in config.capabilities if capability.kind}
    return {id_: tool for id_, tool in tools.items() if id_ not in taken}


def with_tools(document: Mapping[str, Any], tools: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Adds the tools' entries to a config's document, whose own options win over a tool's."""
    entries = list(document.get("capabilities") or ())
    places = {str(entry["id"]): place for place, entry in enumerate(entries)}
    for tool in tools:
        if (place := places.get(tool["id"])) is None:
            entries.append(tool)
        else:
            entries[place] = tool | entries[place] | {"handler": tool["handler"]}
    return {**document, "capabilities": entries}
