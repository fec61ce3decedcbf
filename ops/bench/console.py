"""The console's pages and `/metrics` on a long ledger, and what counting a request costs."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import httpx
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..monitoring.traffic import Traffic
from . import jobs
from .measurements import BenchReport, idle_p50_ms, milliseconds
from .systems import BATCH, EVENTS_AN_ACTION, Ours

_WAITING = 25
_TARGET_MS = 100


def run(report: BenchReport, exits: ExitStack) -> None:
    count = report.size(100_000, 100)
    ours = _filled(exits, count)
    web = _signed_in(ours)

    def timed(address: str) -> float:
        return milliseconds(lambda: web.get(address).raise_for_status())

    def times(addresses: dict[str, str]) -> dict[str, Callable[[], float]]:
        return {
            name: partial(idle_p50_ms, partial(timed, address), 9)
            for name, address in addresses.items()
        }

    pages = {
        "overview": "/",
        "actions": "/actions",
        "actions, filtered": "/actions?status=succeeded&capability=nothing_async&since=24h",
        "one action": "/action?id=refund-7",
        "events": "/events",
        "search with many matches": "/actions?q=refund",
        "/metrics": "/metrics",
    }
    medians = report.measure(f"Pages with {count:,} actions", "ms", times(pages))
    report.target("the slowest, ms", max(medians), at_most=_TARGET_MS)
    report.measure("A search that reads every id", "ms", times({"no match": "/actions?q=zz"}))
    for since in (count // 100, count // 2):
        title = f"As of a moment {since:,} actions ago"
        report.measure(title, "ms", _looking_back(timed, EVENTS_AN_ACTION * (count - since)))
    exits.close()  # What follows is measured with nothing else running.
    bare, counted = report.measure(
        "An empty ASGI request",
        "ns",
        {
            "alone": lambda: asyncio.run(_nanoseconds(_answer)),
            "counted for /metrics": lambda: asyncio.run(_nanoseconds(Traffic(_answer, ()))),
        },
    )
    report.target("cost of counting, microseconds", (counted - bare) / 1_000, at_most=5)


def _looking_back(timed: Callable[[str], float], seq: int) -> dict[str, Callable[[], float]]:
    def first() -> float:
        nonlocal seq
        seq -= 1  # Each round asks for a new moment, since the server keeps the last one.
        return timed(f"/?at={seq}")

    return {"the first page": first, "the next": lambda: timed(f"/actions?at={seq}")}


def _filled(exits: ExitStack, count: int) -> Ours:
    handler = f"{jobs.__name__}:nothing_async"
    capabilities = [
        {"id": "nothing_async", "handler": handler},
        {"id": "asks", "handler": handler, "approval": True},
    ]
    ours = Ours(exits, capabilities=capabilities).with_workers()
    for start in range(0, count, BATCH):
        ours.in_bulk(min(BATCH, count - start), "nothing_async")
    ours.submit(_WAITING, "asks")
    return ours


def _signed_in(ours: Ours) -> httpx.Client:
    _, port = ours.serve()
    web = ours.http_client(port, "admin")
    key = web.headers["Authorization"].removeprefix("Bearer ")
    (csrf,) = re.findall(r'name="csrf" value="(\w+)"', web.get("/").text)
    if not web.post("/sign-in", data={"csrf": csrf, "key": key}).is_redirect:
        raise RuntimeError("Could not sign in, and would be timing the sign-in form.")
    return web


async def _answer(scope: Scope, receive: Receive, send: Send) -> None:
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})


async def _nanoseconds(app: ASGIApp, requests: int = 200_000) -> float:
    async def receive() -> Message:
        return {}

    async def send(message: Message) -> None:
        pass

    scope, began = {"path": "/v1/webhooks/calls"}, time.process_time_ns()
    for _ in range(requests):
        await app(scope, receive, send)
    return (time.process_time_ns() - began) / requests
