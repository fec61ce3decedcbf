"""Routes that report on a run, set its limits, or invalidate cached results."""

from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Response
from pydantic import Field

from ...ledger.errors import InputError
from ...ledger.formats.shapes import Id, Shape
from ...projections.queries.records import Admission, Run
from ..actions import cache
from ..runs import capsule_admission, reports
from .access import Agent, Approver
from .messages import answer, takes
from .problems import documented


class UsageReport(Shape):
    report_id: Id = Field(description="A report that is sent again counts once.")
    usage: dict[str, Any] = Field(description="Dimension to amount, since the last report.")


class RunLimits(Shape):
    limits: dict[str, Any] = Field(description="Dimension to amount.")


class Invalidation(Shape):
    capability: str
    args: dict[str, Any] | None = Field(None, description="Without them, every result goes.")
    dependencies: Any = None


def install(app: FastAPI) -> None:
    def post(part: str, route: Callable[..., Any], record: Any, body: Any) -> None:
        app.post(
            f"/v1/runs/{{id:any_id}}/{part}",
            response_model=record,
            responses=documented(400, 401, 403, 409, 413, 503),
            openapi_extra=takes(body=body),
        )(route)

    post("usage", report_usage, Run, UsageReport)
    post("checkpoint", write_checkpoint, Run, {"title": "Checkpoint", "type": "object"})
    post("capsules", admit_capsule, Admission, {"title": "Capsule", "type": "object"})
    post("limits", limit_run, Run, RunLimits)
    app.post(
        "/v1/cache/invalidate",
        status_code=204,
        responses=documented(400, 401, 403, 404, 413, 503),
        openapi_extra=takes(body=Invalidation),
    )(invalidate_cache)


async def report_usage(id: str, caller: Agent) -> Response:
    given = await caller.body(UsageReport)
    run = await reports.report_usage(caller.tenant, id, given.usage, given.report_id, caller.actor)
    return answer(run)


async def write_checkpoint(id: str, caller: Agent) -> Response:
    checkpoint = await caller.json()
    return answer(await reports.write_checkpoint(caller.tenant, id, checkpoint, caller.actor))


async def admit_capsule(id: str, caller: Agent) -> Response:
    """200 with the verdict, whichever it is."""
    if not (capsule := await caller.json()) or not isinstance(capsule, dict):
        raise InputError("The body is empty, or is not an object. Send the capsule itself.")
    return answer(await capsule_admission.admit(caller.tenant, capsule, id, caller.actor))


async def limit_run(id: str, caller: Approver) -> Response:
    """Sets a run's limits. It can raise them, so an agent's key may not."""
    given = await caller.body(RunLimits)
    return answer(await reports.limit_run(caller.tenant, id, given.limits, caller.actor))


async def invalidate_cache(caller: Agent) -> Response:
    given = await caller.body(Invalidation)
    await cache.invalidate(
        caller.tenant, given.capability, given.args, given.dependencies, caller.actor
    )
    return Response(status_code=204)
