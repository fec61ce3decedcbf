"""`mcp`: serves the capabilities over standard input and output, with the official SDK."""

import asyncio
import os
import uuid
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.types import (
    CallToolRequestParams,
    CallToolResult,
    CancelledNotificationParams,
    ListToolsResult,
)

from ...ledger.config.handlers import find
from ...ledger.errors import ConfigError, InputError
from ...ledger.formats import values
from ...ledger.formats.units import SECOND, parse_duration
from ...workers.toolbox.engine import Engine
from ...workers.toolbox.plan import Plan
from ...workers.toolbox.toolbox import Toolbox
from ..cli.invocation import Invocation, on_stop_signal
from ..output.terminal import notice
from .calls import Calls
from .names import settle_names
from .tools import INSTRUCTIONS, McpTools, to_serve


async def serve(
    invocation: Invocation,
    *,
    toolbox: str | None,
    only: Sequence[str],
    run: str | None,
    wait: str,
    worker: bool,
) -> None:
    seconds = parse_duration(wait) / SECOND
    run = f"mcp-{uuid.uuid4().hex[:16]}" if run is None else run
    if problem := values.id_problem(run, "--run"):
        raise InputError(problem)
    box = _toolbox(invocation, toolbox) if toolbox else None
    engine = box._current() if box else _engine(invocation)
    engine.performs = worker
    calls = Calls(engine, seconds)
    try:
        served, loop = to_serve(engine.plan, only), engine._loop()
        tenant = await loop.run_async(engine.ready())
        names = await loop.run_async(settle_names(tenant.log, served, engine.plan.config.by_id))
        tools = McpTools(engine, box, names, run, calls)
        for sentence in names.displaced():
            notice(sentence)
        notice(f"Serving over MCP, in run {run}: {', '.join(names.listed.values())}.")
        on_stop_signal(lambda: _stop(engine, calls))
        await _speak(invocation, tools, calls)
    finally:
        await _close(engine, calls)


def _engine(invocation: Invocation) -> Engine:
    if (config := invocation.config()).document is None:
        raise ConfigError(
            "There is no counterfoil.yaml here. Name one with --config, or a Toolbox with --tools."
        )
    plan = Plan(config.document, config.folder, {})
    return Engine(plan, invocation.url, invocation.tenant, "mcp")


def _toolbox(invocation: Invocation, reference: str) -> Toolbox:
    # The module makes its own Toolbox, which takes its defaults from these.
    options = {"CONFIG": invocation.config_file, "URL": invocation.url, "TENANT": invocation.tenant}
    os.environ.update({f"COUNTERFOIL_{name}": value for name, value in options.items() if value})
    try:
        found = find(reference, invocation.config().folder)
    except ConfigError as error:
        raise ConfigError(f"Cannot load --tools {error}.") from None
    if not isinstance(found, Toolbox):
        raise ConfigError(f"--tools names a {type(found).__name__}. Name a Toolbox, as shop:tools.")
    return found


async def _close(engine: Engine, calls: Calls) -> None:
    try:
        await calls.finish()
    finally:
        await asyncio.to_thread(engine.close)


def _stop(engine: Engine, calls: Calls) -> None:
    """The SDK's read of standard input cannot be interrupted, so the process must end under it."""
    asyncio.create_task(_close(engine, calls)).add_done_callback(lambda _: os._exit(0))


async def _speak(invocation: Invocation, tools: McpTools, calls: Calls) -> None:
    async def list_tools(_context: Any, _params: Any) -> ListToolsResult:
        return ListToolsResult(tools=tools.listing)

    async def call_tool(context: Any, params: CallToolRequestParams) -> CallToolResult:
        args, meta = params.arguments or {}, dict(params.meta or {})
        return await tools.call(str(context.request_id), params.name, args, meta)

    async def cancel_call(_context: Any, params: CancelledNotificationParams) -> None:
        calls.cancel(str(params.request_id))

    server = Server(
        "counterfoil",
        version=version("counterfoil"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    server.add_notification_handler(
        "notifications/cancelled", CancelledNotificationParams, cancel_call
    )
    # `Output` has already pointed descriptor 1 at standard error, and holds the real one.
    wire = os.fdopen(os.dup(invocation.out.stream.fileno()), "w", encoding="utf-8", newline="\n")
    with wire:
        async with stdio_server(stdout=anyio.wrap_file(wire)) as (requests, replies):
            await server.run(requests, replies, server.create_initialization_options())
