"""One run with limits, loop checks and a pack of twenty rules, against plain actions."""

from contextlib import ExitStack

from .measuring import Report, rate
from .systems import Ours

_COUNT = 10_000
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
    with ExitStack() as exits:
        plain, governed = Ours(exits).with_workers(), Ours(exits, **_GOVERNED).with_workers()
        plain.in_bulk(500)
        governed.in_bulk(500, run="one")
        without, within = report.measure(
            "In bulk, from the first submit to the last result",
            "a second",
            {
                "Plain": lambda: rate(_COUNT, lambda: plain.in_bulk(_COUNT)),
                "All in one governed run": lambda: rate(
                    _COUNT, lambda: governed.in_bulk(_COUNT, run="one")
                ),
            },
        )
        report.target("ratio", within / without, at_least=0.6)
