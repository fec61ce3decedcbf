"""A Toolbox's tools, with the plan and the engine that follow from them.

A process may define a tool more than once. A notebook cell that is run again often makes a new
Toolbox, while the earlier one's worker lives on. Toolboxes of one process are rivals if they use
the same store and serve the same tenants.
"""

import inspect
import logging
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...ledger.errors import ConfigError, InputError
from ..executors import tool_import
from ..loop import prefork
from .engine import Engine, store_of
from .plan import Plan, with_own_tools, without_early_notify
from .tool import Tool

logger = logging.getLogger("counterfoil")

_by_tenant: dict[str | None, list[weakref.ref["ToolRegistry"]]] = {}


class Definition(NamedTuple):
    tool: Tool
    performed_here: bool


class ToolRegistry:
    """The inside of a Toolbox, which the sandbox and the MCP server use too."""

    def __init__(
        self,
        document: dict[str, Any],
        folder: Path,
        url: str | None,
        only_tenant: str | None,
        new_engine: Callable[[Plan], Engine],
    ) -> None:
        self.document = document
        self.folder = folder
        self.tools: dict[str, Tool] = {}
        self.engine: Engine | None = None
        self._url = url
        self._new_engine = new_engine
        self._plan: tuple[dict[str, Definition], Plan] | None = None
        self._locks: dict[int, threading.RLock] = {}
        self._warned: set[str] = set()
        self._peers = _by_tenant.setdefault(only_tenant, [])
        self._peers.append(weakref.ref(self, self._peers.remove))

    def _lock(self) -> threading.RLock:
        # Each process has its own lock, since a fork may come while a thread holds the parent's.
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def add(self, tool: Tool) -> bool:
        """Returns whether the tool replaces an earlier definition in this Toolbox."""
        with self._lock():
            before = self.tools.get(tool.id)
            if before and not (_is_top_level_again(before, tool) or _is_recompiled(before, tool)):
                raise ConfigError("this Toolbox has a tool of that id. Give one another `id`.")
            self.tools = self.tools | {tool.id: tool}  # Rivals read it unlocked, so it is replaced.
        return before is not None

    def as_stored(self, capability: str, args: dict[str, Any]) -> dict[str, Any]:
        """Adds defaults, as a call of the tool would. Admission refuses args that do not fit."""
        with suppress(InputError):
            if tool := self.tools.get(capability):
                return tool.arguments.encode(args)
        return args

    def plan(self) -> Plan:
        """Returns the same plan for as long as the same definitions are in force."""
        with self._lock():
            in_force = self.in_force()
            if self._plan is None or self._plan[0] != in_force:
                performed = [tool for tool, here in in_force.values() if here]
                handlers = {name: h for tool in performed for name, h in tool.handlers.items()}
                document = with_own_tools(self.document, [tool for tool, _ in in_force.values()])
                self._plan = in_force, Plan(without_early_notify(document), self.folder, handlers)
            return self._plan[1]

    def open_engine(self) -> Engine:
        """Returns an open engine that follows the newest plan, and makes one if there is none."""
        tool_import.require_not_importing()
        with self._lock():
            plan, was_performing = self.plan(), self._is_performing()
            if self.engine is None or self.engine.closed:
                self.engine = self._new_engine(plan)
            engine = self.engine
            engine.follow(plan)
            if engine.in_master:
                prefork.start_in_workers(self._start_unless_closed)
        if not was_performing:
            self.tell_rivals()
        engine.plan.look_up_handlers()
        return engine

    def _start_unless_closed(self) -> None:
        if self.engine is not None and not self.engine.closed:
            self.open_engine().start()

    def _is_performing(self) -> bool:
        return (engine := self.engine) is not None and engine.is_performing

    def _store(self) -> str | None:
        if (engine := self.engine) is None or engine.closed:
            return store_of(self._url, self.folder)
        return engine.store

    def update_worker(self) -> None:
        """A worker that is running must not go on with a function that has been replaced."""
        with self._lock():
            engine = self.engine
            if engine and engine.is_performing and (plan := self.plan()) is not engine.plan:
                engine.follow_at_once(plan)

    def tell_rivals(self) -> None:
        for rival in self._rivals():
            rival.update_worker()

    def _rivals(self) -> list["ToolRegistry"]:
        others = [peer for ref in self._peers.copy() if (peer := ref()) and peer is not self]
        store = self._store() if others else None
        return [peer for peer in others if store and peer._store() == store]

    def in_force(self) -> dict[str, Definition]:
        """Says which function each id stands for, and whether this Toolbox performs it.

        If a rival has a newer run of the same `def`, that replaces ours for good, with its options.
        If it has a different function under the id, our tool keeps its own terms of admission, but
        its actions are left to the rival's worker for as long as that worker runs.
        """
        found = {name: Definition(tool, True) for name, tool in self.tools.items()}
        for rival in self._rivals():
            is_performing = rival._is_performing()
            for name, theirs in rival.tools.items():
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
