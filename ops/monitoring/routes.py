"""Adds `/healthz` and `/metrics` to an application: the API's, or a worker's."""

from collections.abc import Sequence

from fastapi import FastAPI, Request, Response
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp

from ...producers.api.problems import documented
from ...projections.ledger import Ledger
from ..http.limits import WaitingRoom
from .health import Health, HealthCheck, WorkerCheck
from .metrics import Metrics
from .traffic import Traffic


def monitored(
    app: FastAPI, ledger: Ledger, workers: Sequence[WorkerCheck], room: WaitingRoom
) -> ASGIApp:
    """Returns `app` in a wrapper that counts requests. Serve the wrapper, and not `app`."""
    traffic = Traffic(app, ledger.config.sources_by_id)
    check = HealthCheck(ledger.store, workers)
    figures = Metrics(ledger, check, traffic, room)

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz", response_model=Health, responses=documented(503))
    async def health() -> Response:
        """200 while the store takes writes and this process's workers work. It takes no key."""
        return await check.respond()

    @app.get("/metrics", response_class=PlainTextResponse, responses=documented(401, 503))
    async def metrics(request: Request) -> Response:
        """For Prometheus. With a key, the figures of its tenant are added."""
        return await figures.respond(request)

    return traffic
