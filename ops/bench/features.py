"""What two features take from the rate of actions: a governed run, and sealing."""

from contextlib import ExitStack

from .measurements import BenchReport
from .systems import Ours

_RULES = [
    {
        "id": f"rule-{n}",
        "priority": n,
        "when": f'args.amount > {1_000 + n} and capability in [nothing, "refund.issue"]',
        "action": "REJECT",
    }
    for n in range(20)
]
_GOVERNED = {
    "rules": [{"rulepack": {"id": "bench", "version": 1, "rules": _RULES}}],
    "runs": {
        "limits": {"tool_calls": 10**9, "output_tokens": 10**9, "usd": 10**9},
        "loops": {"repeats": 2, "then": "refuse"},
    },
}


def run_governed(report: BenchReport) -> None:
    """The run has limits, loop checks and a pack of twenty rules."""
    count = report.size(10_000)
    with ExitStack() as exits:
        plain, governed = Ours(exits).with_workers(), Ours(exits, **_GOVERNED).with_workers()
        plain.in_bulk(count // 20)
        governed.in_bulk(count // 20, run="one")
        without, within = report.measure(
            "In bulk, from the first submit to the last result",
            "a second",
            {
                "Plain": lambda: plain.in_bulk(count),
                "All in one governed run": lambda: governed.in_bulk(count, run="one"),
            },
        )
        report.target("ratio", within / without, at_least=0.6)


def run_sealed(report: BenchReport) -> None:
    count = report.size(10_000)
    with ExitStack() as exits:
        sealed, plain = Ours(exits).with_workers(), Ours(exits, store={}).with_workers()
        sealed.in_bulk(count // 10)
        plain.in_bulk(count // 10)
        sides = {"Sealed": lambda: sealed.in_bulk(count), "Unsealed": lambda: plain.in_bulk(count)}
        with_seals, without = report.measure("Actions in bulk", "a second", sides)
        report.target("cost of sealing, %", 100 * (1 - with_seals / without), at_most=10)
