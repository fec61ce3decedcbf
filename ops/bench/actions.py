"""No-op actions against two plain RQ SimpleWorkers."""

from contextlib import ExitStack

from .measurements import Report, idle_p50_ms, rate
from .systems import Ours, PlainRq

_RQ = "RQ, two SimpleWorkers"


def run(report: Report) -> None:
    bulk, rq_bulk = report.size(10_000), report.size(1_000, 100)
    singly, rq_singly, idle = report.size(2_000), report.size(600), report.size(60, 5)
    with ExitStack() as exits:
        ours, rq = Ours(exits).with_workers(), PlainRq(exits)
        ours.in_bulk(report.size(500))
        rq.in_bulk(100)

        def bytes_each(count: int = bulk) -> float:
            before = ours.server.redis.info("memory")["used_memory"]
            ours.in_bulk(count)
            return float(ours.server.redis.info("memory")["used_memory"] - before) / count

        plain, _, theirs = report.measure(
            "In bulk, from the first submit to the last result",
            "a second",
            {
                "Counterfoil": lambda: rate(bulk, lambda: ours.in_bulk(bulk)),
                "Counterfoil, async handler": lambda: rate(
                    bulk, lambda: ours.in_bulk(bulk, "nothing_async")
                ),
                _RQ: lambda: rate(rq_bulk, lambda: rq.in_bulk(rq_bulk)),
            },
        )
        report.target("ratio", plain / theirs, at_least=10)
        plain, theirs = report.measure(
            "One sequential submitter",
            "a second",
            {
                "Counterfoil": lambda: rate(singly, lambda: ours.one_by_one(singly)),
                _RQ: lambda: rate(rq_singly, lambda: rq.one_by_one(rq_singly)),
            },
        )
        report.target("ratio", plain / theirs, at_least=3)
        plain, theirs = report.measure(
            "Idle, from submit to result (p50)",
            "ms",
            {
                "Counterfoil": lambda: idle_p50_ms(ours.round_trip, idle),
                _RQ: lambda: idle_p50_ms(rq.round_trip, idle),
            },
        )
        report.target("ratio", plain / theirs, at_most=1.5)
        (size,) = report.measure("Redis memory", "bytes an action", {"Counterfoil": bytes_each})
        report.target("KB", size / 1_000, at_most=2)
