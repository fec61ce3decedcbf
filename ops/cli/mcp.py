"""The `mcp` command, which chooses what to serve and hands it to the MCP server."""

import os
import uuid
from importlib.util import find_spec
from typing import Annotated

from ...ledger.config.handlers import find
from ...ledger.errors import ConfigError, InputError
from ...ledger.formats.units import SECOND, parse_duration
from ...workers.toolbox.engine import Engine
from ...workers.toolbox.plan import Plan
from ...workers.toolbox.toolbox import Toolbox, registry_of
from ..mcp.lone_server import folder_for_store, lone_server
from .inputs import argument, check_id, option
from .invocation import Invocation


async def mcp(
    invocation: Invocation,
    command: Annotated[
        list[str] | None,
        argument("After `--`: the command of one MCP server to stand in front of.", "[COMMAND]..."),
    ] = None,
    tools: Annotated[
        str | None,
        option("Serve this Toolbox, such as shop:tools.", "MODULE:NAME"),
    ] = None,
    only: Annotated[
        list[str] | None,
        option("Serve only these, such as 'refund.*'. Repeatable.", "PATTERN"),
    ] = None,
    run: Annotated[
        str | None, option("The run of its actions. Else a new one at each start.")
    ] = None,
    wait: Annotated[str, option("How long a call waits for its outcome.")] = "45s",
    worker: Annotated[bool, option("Whether it also performs actions.")] = True,
    timeout: Annotated[
        str | None, option("With a COMMAND: how long its server may take over a call. Else 30s.")
    ] = None,
) -> None:
    """Serve the capabilities as MCP tools over stdio, or stand in front of an MCP server."""
    if find_spec("mcp") is None:
        raise InputError(
            "`counterfoil mcp` needs the MCP SDK. Install Counterfoil with its `mcp` extra."
        )
    from ..mcp.stdio import Options, serve  # `--help` must work without the optional SDK.

    check_id(run, "--run")
    if command and (tools or not worker):
        raise InputError("A COMMAND cannot go with --tools or --no-worker. Use `mcp_servers`.")
    if timeout is not None and not (command and parse_duration(timeout)):
        raise InputError("--timeout must be longer than zero, and goes with a COMMAND.")
    options = Options(
        only or [],
        run or f"mcp-{uuid.uuid4().hex[:16]}",
        run_is_named=run is not None,
        seconds=parse_duration(wait) / SECOND,
        lone_server=lone_server(command, timeout) if command else None,
    )
    box = registry_of(_toolbox(invocation, tools)) if tools else None
    engine = box.open_engine() if box else _engine(invocation, bool(command))
    engine.performs = worker
    await serve(engine, box, invocation.out.stream, options)


def _engine(invocation: Invocation, has_command: bool) -> Engine:
    if (config := invocation.config()).document is not None:
        plan = Plan(config.document, config.folder, {})
    elif has_command:
        plan = Plan({}, folder_for_store(), {})
    else:
        raise ConfigError(
            "There is no counterfoil.yaml here. Name one with --config, a Toolbox with --tools, "
            "or a server's command after `--`."
        )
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
