"""`python -m counterfoil.ops.bench [NAME ...] [--rounds N]`"""

import argparse
import os
import platform

from . import actions, audit, hook, runs, webhooks
from .measuring import Report

BENCHMARKS = {
    "actions": actions.run,
    "runs": runs.run,
    "hook": hook.run,
    "webhooks": webhooks.run,
    "audit": audit.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures Counterfoil beside its baselines.")
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(f"Each figure is the median (lowest to highest) of {options.rounds} alternating rounds.")
    for name in options.names or BENCHMARKS:
        print(f"\n{name}", flush=True)
        BENCHMARKS[name](Report(options.rounds))


if __name__ == "__main__":
    main()
