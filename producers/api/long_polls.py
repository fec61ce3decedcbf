"""Requests that stay open. Each ends when its caller leaves or the server stops."""

import asyncio
from collections.abc import Coroutine
from typing import Annotated, Any, Final, TypeVar

from pydantic import Field, PlainValidator
from starlette.requests import Request

from ...ledger.formats.units import SECOND, parse_duration
from ...projections.queries.actions import get_action, wait_for
from ...projections.queries.records import Action
from .access import Caller
from .messages import Parameters

T = TypeVar("T")

MAX_WAIT_SECONDS: Final = 300


def _seconds(value: object) -> float:
    return min(parse_duration(value) / SECOND, MAX_WAIT_SECONDS)


class WaitQuery(Parameters):
    wait: Annotated[
        float, PlainValidator(_seconds, json_schema_input_type=Annotated[float, Field(ge=0)])
    ] = Field(0, description=f"Seconds to wait for a final status; {MAX_WAIT_SECONDS} at most.")
    stop_for_person: bool = Field(False, description="Stop waiting once it needs a person.")


async def while_wanted(
    request: Request, work: Coroutine[Any, Any, T], *endings: Coroutine[Any, Any, object]
) -> T | None:
    """Runs `work`. Returns None if the caller leaves, the server stops or an ending comes."""
    working = asyncio.create_task(work)
    closing: asyncio.Event = request.app.state.closing
    tasks = [working, *map(asyncio.create_task, (_gone(request), closing.wait(), *endings))]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return None if working.cancelled() else working.result()


async def _gone(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def awaited(caller: Caller, action: Action, query: WaitQuery) -> Action:
    """Waits as the query asks, and returns as much of the action as the caller may read."""
    if query.wait and not action.final:
        ids = [action.action_id]
        wait = wait_for(caller.tenant, ids, query.wait, stop_for_person=query.stop_for_person)
        found = await while_wanted(caller.request, wait, caller.revoked())
        latest = found[0] if found else await get_action(caller.tenant, action.action_id)
        await caller.confirm()
        action = latest.model_copy(update={"replayed": action.replayed})
    return (await caller.readable([action]))[0]
