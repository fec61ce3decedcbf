"""One run with limits, loop checks and a pack of twenty rules, against plain actions."""

from contextlib import ExitStack

from .measurements import Report, rate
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


def run(report: Report) -> None:
    count = report.size(10_000)
    with ExitStack() as exits:
        plain, governed = Ours(exits).with_workers(), Ours(exits, **_GOVERNED).with_workers()
        plain.in_bulk(count // 20)
        governed.in_bulk(count // 20, run="one")
        without, within = report.measure(
            "In bulk, from the first submit to the last result",
            "a second",
            {
                "Plain": lambda: rate(count, lambda: plain.in_bulk(count)),
                "All in one governed run": lambda: rate(
                    count, lambda: governed.in_bulk(count, run="one")
                ),
            },
        )
        report.target("ratio", within / without, at_least=0.6)
