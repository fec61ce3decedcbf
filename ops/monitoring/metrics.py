"""`/metrics`, and who sees what of it."""

import asyncio
import hmac
import os
from collections.abc import Iterable, Iterator, Sequence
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
from .health import Health, HealthCheck
from .presence import LiveWorker, live_workers

MEDIA_TYPE: Final = "text/plain; version=0.0.4; charset=utf-8"

_TOKEN: Final = "COUNTERFOIL_METRICS_TOKEN"
_MIN_TOKEN_CHARS = 16
_TENANTS_AT_ONCE = 4
_HINT = f"# For the ledger's figures, send `Authorization: Bearer` with a key or {_TOKEN}.\n"


def operator_token() -> str:
    token = os.environ.get(_TOKEN, "").strip()
    if token and (len(token) < _MIN_TOKEN_CHARS or not token.isascii()):
        raise InputError(
            f"{_TOKEN} must be {_MIN_TOKEN_CHARS} or more ASCII characters. "
            "Make one with `openssl rand -hex 24`."
        )
    return token


class _Collected:
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[Metric]:
        yield from self._metrics


class Metrics:
    def __init__(
        self, ledger: Ledger, health: HealthCheck, collectors: Sequence[Collector]
    ) -> None:
        self._ledger = ledger
        self._health = health
        self._token = operator_token()
        self._collectors = [*collectors, ProcessCollector(registry=None)]

    async def respond(self, request: Request) -> Response:
        given = request.headers.get("authorization", "")
        try:
            metrics = await self._visible_to(given)
        except CounterfoilError as error:
            return ProblemResponse(error)
        text = generate_latest(_Collected(metrics)).decode()
        return Response(text if given else _HINT + text, media_type=MEDIA_TYPE)

    async def _visible_to(self, authorization: str) -> list[Metric]:
        scheme, _, secret = authorization.partition(" ")
        if (authorization or self._token) and scheme.lower() != "bearer":
            raise BadKey(f"Send the header `Authorization: Bearer` with a key or {_TOKEN}.")
        secret = secret.strip()
        if not authorization:
            return await self._of_process()
        if self._token and hmac.compare_digest(secret.encode(), self._token.encode()):
            metrics = await self._of_process()
            with suppress(StoreError):  # `store_up` tells of it, and a failed scrape could not.
                metrics += await self._of_tenants(await self._ledger.store.tenants())
            return metrics
        own = await self._of_tenants([(await authenticate(self._ledger, secret)).tenant])
        # The process serves every tenant, so with a token set, its traffic is the operator's.
        return own if self._token else await self._of_process() + own

    async def _of_process(self) -> list[Metric]:
        health = await self._health.result()
        figures = [
            Figure("store_up", {}, not isinstance(health, StoreError)),
            Figure("healthy", {}, isinstance(health, Health)),
        ]
        if not isinstance(health, StoreError):
            figures.append(Figure("workers", {}, len(await self._workers())))
        return [*families(figures), *(m for part in self._collectors for m in part.collect())]

    async def _workers(self) -> list[LiveWorker]:
        try:
            return await live_workers(self._ledger.store)
        except StoreError:  # With the queue down, none can take work.
            return []

    async def _of_tenants(self, names: list[str]) -> list[Metric]:
        workers, figures = await self._workers(), []
        for start in range(0, len(names), _TENANTS_AT_ONCE):
            some = names[start : start + _TENANTS_AT_ONCE]
            for found in await asyncio.gather(*(self._of_tenant(name, workers) for name in some)):
                figures += found
        return list(families(figures))

    async def _of_tenant(self, name: str, workers: list[LiveWorker]) -> list[Figure]:
        try:
            found = [figure async for figure in figures_of(self._ledger.tenant(name), workers)]
        except StoreUnavailable:
            raise
        except CounterfoilError:  # One damaged log must not blind the operator to the others.
            found = []
        found.append(Figure("tenant_readable", {}, bool(found)))
        return [figure._replace(labels={"tenant": name} | figure.labels) for figure in found]
