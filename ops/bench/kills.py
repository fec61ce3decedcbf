"""Ten worker kills, and what the receiver then says was done twice or never."""

import random
import time
from contextlib import ExitStack

from . import jobs, receiver
from .children import kill
from .environments import install_peers
from .measurements import BenchReport, wait_until
from .peer_systems import Peer, Starter
from .receiver import Receiver
from .systems import Ours

_JOB = "slow_post"
_ACTIONS_A_KILL = 10
# RQ is the slowest to recover: about a minute after a job's timeout.
_SETTLE_SECONDS = 150
_LOOKING_UP = "Counterfoil, with a look-up"
_ALONE = "Counterfoil, with no look-up"


def run(report: BenchReport, exits: ExitStack) -> None:
    install_peers()
    kills = report.size(10, 2)
    count = kills * _ACTIONS_A_KILL
    print(f"  {kills} kills across {count} actions, in one pass", flush=True)
    # Nothing here is timed, so each recovers while the next is being killed.
    trials = {name: _kill_workers(exits, start, kills, count) for name, start in _SIDES.items()}
    deadline = time.monotonic() + _SETTLE_SECONDS
    faults = {name: _judge(name, *trial, count, deadline) for name, trial in trials.items()}
    twice, never = faults[_LOOKING_UP]
    report.target("duplicates, with or without a look-up", twice + faults[_ALONE][0], at_most=0)
    report.target("lost, with a look-up", never, at_most=0)


def _ours(**more: object) -> Starter:
    capability = {
        "id": _JOB,
        "handler": f"{jobs.__name__}:{_JOB}_async",
        "cost": {"usd": "args.amount"},
        "timeout": "2s",
        "retry": {"attempts": 10},
        **more,
    }
    workers = {"concurrency": 1, "lease": "2s"}
    return lambda exits, url: Ours(exits, url, capabilities=[capability], workers=workers)


def _peer(name: str) -> Starter:
    return lambda exits, url: Peer(exits, name, url, concurrency=1, recover=True)


_SIDES: dict[str, Starter] = {
    "RQ": _peer("RQ"),
    "SAQ": _peer("SAQ"),
    "DBOS": _peer("DBOS"),
    _ALONE: _ours(),
    _LOOKING_UP: _ours(reconcile={"handler": f"{receiver.__name__}:look_up", "every": "1s"}),
}


def _kill_workers(
    exits: ExitStack, start: Starter, kills: int, count: int
) -> tuple[Ours | Peer, Receiver]:
    effects = Receiver(exits)
    system = start(exits, effects.url)
    worker = system.start_worker()  # It comes first, since DBOS's worker makes its tables.
    if isinstance(system, Peer):
        system.start(workers=0)
    system.submit(count, _JOB)
    delays, before = random.Random(0), 0
    for _ in range(kills):
        wait_until(lambda: effects.counts().total() > before)  # noqa: B023
        time.sleep(delays.uniform(0.05, 0.3))
        kill(worker)
        before = effects.counts().total()
        worker = system.start_worker()
    return system, effects


def _judge(
    name: str, system: Ours | Peer, effects: Receiver, count: int, deadline: float
) -> tuple[int, int]:
    def open_() -> int:
        # With no look-up, `unknown` is as far as an action gets without a person.
        if name == _ALONE and isinstance(system, Ours):
            return system.unfinished() - system.count("unknown")
        return system.unfinished()

    while open_() and time.monotonic() < deadline:
        time.sleep(0.25)
    counts = effects.counts()
    twice, never = counts.total() - len(counts), count - len(counts)
    left = "unknown" if name == _ALONE and not open_() else "unfinished"
    print(
        f"    {name}: {twice} duplicates, {never} never performed, "
        f"{system.unfinished()} shown as {left}",
        flush=True,
    )
    return twice, never
