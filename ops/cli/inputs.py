"""What people give to commands: how arguments are declared, and the checks on files and ids."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import typer

from ...ledger.errors import InputError
from ...ledger.formats import files, values

DEFAULT_HOST = "127.0.0.1"


def argument(help_: str, metavar: str | None = None) -> Any:
    return typer.Argument(help=help_, metavar=metavar)


def option(help_: str, metavar: str | None = None, names: Sequence[str] = (), **more: Any) -> Any:
    """Declares an option, named after its parameter. `--help` shows its value as `metavar`."""
    return typer.Option(*names, help=help_, metavar=metavar, **more)


def flag(name: str, help_: str) -> Any:
    """Declares an option that takes no value, and has no `--no-` form."""
    return option(help_, names=[name])


File = Annotated[str, argument("JSON, JSON Lines or YAML; - for standard input.")]
ActionId = Annotated[str, argument("The action's id.", "ID")]
ForAllTenants = Annotated[bool, flag("--all-tenants", "For every tenant.")]
OfAllTenants = Annotated[bool, flag("--all-tenants", "Of every tenant.")]
Yes = Annotated[bool, flag("--yes", "Do not ask.")]
AsCsv = Annotated[bool, flag("--csv", "As CSV, for a spreadsheet.")]
Host = Annotated[str, option("The address to listen on; 0.0.0.0 for all.")]
LogFormat = Annotated[
    Literal["json", "text"] | None,
    option("Else COUNTERFOIL_LOG, else text at a terminal and JSON elsewhere."),
]


def require_records(file: str, if_empty: str) -> list[files.FileRecord]:
    """Reads a file's records. An empty file is an error, or it would pass for a success."""
    if not (records := files.read_records(file)):
        raise InputError(f"{files.display_name(file)}, line 1: {if_empty}")
    return records


@contextmanager
def errors_at(where: str, hint: str = "") -> Iterator[None]:
    """Begins the message of an `InputError` with a record's place, such as "a.jsonl, line 3"."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}{hint}") from None


def require_file(file: str) -> None:
    """Reports a wrong path before the config's loader can, which would blame the config.

    It does not read the file, because a pipe such as `<(git show ...)` can be read only once.
    """
    if os.path.isdir(file) or not os.access(file, os.R_OK):
        files.read_text(file)  # This fails, and says why.


def check_id(given: str | None, name: str) -> None:
    if given is not None and (problem := values.id_problem(given, name)):
        raise InputError(problem)
