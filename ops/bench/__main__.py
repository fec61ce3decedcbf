"""Runs the benchmarks: `python -m counterfoil.ops.bench [NAME ...]`, or `make bench`."""

import argparse
import os
import platform
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ...ledger.errors import StoreError
from . import (
    actions,
    audit,
    breadth,
    budgets,
    console,
    control,
    forwards,
    gates,
    history,
    hook,
    kills,
    large_args,
    peers,
    proxy,
    replicas,
    scale,
    start,
    stress,
    subscribers,
    uploads,
    webhooks,
)
from .children import unwind_on_signals
from .environments import SetupError
from .measurements import DATABASES, LARGEST, BenchReport

# A benchmark puts its servers and processes on the stack, which closes before the next begins.
BENCHMARKS: dict[str, Callable[[BenchReport, ExitStack], None]] = {
    "peers": peers.run,
    "scale": scale.run,
    "tenants": breadth.run_tenants,
    "capabilities": breadth.run_capabilities,
    "sweeping": breadth.run_sweeping,
    "kills": kills.run,
    "actions": actions.run,
    "runs": actions.run_governed,
    "control": control.run,
    "gates": gates.run,
    "backlog": gates.run_backlog,
    "http": actions.run_http,
    "args": large_args.run,
    "replicas": replicas.run,
    "start": start.run,
    "budgets": budgets.run,
    "hook": hook.run,
    "proxy": proxy.run,
    "subscribers": subscribers.run,
    "console": console.run,
    "webhooks": webhooks.run,
    "forwards": forwards.run,
    "uploads": uploads.run,
    "stress": stress.run,
    "pages": webhooks.run_pages,
    "sealing": actions.run_sealed,
    "audit": audit.run,
    "history": history.run,
}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Measures Counterfoil beside its baselines.")
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--rounds", type=int, help="default: 3, or 1 with --quick")
    parser.add_argument("--quick", action="store_true", help="shrink every size, for a smoke run")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the peers' rates as SVG")
    parser.add_argument("--database", choices=DATABASES, help="for a history; default: both")
    parser.add_argument(
        "--largest",
        type=int,
        default=LARGEST,
        metavar="N",
        help=f"how many actions a history is filled with; default: {LARGEST:,}",
    )
    options = parser.parse_args()
    options.names = options.names or list(BENCHMARKS)
    if options.rounds is None:
        options.rounds = 1 if options.quick else 3
    if unknown := sorted(set(options.names) - set(BENCHMARKS)):
        parser.error(f"unknown benchmark: {', '.join(unknown)}. Use: {', '.join(BENCHMARKS)}")
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if options.largest < 1_000:
        parser.error("--largest must be 1000 or more")
    if options.database and {"peers", "history", "console"}.isdisjoint(options.names):
        parser.error("--database is for `peers`, `history` and `console`, so name one too")
    if options.largest != LARGEST and {"history", "console"}.isdisjoint(options.names):
        parser.error("--largest is for `history` and `console`, so name one too")
    if options.chart and "peers" not in options.names:
        parser.error("--chart draws the figures of `peers`, so name that benchmark too")
    if options.chart and (options.chart.is_dir() or not os.access(options.chart.parent, os.W_OK)):
        parser.error(f"cannot write {options.chart}. Name a file in a folder that exists")
    return options


def main() -> None:
    options = _options()
    unwind_on_signals()
    os.environ.pop("COUNTERFOIL_HISTORY", None)  # A benchmark must not fill a real history.
    databases = [options.database] if options.database else DATABASES
    report = BenchReport(options.rounds, options.quick, options.chart, databases, options.largest)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(f"Each figure is the median (lowest to highest) of {options.rounds} alternating rounds.")
    if options.quick:
        print(
            "This is a quick run: it shows that the benchmarks work, and its figures mean little."
        )
    try:
        for name in options.names:
            print(f"\n{name}", flush=True)
            with ExitStack() as exits:
                BENCHMARKS[name](report, exits)
    except (SetupError, StoreError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
