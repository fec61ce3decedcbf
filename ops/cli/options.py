"""The arguments and options that several commands have in common."""

from typing import Annotated, Any, Literal

import typer

DEFAULT_HOST = "127.0.0.1"

File = Annotated[str, typer.Argument(help="JSON, JSON Lines or YAML; - for standard input.")]
ActionId = Annotated[str, typer.Argument(metavar="ID", help="The action's id.")]
ForAllTenants = Annotated[bool, typer.Option("--all-tenants", help="For every tenant.")]
OfAllTenants = Annotated[bool, typer.Option("--all-tenants", help="Of every tenant.")]
Host = Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")]
LogFormat = Annotated[
    Literal["json", "text"] | None,
    typer.Option(help="Else COUNTERFOIL_LOG, else text at a terminal and JSON elsewhere."),
]


def option(help_: str, metavar: str) -> Any:
    """Declares an option whose value is shown in `--help` as `metavar`."""
    return typer.Option(help=help_, metavar=metavar)
