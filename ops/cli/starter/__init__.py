"""`init`: copies the files beside this one into a new project."""

import shlex
from importlib.resources import files
from pathlib import Path

from ....ledger.errors import InputError
from ...output.terminal import Output

_FILES = {
    "counterfoil.yaml": "counterfoil.yaml",
    "handlers.py": "handlers.py.txt",
    "actions.jsonl": "actions.jsonl",
}


def write_project(out: Output, folder: Path) -> None:
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise InputError(
            f"{folder / taken[0]} already exists, so nothing was written. "
            "Name another folder: `counterfoil init FOLDER`."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, source in _FILES.items():
            (folder / name).write_bytes((files(__package__) / source).read_bytes())
            out.result({"file": str(folder / name)}, f"Wrote {folder / name}")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    change = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    out.say(f"\nNext: {change}counterfoil execute actions.jsonl")
