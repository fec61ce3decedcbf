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
from .inputs import check_id, option
from .invocation import Invocation


async def mcp(
    invocation: Invocation,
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
) -> None:
    """Serve the capabilities as MCP tools, over standard input and output."""
    if find_spec("mcp") is None:
        raise InputError("`counterfoil mcp` needs the MCP SDK: pip install 'counterfoil[mcp]'.")
    from ..mcp.server import serve  # The SDK is optional, and `--help` must work without it.

    seconds = parse_duration(wait) / SECOND
    run = f"mcp-{uuid.uuid4().hex[:16]}" if run is None else run
    check_id(run, "--run")
    box = registry_of(_toolbox(invocation, tools)) if tools else None
    engine = box.open_engine() if box else _engine(invocation)
    engine.performs = worker
    await serve(engine, box, invocation.out.stream, only=only or ["*"], run=run, seconds=seconds)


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
