"""What sealing takes from the rate of actions."""

from contextlib import ExitStack

from .measurements import Report, rate
from .systems import Ours


def run(report: Report) -> None:
    count = report.size(10_000)
    with ExitStack() as exits:
        sealed, plain = Ours(exits).with_workers(), Ours(exits, store={}).with_workers()
        sealed.in_bulk(count // 10)
        plain.in_bulk(count // 10)
        with_seals, without = report.measure(
            "Actions in bulk",
            "a second",
            {
                "Sealed": lambda: rate(count, lambda: sealed.in_bulk(count)),
                "Unsealed": lambda: rate(count, lambda: plain.in_bulk(count)),
            },
        )
        report.target("cost of sealing, %", 100 * (1 - with_seals / without), at_most=10)
