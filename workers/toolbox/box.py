"""`Toolbox`: existing functions as capabilities, with no YAML and no separate worker."""

import asyncio
import functools
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, Protocol, Self, overload

from ...ledger import values
from ...ledger.config_file import config_from, load_config
from ...ledger.errors import ConfigError, InputError
from ...ledger.handlers import TOOL_HANDLER
from ...ledger.units import SECOND, parse_duration
from ...producers.async_client import default_tenant
from ...producers.client import Client
from ...producers.refusals import Refusal
from ...producers.requests import Request, text_field
from ...producers.screening import Screened, screen
from ..calling import is_async
from . import loading
from .arguments import as_given
from .engine import Engine
from .loops import Loops
from .plan import Plan, joined, with_tools, without_early_notify
from .tool import Tool, current_run, in_run, plain

Answer = dict[str, Any]

_NAMING_CAPABILITIES = ("notify", "sources")  # These can be checked only once the tools exist.


class Decorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[..., Coroutine[Any, Any, Any]], /
    ) -> Callable[..., Coroutine[Any, Any, Answer]]: ...
    @overload
    def __call__(self, function: Callable[..., Any], /) -> Callable[..., Answer]: ...


class Toolbox:
    """Turns functions into capabilities, and performs them with a worker in this process.

    It takes `Client`'s arguments, and any section of the config by name, such as `budgets`.
    Nothing connects until the first use. Threads and tasks can share one.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | None = None,
        url: str | None = None,
        tenant: str | None = None,
        *,
        actor: str = "client",
        **sections: Any,
    ) -> None:
        if problem := values.id_problem(actor, "actor"):
            raise InputError(problem)
        self.tenant = default_tenant(tenant)
        from_file, given = load_config(config), plain(sections)
        self._folder = from_file.folder
        early = {key: value for key, value in given.items() if key not in _NAMING_CAPABILITIES}
        config_from(joined(from_file.document or {}, early), self._folder)
        self._document = joined(from_file.document or {}, given)
        self._url = url
        self._actor = actor
        self._tools: dict[str, Tool] = {}
        self._loops = Loops()
        self._plan: Plan | None = None
        self._engine: Engine | None = None
        self._locks: dict[int, threading.RLock] = {}

    @overload
    def tool(
        self, function: Callable[..., Coroutine[Any, Any, Any]], /, **options: Any
    ) -> Callable[..., Coroutine[Any, Any, Answer]]: ...
    @overload
    def tool(self, function: Callable[..., Any], /, **options: Any) -> Callable[..., Answer]: ...
    @overload
    def tool(self, /, **options: Any) -> Decorator: ...

    def tool(self, function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
        """Decorates a function. Calling it then submits an action, and returns `for_model()`.

        The options are a capability's keys, and `wait`: how long a call waits for the outcome.
        """
        declare = functools.partial(self._declare, sys._getframe(1), options)
        return declare if function is None else declare(function)

    def _declare(
        self, frame: FrameType, options: dict[str, Any], function: Callable[..., Any]
    ) -> Callable[..., Any]:
        if not callable(function):
            raise ConfigError(
                f"tool() takes a function, not a {type(function).__name__}. Give an id as "
                "`id=...`, and put a framework's own decorator above this one."
            )
        options = dict(options)
        name = getattr(function, "__name__", None) or type(function).__name__
        tool_id = str(options.pop("id", None) or name)
        try:
            wait = plain({"wait": options.pop("wait", None)})["wait"]
            seconds = None if wait is None else parse_duration(wait) / SECOND
            origin = loading.origin_of(frame, self._folder)
            tool = Tool(function, tool_id, origin, self._loops)
            tool.declare(options, self._folder)
            entries = with_tools(self._document, [tool])["capabilities"]
            if any(e.get("handler") == tool.reference and e.get("isolation") for e in entries):
                loading.require_importable(frame, origin)
            self._add(tool)
        except InputError as error:
            raise ConfigError(f"Tool {tool_id!r}: {error}") from None
        loading.collect(tool.id, tool.handlers[tool.reference])
        return self._wrapper(tool, seconds)

    def _add(self, tool: Tool) -> None:
        with self._lock():
            before = self._tools.get(tool.id)
            if before and not _is_redefinition(before.function, tool.function):
                raise ConfigError("this Toolbox has a tool of that id. Give one another `id`.")
            self._tools[tool.id], self._plan = tool, None

    def _wrapper(self, tool: Tool, seconds: float | None) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Answer:
            engine, screened = self._screen(tool, tool.arguments.by_name(args, kwargs))
            return engine._loop().run(engine.act(screened, seconds))

        async def call_async(*args: Any, **kwargs: Any) -> Answer:
            engine, screened = self._screen(tool, tool.arguments.by_name(args, kwargs))
            with self._loops.waiting_for(screened.action_id):
                return await engine._loop().run_async(engine.act(screened, seconds))

        wrapper: Any = call_async if is_async(tool.function) else call
        wrapper.__name__ = wrapper.__qualname__ = tool.id  # For a callable that has no name.
        functools.update_wrapper(wrapper, tool.function, updated=())
        signature = wrapper.__signature__ = tool.arguments.signature
        annotations = {name: p.annotation for name, p in signature.parameters.items()}
        annotations["return"] = signature.return_annotation
        wrapper.__annotations__ = {k: v for k, v in annotations.items() if v is not signature.empty}
        setattr(wrapper, TOOL_HANDLER, tool.handlers[tool.reference])
        return wrapper  # type: ignore[no-any-return]

    def _screen(self, tool: Tool, given: dict[str, Any]) -> tuple[Engine, Screened]:
        engine, problem = self._current(), None
        try:
            args = tool.arguments.encode(given)
        except InputError as error:
            args, problem = as_given(given), f"The args do not fit {tool.id!r}: {error}"
        plan, request = engine.plan, Request(tool.id, args, run=current_run.get())
        screened = screen(request, engine.tenant, plan.config, plan.builds)
        if problem:
            screened.refusal = Refusal("arguments_invalid", values.storable(problem))
            screened.by_config = False
        elif screened.refusal and screened.refusal.reason == "action_id_missing":
            screened.refusal = screened.refusal._replace(
                detail=f"{tool.id!r} has an effect, and a repeat could not be told from a new "
                "request. Call it inside `with tools.run(...)`, or give it an `action_id` template."
            )
        return engine, screened

    def _as_stored(self, capability: str, args: dict[str, Any]) -> dict[str, Any]:
        """As a call of the tool stores them, defaults included. Misfits are left to admission."""
        with suppress(InputError):
            if tool := self._tools.get(capability):
                return tool.arguments.encode(args)
        return args

    def _lock(self) -> threading.RLock:
        # One for each process: a fork may come while another thread holds the parent's.
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _planned(self) -> Plan:
        with self._lock():
            if self._plan is None:
                tools = self._tools.values()
                handlers = {name: h for tool in tools for name, h in tool.handlers.items()}
                document = without_early_notify(with_tools(self._document, tools))
                self._plan = Plan(document, self._folder, handlers)
            return self._plan

    def _current(self) -> Engine:
        loading.require_not_importing()
        with self._lock():
            plan = self._planned()
            if self._engine is None or self._engine.closed:
                self._engine = Engine(plan, self._url, self.tenant, self._actor)
            engine = self._engine
            engine.follow(plan)
        engine.plan.look_up_handlers()
        return engine

    @contextmanager
    def run(self, run: str | int) -> Iterator[None]:
        """Tools called inside belong to this run, in tasks that are started inside too."""
        name = text_field({"run": run}, "run") or ""
        if problem := values.id_problem(name, "run"):
            raise InputError(problem)
        self.start()
        with in_run(name):
            yield

    def start(self) -> None:
        """Starts the worker now, so that what a person approves is performed before any call."""
        engine = self._current()
        engine._loop().run(engine.working())

    @property
    def client(self) -> Client:
        """A client that knows the tools: for approving, waiting and reading."""
        self.start()
        return self._current()

    def close(self) -> None:
        """Finishes the attempts in hand, and stops the worker. A later call starts it again."""
        if self._engine is not None:
            self._engine.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        engine = self._current()
        if engine.performs:  # A sandbox's `drain` would block the loop that it had to use.
            self._loops.settle_on(asyncio.get_running_loop())
        await engine._loop().run_async(engine.working())
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)
        self._loops.settle_on(None)


def _is_redefinition(before: Any, after: Any) -> bool:
    """A notebook cell that is run again. Closures and bound methods may hold different things."""
    names = {
        (getattr(f, "__module__", ""), getattr(f, "__qualname__", "<>")) for f in (before, after)
    }
    return len(names) == 1 and names.pop()[1].isidentifier()
