"""`Toolbox`: existing functions as capabilities, with no YAML and no separate worker."""

import asyncio
import functools
import inspect
import os
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, Protocol, Self, TypeVar, cast, overload

from ...ledger.config.file import config_from, load_config
from ...ledger.config.tools import TOOL_HANDLER
from ...ledger.errors import ConfigError, InputError, StoreError
from ...ledger.formats import values
from ...ledger.formats.names import default_tenant
from ...producers.actions.validation import Validated, validate
from ...producers.client.sync_client import Client
from ...producers.refusals import Refusal
from ...producers.requests import Request, as_id, checked_id
from ..argument_checks import require_config, require_text
from ..executors import tool_import
from ..executors.handlers import is_async
from .arguments import as_given
from .engine import Engine
from .event_loops import EventLoops
from .plan import Plan, joined, with_own_tools
from .registry import ToolRegistry
from .runs import HOW_TO_GIVE_A_RUN, LostRuns, bound_to, current_run, in_run
from .tool import Tool, plain

Answer = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])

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
    Nothing connects until the first use. Threads and tasks can share one. Given a
    `tenant`, it performs that tenant's actions and no other's.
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
        require_config(config)
        require_text(url=url, tenant=tenant, actor=actor)
        actor = checked_id(actor or "", "actor")
        self.tenant = default_tenant(tenant)
        from_file, given = load_config(config), plain(sections)
        folder, only_tenant = from_file.folder, tenant or None
        early = {key: value for key, value in given.items() if key not in _NAMING_CAPABILITIES}
        config_from(joined(from_file.document or {}, early), folder)
        document = joined(from_file.document or {}, given)

        def new_engine(plan: Plan) -> Engine:
            return Engine(plan, url, self.tenant, actor, only_tenant=only_tenant)

        self._loops = EventLoops()
        self._lost_runs = LostRuns()
        self._registry = ToolRegistry(document, folder, url, only_tenant, new_engine)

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
        options, registry = dict(options), self._registry
        name = getattr(function, "__name__", None) or type(function).__name__
        tool_id = as_id(options.pop("id", None) or name, "id")
        try:
            origin = tool_import.origin_of(frame, registry.folder)
            tool = Tool(function, tool_id, origin, self._loops)
            tool.declare(options, registry.folder)
            entries = with_own_tools(registry.document, [tool])["capabilities"]
            if any(e.get("handler") == tool.reference and e.get("isolation") for e in entries):
                tool_import.require_importable(frame, origin)
            replaced = registry.add(tool)
        except InputError as error:
            raise ConfigError(f"Tool {tool_id!r}: {error}") from None
        tool_import.collect(tool.id, tool.handlers[tool.reference])
        if replaced:
            registry.update_worker()
        registry.tell_rivals()
        return self._wrapper(tool)

    def _wrapper(self, tool: Tool) -> Callable[..., Any]:
        """Makes the function that takes the decorated one's place, with the same signature."""

        def call(*args: Any, **kwargs: Any) -> Answer:
            engine, validated, newest = self._validate(tool.id, args, kwargs)
            return engine.loop().run(self._act(engine, validated, newest))

        async def call_async(*args: Any, **kwargs: Any) -> Answer:
            engine, validated, newest = self._validate(tool.id, args, kwargs)
            with newest.loops.waiting_for(validated.action_id):
                return await engine.loop().run_async(self._act(engine, validated, newest))

        wrapper: Any = call_async if is_async(tool.function) else call
        wrapper.__name__ = wrapper.__qualname__ = tool.id  # For a callable that has no name.
        functools.update_wrapper(wrapper, tool.function, updated=())
        signature = wrapper.__signature__ = tool.arguments.signature
        annotations = {name: p.annotation for name, p in signature.parameters.items()}
        annotations["return"] = signature.return_annotation
        wrapper.__annotations__ = {k: v for k, v in annotations.items() if v is not signature.empty}
        setattr(wrapper, TOOL_HANDLER, tool.handlers[tool.reference])
        return wrapper  # type: ignore[no-any-return]

    def _validate(
        self, tool_id: str, positional: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[Engine, Validated, Tool]:
        """Uses the newest definition, since an agent may keep a tool after its cell runs again."""
        tool = self._registry.in_force()[tool_id].tool
        given = tool.arguments.by_name(positional, named)
        engine, problem = self._registry.open_engine(), None
        try:
            args = tool.arguments.encode(given)
        except InputError as error:
            args, problem = as_given(given), f"The args do not fit {tool.id!r}: {error}"
        plan, request = engine.plan, Request(tool.id, args, run=current_run.get())
        validated = validate(request, engine.tenant, plan.config, plan.builds)
        if problem:
            validated.refusal = Refusal("arguments_invalid", values.storable(problem))
            validated.by_config = False
        elif validated.refusal and validated.refusal.reason == "action_id_missing":
            validated.refusal = validated.refusal._replace(
                detail=f"{tool.id!r} has an effect, and a repeat could not be told from a new "
                f"request. {HOW_TO_GIVE_A_RUN} Or give it an `action_id` template."
            )
        return engine, validated, tool

    async def _act(self, engine: Engine, validated: Validated, tool: Tool) -> Answer:
        if not validated.run and not validated.refusal:
            tenant = await engine.ready()
            with suppress(StoreError):  # The call itself reports it.
                await self._lost_runs.notice(tenant, tool.id)
        return await engine.act(validated, tool.wait_seconds)

    @contextmanager
    def run(self, run: str | int) -> Iterator[None]:
        """Tools called inside belong to this run, in tasks that are started inside too."""
        name = checked_id(run, "run")
        self.start()
        with in_run(name), self._lost_runs.opened(name):
            yield

    def bind(self, tool: F, run: str | int | None = None) -> F:
        """Returns a copy of a tool whose calls belong to a run, on whatever thread they are made.

        The run defaults to the current one. It also takes a function that calls tools.
        """
        if not inspect.isroutine(tool):
            raise InputError(
                f"bind takes a tool, not a {type(tool).__name__}. Bind each tool by itself, and "
                "apply a framework's own decorator to the result."
            )
        if run is None and (run := current_run.get()) is None:
            raise InputError("bind needs a run. Name one, or call it inside `with tools.run(...)`.")
        return cast(F, bound_to(checked_id(run, "run"), tool))

    def start(self) -> None:
        """Starts the worker now, so that what a person approves is performed before any call."""
        self._registry.open_engine().start()

    @property
    def client(self) -> Client:
        """A client that knows the tools, with which to approve, wait for and read actions."""
        self.start()
        return self._registry.open_engine()

    def close(self) -> None:
        """Finishes the attempts in hand, and stops the worker. A later call starts it again."""
        if (engine := self._registry.engine) is not None:
            engine.close()
            self._registry.tell_rivals()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        engine = self._registry.open_engine()
        if engine.performs:  # In a sandbox, `drain` blocks this loop, so tools need another.
            self._loops.set_default(asyncio.get_running_loop())
        await engine.loop().run_async(engine.ready())
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)
        self._loops.set_default(None)


def registry_of(toolbox: Toolbox) -> ToolRegistry:
    """This is not a method, since it is for this package's own use and not for users."""
    return toolbox._registry
