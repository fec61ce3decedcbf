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
from ...producers.api.problems import ProblemResponse
from ...producers.api_keys import BadKey, authenticate
from ...projections.ledger import Ledger
from .figures import Figure, families, figures_of
from .health import Diagnosis, HealthCheck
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
                tenants = await self._ledger.store.tenants()
                metrics += await self._of_tenants(tenants, health.workers)
            return metrics
        tenants = [(await authenticate(self._ledger, secret)).tenant]
        if self._token:  # The process serves every tenant, so its figures are for the operator.
            return await self._of_tenants(tenants, None)
        health = await self._health.result()
        return self._of_process(health) + await self._of_tenants(tenants, health.workers)

    def _of_process(self, health: Diagnosis) -> list[Metric]:
        store_up = not isinstance(health.fault, StoreError)
        figures = [Figure("store_up", {}, store_up), Figure("healthy", {}, not health.fault)]
        if store_up:
            figures.append(Figure("workers", {}, len(health.workers or ())))
        return [*families(figures), *(m for part in self._collectors for m in part.collect())]

    async def _of_tenants(self, names: list[str], workers: list[LiveWorker] | None) -> list[Metric]:
        """`workers` are those that the health check found, if it has listed them."""
        if workers is None:
            workers = await live_workers(self._ledger.store) or []
        figures = []
        for start in range(0, len(names), _TENANTS_AT_ONCE):
            some = names[start : start + _TENANTS_AT_ONCE]
            for found in await asyncio.gather(*(self._of_tenant(name, workers) for name in some)):
                figures += found
        return list(families(figures))

    async def _of_tenant(self, name: str, workers: list[LiveWorker]) -> list[Figure]:
        try:
            found = await figures_of(self._ledger.tenant(name), workers)
        except StoreUnavailable:
            raise
        except CounterfoilError:  # One damaged log must not blind the operator to the others.
            found = []
        found.append(Figure("tenant_readable", {}, bool(found)))
        return [figure._replace(labels={"tenant": name} | figure.labels) for figure in found]
