"""Commands that set a project up and keep it running."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .command import command
from .serving import DEFAULT_HOST, Host, Log

if TYPE_CHECKING:
    from .invocation import Invocation


@command("Start")
async def demo(
    invocation: "Invocation",
    part: Annotated[
        Literal["receipts", "webhooks", "outcomes"] | None, typer.Argument(help="Only this part.")
    ] = None,
) -> bool:
    """Take a short tour, with real processes, in a temporary folder."""
    from ..demo import tour

    return await tour(invocation.out, part)


@command("Start")
async def init(
    invocation: "Invocation",
    folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path(),
) -> bool:
    """Write a starter project: a config, a handler and a file of actions."""
    from .starter import write_project

    write_project(invocation.out, folder)
    return True


@command("Operate")
async def work(
    invocation: "Invocation",
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="Actions at once. Else workers.concurrency.")
    ] = None,
    host: Host = DEFAULT_HOST,
    port: Annotated[
        int | None, typer.Option(min=0, max=65_535, help="Serve /healthz and /metrics here.")
    ] = None,
    log: Log = None,
) -> bool:
    """Run one worker, for every tenant. SIGTERM or Ctrl-C drains it."""
    from .workers import work_until_stopped

    await work_until_stopped(invocation, concurrency, host, port, log)
    return True


@command("Operate")
async def doctor(invocation: "Invocation") -> bool:
    """Check the config, its handlers, the store's settings and stranded work."""
    from .doctor import examine

    return await examine(invocation)


@command("Operate")
async def rebuild(
    invocation: "Invocation",
    check: Annotated[bool, typer.Option("--check", help="Only compare.")] = False,
    all_tenants: Annotated[bool, typer.Option("--all-tenants", help="For every tenant.")] = False,
) -> bool:
    """Rebuild the projections from the log. Traffic can go on meanwhile."""
    from .projections import rebuild_tenants

    return await rebuild_tenants(invocation, check=check, all_tenants=all_tenants)
