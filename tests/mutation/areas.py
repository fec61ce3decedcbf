"""What is mutated, and which tests have to notice."""

from typing import NamedTuple

COMMIT_SCRIPT = "ledger/lua/commit.lua"


class Area(NamedTuple):
    sources: list[str]
    tests: list[str]


AREAS = {
    "commit": Area([COMMIT_SCRIPT], ["tests/test_commit_script.py"]),
    "dispatch": Area(
        ["projections/dispatch.py", "workers/drain.py"], ["tests/rules", "tests/test_turns.py"]
    ),
    "budgets": Area(["projections/budgets.py"], ["tests/rules"]),
}
