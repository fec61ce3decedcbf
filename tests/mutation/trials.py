"""A pytest plugin that collects the tests once, and then runs them against each mutant in a fork.

Starting Python and collecting take seconds, and a test of a rule takes a millisecond. So each fork
reloads only the mutated module, and stops at the first test that fails. It runs only the tests that
reach the mutated line, or all if none does, as with a constant.
"""

import gc
import importlib
import os
import signal
import sys
from collections import defaultdict
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from mutation.areas import COMMIT_SCRIPT, TABLES
from mutation.mutants import Mutant, mutants_of

_CPU_SECONDS = 30  # A mutant can loop for ever. The tests of an area take under ten seconds.
_WALL_SECONDS = 120


class Trials:
    def __init__(self, sources):
        self.killed = []
        self.survived = []
        self._sources = sources

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        if session.testsfailed:
            pytest.exit("The tests could not be collected.")
        tests = list(session.items)
        if COMMIT_SCRIPT not in self._sources:  # The script is read only once in a process.
            runtestprotocol(tests[0], False, None)  # So that no fork has to warm the libraries up.
        for path in self._sources:
            # If the tests failed with no change at all, every mutant would count as killed.
            source = Path(path).read_text()
            failed, reached = _try(Mutant(path, "", source), tests, _note_lines)
            if failed:
                pytest.exit(f"With {path} unchanged, this fails: {failed}")
            for mutant in mutants_of(path):
                pairs = zip_longest(source.splitlines(), mutant.source.splitlines())
                line = next((n for n, (old, new) in enumerate(pairs, 1) if old != new), 0)
                near = [test for test in tests if line in reached[test.nodeid]]
                failed, _ = _try(mutant, near or tests)
                (self.killed if failed else self.survived).append(mutant)
                # The next mutant is in the same lines, so the same test is likely to kill it.
                tests.sort(key=lambda test, failed=failed: test.nodeid != failed)
        return True


def _try(mutant, tests, before=None):
    """Gives the id of the first test that fails, or "", and the lines noted for each test."""
    file = Path(mutant.path)
    original = file.read_text()
    file.write_text(mutant.source)
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            if before:
                before(mutant.path, writer)
            _run(mutant, tests, writer)
        finally:
            os._exit(1)
    os.close(writer)
    try:
        with open(reader) as progress:
            said = progress.read().splitlines()
        passed = os.waitpid(child, 0)[1] == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)  # With any Redis server that its tests started.
        file.write_text(original)
    reached, begun = defaultdict(set), ""
    for entry in said:
        if entry.isdigit():
            reached[begun].add(int(entry))
        else:
            begun = entry
    return "" if passed else begun, reached


def _note_lines(path, progress):
    def note(frame, _event, _argument):
        os.write(progress, b"%d\n" % (frame.f_lineno or 0))
        return note

    sys.settrace(lambda frame, *_: note if frame.f_code.co_filename.endswith(path) else None)


def _run(mutant, tests, progress):
    os.setpgid(0, 0)
    gc.disable()  # A collection would copy all the memory that the fork shares.
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    signal.alarm(_WALL_SECONDS)
    os.write(progress, b"the import\n")
    if mutant.path.endswith(".py"):
        _reload(mutant.path)
    for folder, table in TABLES.items():
        if mutant.path.startswith(folder):
            _reload(table)
    for test, following in zip(tests, [*tests[1:], None], strict=True):
        os.write(progress, f"{test.nodeid}\n".encode())
        if any(report.failed for report in runtestprotocol(test, False, following)):
            return
    os._exit(0)


def _reload(path):
    """Also replaces what other modules took from it with `from ... import`."""
    name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    module = importlib.import_module(f"counterfoil.{name}")
    before = dict(vars(module))
    importlib.reload(module)
    changed = {key: new for key, new in vars(module).items() if new is not before.get(key)}
    for other in list(sys.modules.values()):
        names = getattr(other, "__dict__", {})
        for key in changed.keys() & names.keys():
            if key in before and names[key] is before[key] and not key.startswith("__"):
                names[key] = changed[key]
