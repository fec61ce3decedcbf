"""Commands that connect agents."""

from importlib.util import find_spec
from typing import Annotated

import typer

from ...ledger.errors import InputError
from .invocation import Invocation


async def mcp(
    invocation: Invocation,
    tools: Annotated[
        str | None,
        typer.Option(metavar="MODULE:NAME", help="Serve this Toolbox, such as shop:tools."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Serve only these, such as 'refund.*'. Repeatable."),
    ] = None,
    run: Annotated[
        str | None, typer.Option(help="The run of its actions. Else a new one at each start.")
    ] = None,
    wait: Annotated[str, typer.Option(help="How long a call waits for its outcome.")] = "45s",
    worker: Annotated[bool, typer.Option(help="Whether it also performs actions.")] = True,
) -> None:
    """Serve the capabilities as MCP tools, over standard input and output."""
    if find_spec("mcp") is None:
        raise InputError("`counterfoil mcp` needs the MCP SDK: pip install 'counterfoil[mcp]'.")
    from ..mcp.server import serve

    await serve(invocation, toolbox=tools, only=only or ["*"], run=run, wait=wait, worker=worker)
