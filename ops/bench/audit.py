"""Rebuild, verify and export, on a log that real workers wrote."""

import shutil
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any

import uvloop
from pydantic import BaseModel, Json

from ...ledger.audit.findings import Expected
from ...ledger.audit.log_reader import verify_log
from ...ledger.store.connection import Connection
from ...ledger.store.keys import Keys
from ...ledger.store.log import Log
from ...projections.engine.rebuild import rebuild
from ..processes import command_line
from .measurements import BenchReport, peak_megabytes, rate
from .systems import EVENTS_AN_ACTION, TENANT, Ours


class _Envelope(BaseModel):
    v: int
    at: int
    prev: int
    type: str
    subject: str
    actor: str
    data: Json[dict[str, Any]]
    body: str


def run(report: BenchReport, exits: ExitStack) -> None:
    events = report.size(10**6)
    ours = Ours(exits).with_workers()
    _fill(ours, events // 10)
    small = _peaks(ours)
    _fill(ours, events)
    size = ours.count_events()
    bare, rebuilding, verifying = report.measure(
        f"On {size:,} events",
        "a second",
        {
            "Read and validate with pydantic": lambda: rate(size, lambda: _bare_loop(ours)),
            "rebuild": lambda: rate(size, lambda: _on_log(ours, rebuild)),
            "verify": lambda: rate(size, lambda: _on_log(ours, _verify)),
        },
    )
    report.target("rebuild, ratio", rebuilding / bare, at_least=0.4)
    report.target("verify, ratio", verifying / bare, at_least=0.4)
    print("  Peak memory, on a tenth of the log and on all of it")
    for name, peak in _peaks(ours).items():
        print(f"    {name}: {small[name]:.0f} MB, then {peak:.0f} MB")
        report.target("ratio", peak / small[name], at_most=1.2)


def _fill(ours: Ours, events: int) -> None:
    while (lacking := events - ours.count_events()) > 0:
        ours.in_bulk(min(20_000, -(-lacking // EVENTS_AN_ACTION)), "nothing_async")


def _bare_loop(ours: Ours) -> None:
    key, start = Keys.of(TENANT).log, b"-"
    server: Any = ours.server.redis
    while page := server.xrange(key, start, count=2_000):
        for _, fields in page:
            _Envelope.model_validate({name.decode(): value for name, value in fields.items()})
        start = b"(" + page[-1][0]


def _on_log(ours: Ours, work: Callable[[Log], Awaitable[object]]) -> None:
    async def connected() -> None:
        connection = Connection(ours.server.url)
        try:
            await work(Log(connection, TENANT))
        finally:
            await connection.close()

    uvloop.run(connected())


async def _verify(log: Log) -> None:
    if problems := (await verify_log(log, Expected())).problems:
        raise RuntimeError(problems[0].text)


def _peaks(ours: Ours) -> dict[str, float]:
    """Runs each command in a process of its own, and returns its peak memory in megabytes."""
    store = ("--config", str(ours.config), "--url", ours.server.url, "--tenant", TENANT)
    folder = ours.folder / "export"
    commands = {
        "export": ("export", str(folder), *store),
        "verify": ("verify", *store),
        "verify DIR": ("verify", str(folder)),
    }
    peaks = {name: peak_megabytes(command_line(*words)) for name, words in commands.items()}
    shutil.rmtree(folder)
    return peaks
