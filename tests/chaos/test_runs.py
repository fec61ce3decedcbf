"""Short runs of the whole thing: one with every kind of fault, and one with every planted bug."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from chaos.faults import KINDS
from chaos.plants import PLANTS

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def folder():
    """Under root, PostgreSQL runs as another user, who cannot enter pytest's own folders."""
    with tempfile.TemporaryDirectory() as path:
        os.chmod(path, 0o711)
        yield path


@pytest.fixture
def chaos(folder):
    def run(arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "chaos", "--json", *arguments.split()],
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent), "TMPDIR": folder},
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
    assert report["actions"] + report["losses"]["actions that lost their admission"] >= 500
    assert report["faults"] == dict.fromkeys(KINDS, 1)
    assert report["losses"]["actions that lost events"]
    assert report["load"].keys() >= {
        "admitted with effect none",
        "admitted with effect idempotent",
        "admitted with effect once",
        "admitted with behind",
        "admitted with not_before",
        "admitted with waits_for",
        "amended by approve",
        "approval_counted",
        "approved",
        "forwards at books",
        "forwards at mirror",
        "woken by rate",
        "answers to deny",  # There are so few that a loss could take them all from the log.
        "old ids resubmitted",
        "refused as budget_exceeded",
        "submissions by API",
        "submissions by client",
        "succeeded by reconcile",
        "succeeded by webhook",
        "webhooks order.paid",
    }


def test_the_checker_notices_each_planted_bug(chaos):
    signs = {
        "retry-in-doubt": ("twice", "each had an effect"),
        "ack-unstored": ("lost", "the webhook was answered 200"),
        "keep-holds": ("leaked", "held:"),
        "skip-schema": ("args", "which its schema does not allow"),
        "one-approver": ("unauthorised", "1 of its 2 approvals"),
        "newest-first": ("order", "which was ahead"),
        "ignore-rates": ("rate", "attempts started"),
        "ignore-pauses": ("paused", "starts it"),
        "ignore-after": ("early", "had succeeded"),
        "overdraw-windows": ("window", "lately for"),
        "drop-forwards": ("forwarded", "books lacks it"),
    }
    assert signs.keys() == PLANTS.keys()
    load = "--seed 1 --actions 300 --tenants 1 --workers 1 --faults 1 --kinds kill-store"
    found = chaos(f"{load} --history none --plant {' '.join(signs)}")["violations"]
    for bug, (rule, words) in signs.items():
        assert any(broken == rule and words in text for broken, text in found), bug
