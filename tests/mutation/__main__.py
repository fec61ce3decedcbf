"""Tries every mutant of the named areas, on a copy of the tree, and prints the counts."""

import argparse
import multiprocessing
import os
import shutil
import sys
import tempfile
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from mutation.areas import AREAS
from mutation.trials import Trials

ROOT = Path(__file__).parents[2]
FOLDERS = ("ledger", "projections", "producers", "workers", "ops")


def copy_tree(copy):
    """A folder `counterfoil` on `sys.path` is found before the installed package."""
    for folder in (*FOLDERS, "tests", "docs"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", copy)
    shutil.copytree(ROOT / "front_door", copy / "counterfoil")
    for folder in FOLDERS:
        (copy / "counterfoil" / folder).symlink_to(copy / folder)


def try_area(area, copy):
    """Runs in a process of its own. Returns how many were killed, and the survivors."""
    os.chdir(copy)
    sys.path.insert(0, str(copy))
    sys.dont_write_bytecode = True  # A cache cannot tell two mutants of one size and second apart.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    quiet = ["-qq", "--tb=no", "--assert=plain", "-W", "ignore::pytest.PytestConfigWarning"]
    # The project's `addopts` hold a flag of pytest-xdist, which is not loaded here.
    options = [*quiet, "-o", "addopts=--import-mode=importlib", f"--basetemp={copy}/temp"]
    trials = Trials(area.sources)
    if pytest.main([*options, *area.tests], plugins=[trials]):
        sys.exit("The mutants were not tried, for the reason above.")
    return len(trials.killed), {(mutant.path, mutant.name) for mutant in trials.survived}


def report(name, killed, survivors):
    """Prints an area's counts and faults. Returns whether it has none."""
    listed = tomllib.loads(Path(__file__).with_name("harmless.toml").read_text())
    harmless = {(path, mutant) for path in AREAS[name].sources for mutant in listed.get(path, ())}
    for path, mutant in sorted(survivors - harmless):
        print(f"  No test notices, in {path}: {mutant}")
    for path, mutant in sorted(harmless - survivors):
        print(f"  In harmless.toml, but killed or gone from {path}: {mutant}")
    print(
        f"{name}: {killed + len(survivors)} mutants, {killed} killed, "
        f"{len(survivors & harmless)} harmless, {len(survivors - harmless)} not accounted for",
        flush=True,
    )
    return survivors == harmless


def main():
    parser = argparse.ArgumentParser(prog="mutation", description=__doc__)
    parser.add_argument("areas", nargs="*", help=f"any of {', '.join(AREAS)}; all by default")
    names = parser.parse_args().areas or list(AREAS)
    if unknown := [name for name in names if name not in AREAS]:
        parser.error(f"{unknown[0]!r} is not an area. Use any of {', '.join(AREAS)}.")
    sound = []
    with tempfile.TemporaryDirectory(prefix="mutants-") as copy:
        copy_tree(Path(copy))
        for name in names:
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                killed, survivors = process.submit(try_area, AREAS[name], Path(copy)).result()
            sound.append(report(name, killed, survivors))
    if not all(sound):
        sys.exit("Add a test for each survivor, or update tests/mutation/harmless.toml.")


try:
    main()
except KeyboardInterrupt:
    sys.exit(130)
