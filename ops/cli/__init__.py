"""The `counterfoil` command. `app.py` lists its commands, and says which module holds each."""

import sys


def main() -> None:
    match sys.argv[1:]:
        # The hook runs before Typer is imported. Typer is slow to import, and it answers a wrong
        # option with exit status 2, which would block the tool call.
        case ["check-loop-hook", *options] if {"-h", "--help"}.isdisjoint(options):
            from .loop_hook import run

            run(options)
        case _:
            from ...ledger.runtime.garbage_collector import rare_collections
            from .app import app

            with rare_collections():
                app(prog_name="counterfoil")
