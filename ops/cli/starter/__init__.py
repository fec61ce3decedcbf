"""The `init` command, which copies the files beside this one into a new project."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from ....ledger.errors import InputError
from ..inputs import argument
from ..invocation import Invocation

_FILES = ("counterfoil.yaml", "handlers.py", "actions.jsonl")


async def init(
    invocation: Invocation,
    folder: Annotated[Path, argument("Where to put it.")] = Path(),
) -> None:
    """Write a starter project: a config, a handler and a file of actions."""
    out = invocation.out
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise InputError(
            f"{folder / taken[0]} already exists, so nothing was written. "
            "Name another folder: `counterfoil init FOLDER`."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            source = name.replace(".py", ".py.txt")  # The handlers are no module of this package.
            (folder / name).write_bytes((files(__package__) / source).read_bytes())
            out.result({"file": str(folder / name)}, f"Wrote {folder / name}")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    change = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    out.say(f"\nNext: {change}counterfoil execute actions.jsonl")
