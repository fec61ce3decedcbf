"""No-op actions against two plain RQ SimpleWorkers."""

import sys
from contextlib import ExitStack

from .measurements import BenchReport, idle_p50_ms
from .peer_systems import Peer
from .systems import WORKERS, Ours

_RQ = "RQ, two SimpleWorkers"


def run(report: BenchReport) -> None:
    bulk, rq_bulk = report.size(10_000), report.size(1_000, 100)
    singly, rq_singly, idle = report.size(2_000), report.size(600), report.size(60, 5)
    with ExitStack() as exits:
        ours = Ours(exits).with_workers()
        rq = Peer(exits, "RQ", "", sys.executable, processes=WORKERS).start(workers=1)
        ours.in_bulk(report.size(500))
        rq.rate(100, "nothing")

        def bytes_each() -> float:
            before = ours.server.redis.info("memory")["used_memory"]
            ours.in_bulk(bulk)
            return float(ours.server.redis.info("memory")["used_memory"] - before) / bulk

        plain, _, theirs = report.measure(
            "In bulk, from the first submit to the last result",
            "a second",
            {
                "Counterfoil": lambda: ours.in_bulk(bulk),
                "Counterfoil, async handler": lambda: ours.in_bulk(bulk, "nothing_async"),
                _RQ: lambda: rq.rate(rq_bulk, "nothing"),
            },
        )
        report.target("ratio", plain / theirs, at_least=10)
        plain, theirs = report.measure(
            "One sequential submitter",
            "a second",
            {
                "Counterfoil": lambda: ours.one_by_one(singly),
                _RQ: lambda: rq.rate(rq_singly, "nothing", "one_by_one"),
            },
        )
        report.target("ratio", plain / theirs, at_least=3)
        plain, theirs = report.measure(
            "Idle, from submit to result (p50)",
            "ms",
            {
                "Counterfoil": lambda: idle_p50_ms(lambda: ours.round_trip_ms("nothing"), idle),
                _RQ: lambda: idle_p50_ms(rq.round_trip_ms, idle),
            },
        )
        report.target("ratio", plain / theirs, at_most=1.5)
        (size,) = report.measure("Redis memory", "bytes an action", {"Counterfoil": bytes_each})
        report.target("KB", size / 1_000, at_most=2)
