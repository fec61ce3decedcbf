"""The demo's second part: a call whose webhooks come late, twice and out of order."""

import asyncio
import hmac
import json
import os
import time

from .stage import PATIENCE_SECONDS, SECRET_VARIABLE, Stage

_CALLER = "+12025550100"


async def deliver(stage: Stage, call_id: str, event: str, secret: str | None = None) -> int:
    """Posts an event as Retell would, and gives the status of the answer."""
    call = {"call_id": call_id, "from_number": _CALLER}
    body, stamp = json.dumps({"event": event, "call": call}).encode(), time.time_ns() // 10**6
    key = (secret or os.environ[SECRET_VARIABLE]).encode()
    digest = hmac.digest(key, body + b"%d" % stamp, "sha256").hex()
    request = stage.api.build_request(
        "POST",
        "/v1/webhooks/calls",
        content=body,
        headers={"X-Retell-Signature": f"v={stamp},d={digest}"},
    )
    del request.headers["Authorization"]
    return (await stage.api.send(request)).status_code


async def play(stage: Stage) -> None:
    await _out_of_order(stage)
    await _repeats(stage)
    await _transfer(stage)


async def _field(stage: Stage, name: str) -> object:
    return (await stage.api.get("/v1/calls/call-1")).json().get(name)


async def _out_of_order(stage: Stage) -> None:
    stage.scene("A voice provider reports that a call has ended, and only then that it started")
    await deliver(stage, "call-1", "call_ended")
    await deliver(stage, "call-1", "call_started")
    stage.check("the phase does not go back", await _field(stage, "phase"), "ended")


async def _repeats(stage: Stage) -> None:
    stage.scene("The call's analysis, which triggers a text message, arrives five times at once")
    statuses = await asyncio.gather(*(deliver(stage, "call-1", "call_analyzed") for _ in range(5)))
    stage.check("every copy is answered 200", statuses, [200] * 5)
    events = (await stage.api.get("/v1/events?call=call-1")).json().get("items", ())
    stage.check("the call has three events, not seven", len(events), 3)
    ids = [action.action_id async for action in stage.client.actions(capability="sms.send")]
    await stage.client.wait_many(ids, PATIENCE_SECONDS)
    stage.check("the caller gets one message", dict(stage.provider.messages), {_CALLER: 1})


async def _transfer(stage: Stage) -> None:
    stage.scene("Word of a started transfer comes late, then a bridge with the wrong signature")
    await deliver(stage, "call-1", "transfer_started")
    status = await deliver(stage, "call-1", "transfer_bridged", "not the secret")
    stage.check("the wrong signature gets 401", status, 401)
    query = "transfer=started,cancelled&phase=ended,analyzed&since=24h"
    calls = (await stage.api.get(f"/v1/calls?{query}")).json().get("items", ())
    seen = [call["call_id"] for call in calls]
    stage.check("the call is listed as never put through", seen, ["call-1"])
