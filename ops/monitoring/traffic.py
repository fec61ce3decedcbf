"""Counts and times HTTP requests. It wraps the whole application, so that webhooks count too.

This is on the webhooks' hot path, so it keeps plain integers. prometheus-client's Counter and
Histogram take locks and look up labels, which makes counting a request cost three times as much.
"""

import logging
from bisect import bisect_left
from collections.abc import Awaitable, Container, Iterator
from dataclasses import dataclass
from itertools import accumulate
from time import perf_counter
from typing import Final

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...producers.api import webhooks
from ..http.connection import DROPPED_WITH
from ..output.logs import ACTIVITY

_BOUNDS: Final = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_WEBHOOKS: Final = f"{webhooks.PREFIX}{{source}}"
_QUIET_SECONDS = 10


@dataclass(slots=True)
class _Tally:
    buckets: list[int]
    seconds: float = 0.0
    logged: int = 0
    quiet_until: float = 0.0


class Traffic:
    """A route is named by its pattern, never by its path, which may hold an id or a secret."""

    def __init__(self, app: ASGIApp, sources: Container[str]) -> None:
        self._app = app
        self._sources = sources
        self._tallies: dict[tuple[str, int], _Tally] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = perf_counter()

        def counting(message: Message) -> Awaitable[None]:
            if "status" in message:  # This starts the response. A stream is timed only to here.
                status = scope.get(DROPPED_WITH) or message["status"]
                self._count(scope, status, perf_counter() - began)
            return send(message)

        await self._app(scope, receive, counting)

    def _count(self, scope: Scope, status: int, seconds: float) -> None:
        if scope["path"].startswith(webhooks.PREFIX):
            route = _WEBHOOKS
        else:
            route = getattr(scope.get("route"), "path_format", "other")
        if (tally := self._tallies.get((route, status))) is None:
            tally = self._tallies[route, status] = _Tally([0] * (len(_BOUNDS) + 1))
        tally.buckets[bisect_left(_BOUNDS, seconds)] += 1
        tally.seconds += seconds
        if status >= 400 and perf_counter() >= tally.quiet_until:
            self._log(scope, route, status, tally)

    def _log(self, scope: Scope, route: str, status: int, tally: _Tally) -> None:
        """Logs one line for many failures, or anyone could fill a disk with bad requests."""
        total, source = sum(tally.buckets), scope["path"].removeprefix(webhooks.PREFIX)
        source = source.partition("/")[0]
        fields = {
            "event": "request_failed",
            "route": route,
            "status": status,
            "source": source if source in self._sources else None,
            "count": total - tally.logged,
        }
        tally.logged, tally.quiet_until = total, perf_counter() + _QUIET_SECONDS
        level = logging.WARNING if status >= 500 else logging.INFO
        ACTIVITY.log(level, "A request was turned down.", extra={"fields": fields})

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily(
            "counterfoil_http_requests", "Requests answered.", labels=["route", "status"]
        )
        latency = HistogramMetricFamily(
            "counterfoil_http_request_seconds", "Time to the start of the answer.", labels=["route"]
        )
        by_route: dict[str, list[_Tally]] = {}
        for (route, status), tally in sorted(self._tallies.items()):
            requests.add_metric([route, str(status)], sum(tally.buckets))
            by_route.setdefault(route, []).append(tally)
        for route, tallies in by_route.items():
            counts = accumulate(map(sum, zip(*(tally.buckets for tally in tallies), strict=True)))
            buckets = list(zip([*map(str, _BOUNDS), "+Inf"], counts, strict=True))
            latency.add_metric([route], buckets, sum(tally.seconds for tally in tallies))
        yield from (requests, latency)
