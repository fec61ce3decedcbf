"""Short runs of the whole thing: one with every kind of fault, and one for each planted bug."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from chaos.faults import KINDS

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def chaos(tmp_path):
    def run(arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "chaos", "--json", *arguments.split()],
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent), "TMPDIR": tmp_path},
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            report = json.loads(process.communicate()[0])
        finally:
            with suppress(ProcessLookupError):  # Its servers too, if the test was cut short.
                os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode == bool(report["violations"])
        return report

    return run


def test_every_rule_holds_through_every_kind_of_fault(chaos):
    report = chaos(f"--seed 1 --actions 500 --tenants 2 --faults {len(KINDS)}")
    assert report["violations"] == []
    assert report["actions"] >= 500
    assert report["faults"] == dict.fromkeys(KINDS, 1)
    assert report["load"].keys() >= {
        "admitted with effect none",
        "admitted with effect idempotent",
        "admitted with effect once",
        "approved",
        "cancelled as approval_denied",
        "refused as budget_exceeded",
        "submissions by API",
        "submissions by client",
        "succeeded by reconcile",
        "succeeded by webhook",
        "webhooks order.paid",
    }


@pytest.mark.parametrize(
    ("bug", "faults", "rule"),
    [
        ("retry-in-doubt", "--faults 0", "twice"),
        ("ack-unstored", "--faults 1 --kinds kill-store", "lost"),
        ("keep-holds", "--faults 0", "leaked"),
    ],
)
def test_the_checker_notices_a_planted_bug(chaos, bug, faults, rule):
    report = chaos(f"--seed 1 --actions 300 --tenants 1 --workers 1 --plant {bug} {faults}")
    assert rule in {broken for broken, _ in report["violations"]}
