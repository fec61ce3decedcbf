"""What is mutated, and which tests have to notice."""

from typing import NamedTuple

COMMIT_SCRIPT = "ledger/store/lua/commit.lua"


class Area(NamedTuple):
    sources: list[str]
    tests: list[str]


# The rules in each of these places are kept in a table, which must be loaded again with a mutant.
TABLES = {
    "projections/gates/": "projections/gates/registry.py",
    "projections/gates/waking.py": "projections/engine/reactions.py",
    "projections/limits/rolling.py": "projections/kinds.py",
    "producers/actions/decisions/": "producers/actions/decisions/command.py",
}
RULES = "tests/rules"
AREAS = {
    "commit": Area([COMMIT_SCRIPT], ["tests/store/test_commit_script.py"]),
    "dispatch": Area(
        [
            "projections/gates/dispatch.py",
            "projections/queries/due.py",
            "workers/actions/dispatcher.py",
        ],
        ["tests/workers/test_turns.py", "tests/workers/test_due.py", RULES],
    ),
    "gates": Area(
        [
            f"projections/gates/{name}.py"
            for name in (
                "circuit",
                "concurrency",
                "dependency",
                "order",
                "pause",
                "rate",
                "registry",
                "schedule",
                "waking",
            )
        ],
        [RULES],
    ),
    "evidence": Area(
        [
            "projections/actions/evidence.py",
            "projections/actions/outcomes.py",
            "projections/actions/reports.py",
            "projections/actions/transitions.py",
        ],
        [RULES],
    ),
    "replies": Area(
        ["workers/executors/http/replies.py"],
        ["tests/rules/test_statuses.py", "tests/executors/test_replies.py"],
    ),
    "decisions": Area(
        [
            *(
                f"producers/actions/decisions/{name}.py"
                for name in (
                    "__init__",
                    "approvals",
                    "command",
                    "context",
                    "request",
                    "resolutions",
                    "retries",
                )
            ),
            "producers/actions/revisions.py",
        ],
        [RULES],
    ),
    "amendments": Area(
        [f"producers/actions/{name}.py" for name in ("amendments", "reentry", "reservations")],
        [RULES],
    ),
    "admission": Area(
        ["producers/actions/admission.py", "producers/actions/budget_checks.py"], [RULES]
    ),
    "reactions": Area(["projections/engine/reactions.py"], [RULES]),
    "budgets": Area(
        [
            "projections/limits/budgets.py",
            "projections/limits/rolling.py",
            "projections/actions/costs.py",
            "projections/models/holds.py",
        ],
        [RULES],
    ),
    "deduplication": Area(
        ["producers/actions/repeats.py", "producers/webhooks/command.py"], [RULES]
    ),
}
