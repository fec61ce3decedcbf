"""No-op actions against two plain RQ SimpleWorkers."""

from contextlib import ExitStack

from .measuring import Report, idle_p50_ms, rate
from .systems import Ours, PlainRq

_RQ = "RQ, two SimpleWorkers"


def run(report: Report) -> None:
    with ExitStack() as exits:
        ours, rq = Ours(exits).with_workers(), PlainRq(exits)
        ours.in_bulk(500)
        rq.in_bulk(100)

        def bytes_each(count: int = 10_000) -> float:
            before = ours.server.redis.info("memory")["used_memory"]
            ours.in_bulk(count)
            return float(ours.server.redis.info("memory")["used_memory"] - before) / count

        plain, _, theirs = report.measure(
            "In bulk, from the first submit to the last result",
            "a second",
            {
                "Counterfoil": lambda: rate(10_000, lambda: ours.in_bulk(10_000)),
                "Counterfoil, async handler": lambda: rate(
                    10_000, lambda: ours.in_bulk(10_000, "nothing_async")
                ),
                _RQ: lambda: rate(1_000, lambda: rq.in_bulk(1_000)),
            },
        )
        report.target("ratio", plain / theirs, at_least=10)
        plain, theirs = report.measure(
            "One sequential submitter",
            "a second",
            {
                "Counterfoil": lambda: rate(2_000, lambda: ours.one_by_one(2_000)),
                _RQ: lambda: rate(600, lambda: rq.one_by_one(600)),
            },
        )
        report.target("ratio", plain / theirs, at_least=3)
        plain, theirs = report.measure(
            "Idle, from submit to result (p50)",
            "ms",
            {
                "Counterfoil": lambda: idle_p50_ms(ours.round_trip),
                _RQ: lambda: idle_p50_ms(rq.round_trip),
            },
        )
        report.target("ratio", plain / theirs, at_most=1.5)
        (size,) = report.measure("Redis memory", "bytes an action", {"Counterfoil": bytes_each})
        report.target("KB", size / 1_000, at_most=2)
