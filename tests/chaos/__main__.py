"""`make chaos ARGS=...`. Exits 0 if every rule held, and 1 if not."""

import argparse
import gc
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import uvloop

from chaos import memory
from chaos.checker import RULES
from chaos.faults import KINDS, kinds_for
from chaos.histories import HISTORIES
from chaos.plants import PLANTS
from chaos.running import run

_EXAMPLES = 5


def _at_least(least):
    def number(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"give {least} or more")
        return int(text)

    return number


def _options():
    parser = argparse.ArgumentParser("chaos", description="Drives Counterfoil through faults.")
    add = parser.add_argument
    add("--seed", type=int, default=1)
    add("--actions", type=_at_least(1), default=100_000, help="at least so many are submitted")
    add("--faults", type=_at_least(0), default=300)
    add("--workers", type=_at_least(1), default=4)
    add("--tenants", type=_at_least(1), default=4)
    add("--history", choices=HISTORIES, default="postgres")
    add("--kinds", nargs="+", choices=KINDS, metavar="KIND", help=", ".join(KINDS))
    add("--plant", nargs="+", choices=PLANTS, default=[], help="bugs for the checker to find")
    add("--json", action="store_true", help="print the report as one record")
    options = parser.parse_args()
    possible = kinds_for(options.history)
    options.kinds = options.kinds or possible
    if impossible := [kind for kind in options.kinds if kind not in possible]:
        parser.error(f"{impossible[0]} cannot strike with --history {options.history}")
    return options


def _show(report):
    print(
        f"Seed {report['seed']}: {report['actions']:,} actions, {report['events']:,} events and "
        f"{sum(report['faults'].values())} faults in {report['seconds']} s."
    )
    for section in ("faults", "harm", "load", "losses"):
        print(f"\n{section.capitalize()}")
        for name, count in report[section].items():
            print(f"{count:>10,}  {name}")
    age = report["memory"]["oldest worker"]
    print(f"\nMemory, for each fifth of the run. The oldest worker ran for {age} s.")
    for name, unit in memory.UNITS.items():
        sizes, verdict = report["memory"][name].values()
        print(f"{name:>10}  {' '.join(map(str, sizes))} {unit}: {verdict}")
    print("\nRules")
    for rule, wording in RULES.items():
        found = [each.text for each in report["violations"] if each.rule == rule]
        print(f"{f'{len(found):,} BROKEN' if found else 'held':>10}  {wording}")
        for text in found[:_EXAMPLES]:
            print(f"{'':14}{text}")


def main():
    options = _options()
    for name in list(os.environ):
        if name.startswith("COUNTERFOIL_") or name.lower().endswith("_proxy"):
            del os.environ[name]
    gc.set_threshold(100_000)  # The records only grow, and each full search stalls the receiver.
    folder, passed = Path(tempfile.mkdtemp(prefix="chaos-")), False
    try:
        report = uvloop.run(run(folder, options))
        passed = not report["violations"]
    finally:
        if passed:
            shutil.rmtree(folder)
        else:
            print(f"The records and each process's output are in {folder}.", file=sys.stderr)
    if options.json:
        print(json.dumps(report))
    else:
        _show(report)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
