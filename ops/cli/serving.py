"""Commands that serve the HTTP API, manage its keys, and check claims."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .command import app, command

if TYPE_CHECKING:
    from .invocation import Invocation

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8450

Host = Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")]
Port = Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")]
Log = Annotated[
    Literal["json", "text"] | None,
    typer.Option(help="Else COUNTERFOIL_LOG, else text at a terminal and JSON elsewhere."),
]

keys = typer.Typer(help="Create, list and revoke the keys of the HTTP API.", no_args_is_help=True)
app.add_typer(keys, name="keys", rich_help_panel="Operate")


@command("Start")
async def up(
    invocation: "Invocation",
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    workers: Annotated[int, typer.Option(min=0, max=256, help="Worker processes.")] = 1,
    log: Log = None,
) -> bool:
    """Run the store, the API, the console and workers together, until Ctrl-C."""
    from .server import run_everything

    await run_everything(invocation, host, port, workers, log)
    return True


@command("Operate")
async def serve(
    invocation: "Invocation", host: Host = DEFAULT_HOST, port: Port = DEFAULT_PORT, log: Log = None
) -> bool:
    """Run the HTTP API and the console, with no worker, for every tenant."""
    from .server import run_api

    await run_api(invocation, host, port, log)
    return True


@command(None, "create", keys)
async def create_key(
    invocation: "Invocation",
    role: Annotated[
        Literal["agent", "approver", "auditor", "admin"], typer.Option(help="What it may do.")
    ],
    name: Annotated[str, typer.Option(help="Who holds it, for the record.")],
) -> bool:
    """Make a key for this tenant, and print it once."""
    from . import api_keys

    await api_keys.create(invocation, role, name)
    return True


@command(None, "list", keys)
async def list_keys(
    invocation: "Invocation",
    all_tenants: Annotated[bool, typer.Option("--all-tenants", help="Of every tenant.")] = False,
) -> bool:
    """List the keys, without their secrets."""
    from . import api_keys

    await api_keys.show(invocation, all_tenants)
    return True


@command(None, "revoke", keys)
async def revoke_key(
    invocation: "Invocation",
    key: Annotated[str, typer.Argument(help="Its id, its name, or the key itself.")],
) -> bool:
    """Stop a key from working, at once and for good."""
    from . import api_keys

    await api_keys.revoke(invocation, key)
    return True


@command("Read", "check-claims")
async def check_claims(
    invocation: "Invocation",
    file: Annotated[str, typer.Argument(help="JSON, JSON Lines or YAML; - for standard input.")],
    traces: Annotated[
        bool, typer.Option("--traces", help="Judge self-contained traces, with no store.")
    ] = False,
) -> bool:
    """Check what an agent said against the ledger. Exit 1 unless every claim is supported."""
    from .claims import check_file

    return await check_file(invocation, file, traces=traces)
