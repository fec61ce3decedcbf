"""The same work on Counterfoil, RQ, SAQ and DBOS, each in several settings. The best counts."""

from collections import defaultdict
from contextlib import ExitStack
from typing import Any, NamedTuple

from . import chart
from .environments import install_peers
from .history import databases
from .measurements import BenchReport, idle_p50_ms
from .peer_systems import Peer, Starter
from .receiver import Receiver
from .settling import Settling
from .systems import WORKERS, Ours

_OURS = "Counterfoil"
_IDLE = "idle"
_TITLES = {
    "nothing": "No-op actions",
    "realistic": "Realistic actions",
    "wait": "Actions that wait 50 ms",
    "post": "HTTP actions",
    _IDLE: "Idle, from submit to result (p50)",
}
_TARGETS: dict[str, dict[str, float]] = {
    "nothing": {"SAQ": 3.5, "DBOS": 15, "RQ": 10},
    "realistic": {"SAQ": 1},
    "wait": {"SAQ": 2, "DBOS": 12, "RQ": 10},
    "post": {"SAQ": 1.5},
}
# Each count is about two seconds' work. The two fast systems get fewer HTTP actions.
_COUNTS = {_OURS: 8_000, "SAQ": 3_000, "RQ": 600, "DBOS": 400}
_HTTP_COUNTS = _COUNTS | {_OURS: 2_000, "SAQ": 1_200}


class _Setting(NamedTuple):
    system: str
    label: str
    works: tuple[str, ...]  # It is tried only where it could be the system's best.
    start: Starter


def _ours(concurrency: int, *works: str) -> _Setting:
    def start(exits: ExitStack, receiver: str) -> Ours:
        return Ours(exits, receiver, workers={"concurrency": concurrency}).with_workers()

    return _Setting(_OURS, f"{WORKERS} workers of {concurrency}", works, start)


def _rq(processes: int, *works: str) -> _Setting:
    start = _starter("RQ", workers=1, processes=processes)
    return _Setting("RQ", f"{processes} SimpleWorkers", works, start)


def _queued(name: str, concurrency: int, *works: str) -> _Setting:
    start = _starter(name, WORKERS, concurrency=concurrency)
    return _Setting(name, f"{WORKERS} workers of {concurrency}", works, start)


def _dbos_direct(concurrency: int, *works: str) -> _Setting:
    start = _starter("DBOS", workers=0, submitters=WORKERS, concurrency=concurrency, direct=True)
    return _Setting("DBOS", f"no queue, {WORKERS} processes of {concurrency}", works, start)


def _starter(name: str, workers: int, submitters: int = 1, **settings: Any) -> Starter:
    return lambda exits, url: Peer(exits, name, url, **settings).start(workers, submitters)


_SETTINGS = (
    _ours(100, "nothing", "wait", "post", _IDLE),
    _ours(250, "nothing", "realistic", "wait"),
    _queued("SAQ", 4, "post", _IDLE),
    _queued("SAQ", 16, "nothing", "realistic", "post"),
    _queued("SAQ", 50, "nothing", "realistic", "wait"),
    _queued("SAQ", 150, "nothing", "wait"),
    _rq(2, "nothing", _IDLE),
    _rq(8, "nothing", "realistic", "post"),
    _rq(32, "nothing", "realistic", "wait", "post"),
    _rq(64, "wait"),
    _dbos_direct(8, "nothing", "realistic", "post", _IDLE),
    _dbos_direct(50, "nothing", "wait"),
    _queued("DBOS", 100, "nothing", "wait"),
)


def run(report: BenchReport, exits: ExitStack) -> None:
    install_peers()
    histories = databases(report, exits)
    settled: dict[str, list[float]] = {name: [] for name in histories}
    samples: dict[str, dict[_Setting, list[float]]] = {work: defaultdict(list) for work in _TITLES}
    for _ in range(report.rounds):
        for setting in _SETTINGS:
            for work, figure in _turn(report, setting).items():
                samples[work][setting].append(figure)
        for name, new_history in histories.items():
            settled[name].append(_with_a_history(report, new_history()))
    rates = {}
    for work, targets in _TARGETS.items():
        best = rates[_TITLES[work]] = _best(report, work, samples[work])
        for peer, times in targets.items():
            report.target(f"times {peer}'s best", best[_OURS] / best[peer], at_least=times)
    medians = report.show("No-ops with a history, until copied and evicted", "a second", settled)
    for name, median in zip(settled, medians, strict=True):
        times = median / rates[_TITLES["nothing"]]["SAQ"]
        report.target(f"{name}, times SAQ's best", times, at_least=2.5)
    best = _best(report, _IDLE, samples[_IDLE])
    report.target("ratio to RQ's", best[_OURS] / best["RQ"], at_most=1)
    report.target("ratio to SAQ's", best[_OURS] / best["SAQ"], at_most=1.25)
    if report.chart:
        report.chart.write_text(chart.bars("Actions a second", rates, _OURS), encoding="utf-8")


def _turn(report: BenchReport, setting: _Setting) -> dict[str, float]:
    """Each turn has a new server and nothing else running, since an idle system still polls."""
    with ExitStack() as exits:
        receiver = Receiver(exits)
        system, figures = setting.start(exits, receiver.url), {}
        for work in setting.works:
            if work == _IDLE:
                figures[work] = idle_p50_ms(system.round_trip_ms, report.size(40, 5))
                continue
            count = report.size((_HTTP_COUNTS if work == "post" else _COUNTS)[setting.system])
            warm_up = count // 5
            system.rate(warm_up, work)
            figures[work] = system.rate(count, work)
            if work == "post" and [*receiver.counts().values()] != [1] * (warm_up + count):
                raise RuntimeError(f"{setting.system} did not send each request once.")
        return figures


def _with_a_history(report: BenchReport, url: str) -> float:
    with ExitStack() as exits:
        system, count = Settling(exits, url, workers={"concurrency": 250}), report.size(20_000)
        system.no_ops(count // 10)
        rate = system.no_ops(count)
        system.require_all_succeeded()
        return rate


def _best(report: BenchReport, work: str, samples: dict[_Setting, list[float]]) -> dict[str, float]:
    named = {f"{setting.system}, {setting.label}": found for setting, found in samples.items()}
    unit, better = ("ms", min) if work == _IDLE else ("a second", max)
    best: dict[str, float] = {}
    for setting, median in zip(samples, report.show(_TITLES[work], unit, named), strict=True):
        best[setting.system] = better(median, best.get(setting.system, median))
    return best
