"""`/metrics`. The operator's token shows every tenant's figures, and a key shows its own."""

import asyncio
import hmac
import os
from contextlib import suppress
from typing import Final

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from ...ledger.errors import CounterfoilError, InputError, StoreError, StoreUnavailable
from ...ledger.history.log import LogWithHistory
from ...ledger.history.sql import HistoryUnavailable
from ...ledger.history.tables import tenant_names
from ...producers.api.problems import ProblemResponse
from ...producers.api_keys import BadKey, authenticate
from ...projections.ledger import Ledger
from ...projections.queries.history import unless_down
from .figures import Figure, families, figures_of
from .health import Diagnosis, HealthCheck
from .history import history_figures
from .presence import LiveWorker, live_workers

MEDIA_TYPE: Final = "text/plain; version=0.0.4; charset=utf-8"

_TOKEN: Final = "COUNTERFOIL_METRICS_TOKEN"
_MIN_TOKEN_CHARS = 16
_TENANTS_AT_ONCE = 4
_HINT = f"# For the ledger's figures, send `Authorization: Bearer` with a key or {_TOKEN}.\n"


def _operator_token() -> str:
    token = os.environ.get(_TOKEN, "").strip()
    if token and (len(token) < _MIN_TOKEN_CHARS or not token.isascii()):
        raise InputError(
            f"{_TOKEN} must be {_MIN_TOKEN_CHARS} or more ASCII characters. "
            "Make one with `openssl rand -hex 24`."
        )
    return token


class _Scrape(list[Metric]):
    """`generate_latest` takes a collector, but these metrics have been collected already."""

    def collect(self) -> list[Metric]:
        return self


class Metrics:
    def __init__(self, ledger: Ledger, health: HealthCheck, *collectors: Collector) -> None:
        self._ledger = ledger
        self._health = health
        self._token = _operator_token()
        self._collectors = [*collectors, ProcessCollector(registry=None)]

    async def respond(self, request: Request) -> Response:
        given = request.headers.get("authorization", "")
        try:
            metrics = await self._visible_to(given)
        except CounterfoilError as error:
            return ProblemResponse(error)
        text = generate_latest(_Scrape(metrics)).decode()
        return Response(text if given else _HINT + text, media_type=MEDIA_TYPE)

    async def _visible_to(self, authorization: str) -> list[Metric]:
        scheme, _, secret = authorization.partition(" ")
        if (authorization or self._token) and scheme.lower() != "bearer":
            raise BadKey(f"Send the header `Authorization: Bearer` with a key or {_TOKEN}.")
        secret = secret.strip()
        if not authorization:
            return self._of_process(await self._health.result())
        if self._token and hmac.compare_digest(secret.encode(), self._token.encode()):
            metrics = self._of_process(health := await self._health.result())
            with suppress(StoreError):  # The scrape must succeed, to deliver `store_up`.
                metrics += await self._of_tenants(await self._every_tenant(health), health)
            return metrics
        tenants = [(await authenticate(self._ledger, secret)).tenant]
        if self._token:  # The process serves every tenant, so its figures are for the operator.
            return await self._of_tenants(tenants, None)
        health = await self._health.result()
        return self._of_process(health) + await self._of_tenants(tenants, health)

    async def _every_tenant(self, health: Diagnosis) -> list[str]:
        """A store that was flushed lists no tenant, but history still does."""
        store = self._ledger.store
        names = set(await store.tenants())
        if store.history and health.history_bytes is not None:
            names.update(await unless_down(tenant_names(store.history)) or ())
        return sorted(names)

    def _of_process(self, health: Diagnosis) -> list[Metric]:
        store_up = not isinstance(health.fault, StoreError)
        figures = [Figure("store_up", {}, store_up), Figure("healthy", {}, not health.fault)]
        if store_up:
            figures.append(Figure("workers", {}, len(health.workers or ())))
        if self._ledger.store.history:
            figures.append(Figure("history_up", {}, health.history_bytes is not None))
        if health.history_bytes is not None:
            figures.append(Figure("history_size_bytes", {}, health.history_bytes))
        return [*families(figures), *(m for part in self._collectors for m in part.collect())]

    async def _of_tenants(self, names: list[str], health: Diagnosis | None) -> list[Metric]:
        """What a health check has just found out is not asked again."""
        if health is None or (workers := health.workers) is None:
            workers = await live_workers(self._ledger.store) or []
        history_up = health is None or health.history_bytes is not None
        figures = []
        for start in range(0, len(names), _TENANTS_AT_ONCE):
            some = names[start : start + _TENANTS_AT_ONCE]
            scrapes = (self._of_tenant(name, workers, history_up) for name in some)
            for found in await asyncio.gather(*scrapes):
                figures += found
        return list(families(figures))

    async def _of_tenant(
        self, name: str, workers: list[LiveWorker], history_up: bool
    ) -> list[Figure]:
        stopped, tiers, found = False, list[Figure](), list[Figure]()
        try:
            tenant = self._ledger.tenant(name)
            if isinstance(tenant.log, LogWithHistory):
                stopped, tiers = await history_figures(tenant.log, history_up)
            if not stopped:
                reading = figures_of(tenant, workers, history_up)
                # A process asks history before it first reads a tenant, and could wait for ever.
                found = await (unless_down(reading) if tiers and not history_up else reading) or []
        except CounterfoilError as error:  # One damaged log must not hide the others.
            if isinstance(error, StoreUnavailable) and not isinstance(error, HistoryUnavailable):
                raise
        figures = [*found, *tiers, Figure("tenant_readable", {}, bool(found))]
        return [figure._replace(labels={"tenant": name} | figure.labels) for figure in figures]
