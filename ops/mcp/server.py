"""`mcp`: serves the capabilities over standard input and output, with the official SDK."""

import asyncio
import os
from collections.abc import Sequence
from importlib.metadata import version
from typing import IO, Any

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.types import (
    CallToolRequestParams,
    CallToolResult,
    CancelledNotificationParams,
    ListToolsResult,
)

from ...workers.toolbox.engine import Engine
from ...workers.toolbox.registry import ToolRegistry
from ..output.terminal import notice
from ..processes import on_stop_signal
from .calls import Calls
from .names import settle_names
from .tools import INSTRUCTIONS, McpTools, to_serve


async def serve(
    engine: Engine,
    box: ToolRegistry | None,
    stdout: IO[str],
    *,
    only: Sequence[str],
    run: str,
    seconds: float,
) -> None:
    calls = Calls(engine, seconds)
    try:
        served, loop = to_serve(engine.plan, only), engine.loop()
        tenant = await loop.run_async(engine.ready())
        names = await loop.run_async(settle_names(tenant.log, served, engine.plan.config.by_id))
        tools = McpTools(engine, box, names, run, calls)
        for sentence in names.displaced():
            notice(sentence)
        notice(f"Serving over MCP, in run {run}: {', '.join(names.listed.values())}.")
        on_stop_signal(lambda: _stop(engine, calls))
        await _speak(stdout, tools, calls)
    finally:
        await _close(engine, calls)


async def _close(engine: Engine, calls: Calls) -> None:
    try:
        await calls.finish()
    finally:
        await asyncio.to_thread(engine.close)


def _stop(engine: Engine, calls: Calls) -> None:
    """The SDK's read of standard input cannot be interrupted, so the process must end under it."""
    asyncio.create_task(_close(engine, calls)).add_done_callback(lambda _: os._exit(0))


async def _speak(stdout: IO[str], tools: McpTools, calls: Calls) -> None:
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
    with os.fdopen(os.dup(stdout.fileno()), "w", encoding="utf-8", newline="\n") as wire:
        async with stdio_server(stdout=anyio.wrap_file(wire)) as (requests, replies):
            await server.run(requests, replies, server.create_initialization_options())
