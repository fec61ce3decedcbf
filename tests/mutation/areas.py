"""What is mutated, and which tests have to notice."""

from typing import NamedTuple

COMMIT_SCRIPT = "ledger/lua/commit.lua"


class Area(NamedTuple):
    sources: list[str]
    tests: list[str]


RULES = "tests/rules"
AREAS = {
    "commit": Area([COMMIT_SCRIPT], ["tests/test_commit_script.py"]),
    "dispatch": Area(
        ["projections/dispatch.py", "workers/drain.py"], [RULES, "tests/test_turns.py"]
    ),
    "evidence": Area(
        [
            "projections/evidence.py",
            "projections/outcomes.py",
            "projections/reports.py",
            "projections/transitions.py",
        ],
        [RULES],
    ),
    "replies": Area(
        ["workers/http_replies.py"],
        ["tests/rules/test_statuses.py", "tests/evidence/test_replies.py"],
    ),
    "decisions": Area(["producers/decisions.py", "producers/revisions.py"], [RULES]),
    "admission": Area(["producers/admission.py"], [RULES]),
    "budgets": Area(
        ["projections/budgets.py", "projections/spending.py", "projections/call_holds.py"], [RULES]
    ),
    "deduplication": Area(["producers/repeats.py", "producers/webhooks/storing.py"], [RULES]),
}
