"""Many tenants and many capabilities, against few."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import uvloop

from ...ledger.config.file import load_config
from ...ledger.config.handlers import Builds
from ...producers.actions import admission
from ...producers.actions.validation import validate
from ...producers.reactions import ReactingLedger
from ...producers.requests import parse_request
from ...workers.loop.agenda import MOST_AT_ONCE, ROUND_AT_ONCE
from . import jobs
from .drivers.protocol import in_lanes
from .measurements import BenchReport, idle_p50_ms, milliseconds, rate, wait_until
from .systems import Ours

_ACTIONS_A_TENANT = 10
_SUBMITS_AT_ONCE = 100
_SWEEPS_A_SECOND = 5 * (MOST_AT_ONCE - ROUND_AT_ONCE)  # Of tenants that have something due.


class _Gateway:
    """One ledger admits for every tenant, as the HTTP server's does. A Client has one tenant."""

    def __init__(self, exits: ExitStack) -> None:
        self.ours = ours = Ours(exits).with_workers()
        self._config = load_config(ours.config)
        self._builds = Builds(self._config.folder)
        self._run = exits.enter_context(asyncio.Runner(loop_factory=uvloop.new_event_loop)).run
        self._ledger = self._run(ReactingLedger.open(self._config, ours.server.url, self._builds))
        exits.callback(lambda: self._run(self._ledger.close()))
        self._goals: Counter[str] = Counter()

    async def _submit(self, count: int, tenant: str) -> None:
        requests = [parse_request(self.ours.record("nothing_async")) for _ in range(count)]
        validated = [validate(one, tenant, self._config, self._builds) for one in requests]
        await admission.submit(self._ledger.tenant(tenant), validated, "client")
        self._goals[tenant] += count

    def _is_done(self, tenant: str) -> bool:
        return self.ours.count("succeeded", tenant) == self._goals[tenant]

    def perform(self, count: int, tenants: Sequence[str]) -> None:
        self._run(in_lanes(_SUBMITS_AT_ONCE, partial(self._submit, count), tenants))
        for tenant in dict.fromkeys(tenants):
            wait_until(partial(self._is_done, tenant))

    def lose_every_token(self) -> None:
        self._run(self._ledger.store.tokens.close())


def _names(count: int) -> list[str]:
    return [f"tenant-{number}" for number in range(count)]


def run_tenants(report: BenchReport, _exits: ExitStack) -> None:
    many = report.size(1_000)

    def side(tenants: int) -> float:
        names = _names(tenants) * (many // tenants)
        with ExitStack() as exits:
            gateway = _Gateway(exits)
            gateway.perform(1, names)  # This makes every tenant exist before the timing starts.
            return rate(many * _ACTIONS_A_TENANT, lambda: gateway.perform(_ACTIONS_A_TENANT, names))

    one, spread = report.measure(
        f"{many:,} submissions of {_ACTIONS_A_TENANT} no-op actions",
        "a second",
        {"for one tenant": lambda: side(1), f"for {many:,} tenants": lambda: side(many)},
    )
    report.target("ratio", spread / one, at_least=0.8)


def run_capabilities(report: BenchReport, _exits: ExitStack) -> None:
    count = report.size(10_000)

    def side(capabilities: int) -> float:
        names = [f"job-{number}" for number in range(capabilities)]
        terms = {"handler": f"{jobs.__name__}:nothing_async", "cost": {"usd": "args.amount"}}
        with ExitStack() as exits:
            ours = Ours(exits, capabilities=[{"id": name, **terms} for name in names])

            def perform(size: int) -> None:
                goal = ours.count("succeeded") + size
                ours.client.submit_many(ours.record(names[n % capabilities]) for n in range(size))
                wait_until(lambda: ours.count("succeeded") == goal)

            ours.with_workers()
            perform(count // 10)
            return rate(count, lambda: perform(count))

    few, many = report.measure(
        f"{count:,} no-op actions, of each capability in turn",
        "a second",
        {"50 capabilities": lambda: side(50), "500 capabilities": lambda: side(500)},
    )
    report.target("ratio", many / few, at_least=0.8)


def run_sweeping(report: BenchReport, exits: ExitStack) -> None:
    """Each tenant has one finished action, and so nothing that is due."""
    sides = {count: _Gateway(exits) for count in (report.size(100), report.size(10_000))}
    for count, gateway in sides.items():
        gateway.perform(1, _names(count))
        gateway.lose_every_token()
    # Something is still due until the workers have sealed each new log, in up to four visits.
    time.sleep(4 * max(sides) / _SWEEPS_A_SECOND)

    def found_ms(count: int) -> float:
        tenant = random.choice(_names(count))
        return milliseconds(lambda: sides[count].perform(1, [tenant]))

    seconds, times = 0.2 if report.quick else 5, report.size(20, 2)
    few, many = report.measure(
        "The CPU of two idle workers and Redis",
        "% of a core",
        {f"{n:,} tenants": partial(side.ours.cpu_percent, seconds) for n, side in sides.items()},
    )
    report.target("ratio", many / few, at_most=1.5)
    few, many = report.measure(
        "From submit to result at p50, when the token is lost",
        "ms",
        {f"{n:,} tenants": partial(idle_p50_ms, partial(found_ms, n), times) for n in sides},
    )
    report.target("ratio", many / few, at_most=1.5)
