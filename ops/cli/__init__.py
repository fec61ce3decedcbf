"""The `counterfoil` command.

The modules here only declare commands. Each imports its work when it runs, so that `--help`
loads neither Redis nor pydantic.
"""

import sys
from importlib import import_module

_COMMAND_MODULES = (
    "acting",
    "advising",
    "auditing",
    "governing",
    "hooking",
    "integrating",
    "operating",
    "reading",
    "serving",
    "version",
)


def main() -> None:
    match sys.argv[1:]:
        # Ahead of Typer, which is slow to import, and whose exit 2 would block the tool call.
        case ["check-loop-hook", *options] if {"-h", "--help"}.isdisjoint(options):
            from .loop_hook import run

            run(options)
        case _:
            from .command import app

            for name in _COMMAND_MODULES:
                import_module(f".{name}", __package__)
            app(prog_name="counterfoil")
