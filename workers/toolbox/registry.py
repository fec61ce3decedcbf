"""Which function a tool's id stands for, when a process has defined it more than once.

A notebook cell that is run again often makes a new Toolbox, while the earlier one's worker lives
on. Toolboxes of one process are rivals if they use the same store and serve the same tenants.
"""

import inspect
import logging
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from ...ledger.errors import ConfigError
from .tool import Tool

logger = logging.getLogger("counterfoil")

_by_tenant: dict[str | None, list[weakref.ref["Definitions"]]] = {}


class StoreUse(NamedTuple):
    """Which store a Toolbox uses, and whether its worker is running there."""

    store: str | None  # This is None for a store that no other Toolbox can reach.
    is_performing: bool


class Definition(NamedTuple):
    tool: Tool
    performed_here: bool


class Definitions:
    """One Toolbox's tools. It is told through `on_change` when a rival's may have changed."""

    def __init__(
        self, tenant: str | None, store_use: Callable[[], StoreUse], on_change: Callable[[], None]
    ) -> None:
        self.own: dict[str, Tool] = {}
        self._store_use = store_use
        self._on_change = on_change
        self._warned: set[str] = set()
        self._peers = _by_tenant.setdefault(tenant, [])
        self._peers.append(weakref.ref(self, self._peers.remove))

    def add(self, tool: Tool) -> bool:
        """Returns whether the tool replaces an earlier definition in this Toolbox."""
        before = self.own.get(tool.id)
        if before and not (_is_top_level_again(before, tool) or _is_recompiled(before, tool)):
            raise ConfigError("this Toolbox has a tool of that id. Give one another `id`.")
        self.own = self.own | {tool.id: tool}  # Rivals read it unlocked, so it is replaced.
        return before is not None

    def tell_rivals(self) -> None:
        for rival in self._rivals():
            rival._on_change()

    def _rivals(self) -> list["Definitions"]:
        others = [peer for ref in self._peers.copy() if (peer := ref()) and peer is not self]
        store = self._store_use().store if others else None
        return [peer for peer in others if store and peer._store_use().store == store]

    def in_force(self) -> dict[str, Definition]:
        """Says which function each id stands for, and whether this Toolbox performs it.

        If a rival has a newer run of the same `def`, that replaces ours for good, with its options.
        If it has a different function under the id, our tool keeps its own terms of admission, but
        its actions are left to the rival's worker for as long as that worker runs.
        """
        found = {name: Definition(tool, True) for name, tool in self.own.items()}
        for rival in self._rivals():
            is_performing = rival._store_use().is_performing
            for name, theirs in rival.own.items():
                if name not in found or theirs.serial < (ours := found[name].tool).serial:
                    continue
                if _is_recompiled(ours, theirs):
                    found[name] = Definition(theirs, True)
                elif is_performing:
                    found[name] = Definition(ours, False)
                    self._warn_of_clash(ours, theirs)
        return found

    def _warn_of_clash(self, ours: Tool, theirs: Tool) -> None:
        if ours.function != theirs.function and ours.id not in self._warned:
            self._warned.add(ours.id)
            logger.warning(
                "Two Toolboxes in this process have a tool %r on the same store, so the newer "
                "function takes the calls of both. To keep them apart, give each Toolbox a "
                "`tenant`, or each tool its own `id`.",
                ours.id,
            )


def _name(function: Any) -> tuple[str, str]:
    return getattr(function, "__module__", ""), getattr(function, "__qualname__", "<>")


def _is_top_level_again(before: Tool, after: Tool) -> bool:
    """Whether both are the top-level function of one name.

    Closures and bound methods do not count, since two of one name may hold different things.
    """
    name = _name(before.function)
    return name == _name(after.function) and name[1].isidentifier()


def _is_recompiled(before: Tool, after: Tool) -> bool:
    """Whether one name has new code, because its cell ran again or its module was reloaded."""
    one, other = (inspect.unwrap(getattr(t.function, "func", t.function)) for t in (before, after))
    is_same_name = _name(one) == _name(other) and "<" not in _name(one)[1]
    return is_same_name and getattr(one, "__code__", None) is not getattr(other, "__code__", None)
