"""Commands that only read."""

from typing import TYPE_CHECKING, Annotated

import typer

from .command import command

if TYPE_CHECKING:
    from .invocation import Invocation


@command("Read")
async def get(
    invocation: "Invocation",
    kind: Annotated[
        str, typer.Argument(help="actions, calls, runs, budgets, circuits, events or config.")
    ],
    record_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Just this one.")] = None,
    status: Annotated[
        list[str] | None, typer.Option(help="Actions: one or more, by commas.")
    ] = None,
    capability: Annotated[str | None, typer.Option(help="Actions of this capability.")] = None,
    run: Annotated[str | None, typer.Option(help="Actions of this run.")] = None,
    contradicted: Annotated[
        bool, typer.Option("--contradicted", help="Actions that later evidence disputes.")
    ] = False,
    phase: Annotated[list[str] | None, typer.Option(help="Calls: one or more, by commas.")] = None,
    transfer: Annotated[
        list[str] | None, typer.Option(help="Calls: one or more, by commas.")
    ] = None,
    stale: Annotated[bool, typer.Option("--stale", help="Calls whose end never came.")] = False,
    call: Annotated[str | None, typer.Option(help="Events of this call.")] = None,
    action: Annotated[str | None, typer.Option(help="Events of this action.")] = None,
    after: Annotated[int | None, typer.Option(help="Events after this seq.")] = None,
    bodies: Annotated[bool, typer.Option("--bodies", help="Events with their bodies.")] = False,
    since: Annotated[str | None, typer.Option(help="A duration such as 24h, or a time.")] = None,
    at: Annotated[str | None, typer.Option(metavar="SEQ|TIME", help="As it stood then.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="The newest N. Tables show 50.")] = None,
    all_tenants: Annotated[bool, typer.Option("--all-tenants", help="Of every tenant.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep showing changes.")] = False,
) -> bool:
    """Show records."""
    from .queries import Query, show

    filters = {
        "status": status,
        "capability": capability,
        "run": run,
        "contradicted": contradicted,
        "phase": phase,
        "transfer": transfer,
        "stale": stale,
        "call": call,
        "action": action,
        "after": after,
        "bodies": bodies,
        "since": since,
    }
    await show(invocation, Query.of(kind, record_id, filters, limit), all_tenants, follow, at)
    return True


@command("Read")
async def capabilities(invocation: "Invocation") -> bool:
    """List the declared capabilities, and whether each is built."""
    from .capabilities import list_capabilities

    return await list_capabilities(invocation)
