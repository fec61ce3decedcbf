"""The scenes of the demo. Each does something on the stage, and checks what it says of it."""

import asyncio
import hmac
import json
import os
import time
from contextlib import suppress
from typing import Any

from counterfoil import Action

from ...projections.history.rebuild import rebuild
from .stage import PATIENCE_SECONDS, SECRET_VARIABLE, Stage

_CALLER = "+12025550100"


async def _refund(stage: Stage, order: int, amount: int) -> Action:
    return await stage.client.submit("refund.issue", {"order": order, "amount": amount})


async def _duplicate(stage: Stage) -> None:
    stage.scene("An agent asks twice for a refund of $20 on order 1")
    await _refund(stage, 1, 20)
    stage.check("the duplicate is absorbed", (await _refund(stage, 1, 20)).replayed, True)
    done = await stage.client.wait("refund-1", PATIENCE_SECONDS)
    stage.check("a worker performs it: receipt re_1", done.receipt and done.receipt.id, "re_1")


async def _approval(stage: Stage) -> None:
    stage.scene("It asks for $150 on order 2, then changes that to $1500")
    asked = await _refund(stage, 2, 150)
    stage.check("over $100 needs an approval", asked.status, "awaiting_approval")
    changed = await _refund(stage, 2, 1500)
    stage.check("the changed arguments are refused", changed.reason, "arguments_changed")
    await stage.client.approve("refund-2", digest=asked.digest, by="operator")
    done = await stage.client.wait("refund-2", PATIENCE_SECONDS)
    seen = (done.status, done.args)
    stage.check("what was approved is what runs", seen, ("succeeded", asked.args))


async def _lost_reply(stage: Stage) -> None:
    kill = ", and the worker is killed with SIGKILL" if stage.has_server else ""
    stage.scene(f"The provider refunds $90 on order 3, but its reply is lost{kill}")
    stage.provider.silent_about.add(3)
    await _refund(stage, 3, 90)
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while 3 not in stage.provider.refunds:
                await asyncio.sleep(0.01)
    if stage.has_server:
        stage.kill_worker()
        stage.start_worker()
    stage.provider.hang_up.set()
    done = await stage.client.wait("refund-3", PATIENCE_SECONDS)
    types = [event.type for event in await stage.client.history("refund-3")]
    stage.check("the outcome is unknown, not guessed", "action.unknown" in types, True)
    seen = done.receipt and (done.receipt.origin, done.attempts)
    stage.check("a look-up recovers the receipt; nothing is sent again", seen, ("reconcile", 1))


async def _budget(stage: Stage) -> None:
    stage.scene("It asks for $300 on order 4, with $240 left of a $500 budget")
    stage.check("the budget says no", (await _refund(stage, 4, 300)).reason, "budget_exceeded")


async def _rebuild(stage: Stage) -> None:
    stage.scene("Every projection is deleted")

    async def everything() -> list[object]:
        budget = await stage.client.budget("refunds")
        return [budget, *[action async for action in stage.client.actions()]]

    before, log = await everything(), stage.tenant.log
    await log.connection.call("DEL", log.keys.state, log.keys.index)
    events, _ = await rebuild(log)
    same = await everything() == before
    stage.check(f"the same state is rebuilt from the log's {events} events", same, True)


async def _effects(stage: Stage) -> None:
    stage.scene("The provider's own count")
    counts = {order: stage.provider.refunds[order] for order in (1, 2, 3, 4)}
    expected = {1: 1, 2: 1, 3: 1, 4: 0}
    stage.check("orders 1, 2 and 3 had one effect each, and order 4 none", counts, expected)


async def _deliver(stage: Stage, call_id: str, event: str, secret: str | None = None) -> int:
    """Posts an event as Retell would, and returns the status of the answer."""
    call = {"call_id": call_id, "from_number": _CALLER}
    body, stamp = json.dumps({"event": event, "call": call}).encode(), time.time_ns() // 10**6
    key = (secret or os.environ[SECRET_VARIABLE]).encode()
    digest = hmac.digest(key, body + b"%d" % stamp, "sha256").hex()
    headers = {"X-Retell-Signature": f"v={stamp},d={digest}"}
    request = stage.api.build_request("POST", "/v1/webhooks/calls", content=body, headers=headers)
    del request.headers["Authorization"]
    return (await stage.api.send(request)).status_code


async def _field(stage: Stage, name: str) -> object:
    return (await stage.api.get("/v1/calls/call-1")).json().get(name)


async def _out_of_order(stage: Stage) -> None:
    stage.scene("A voice provider reports that a call has ended, and only then that it started")
    await _deliver(stage, "call-1", "call_ended")
    await _deliver(stage, "call-1", "call_started")
    stage.check("the phase does not go back", await _field(stage, "phase"), "ended")


async def _repeats(stage: Stage) -> None:
    stage.scene("The call's analysis, which triggers a text message, arrives five times at once")
    statuses = await asyncio.gather(*(_deliver(stage, "call-1", "call_analyzed") for _ in range(5)))
    stage.check("every copy is answered 200", statuses, [200] * 5)
    events = (await stage.api.get("/v1/events?call=call-1")).json().get("items", ())
    stage.check("the call has three events, not seven", len(events), 3)
    ids = [action.action_id async for action in stage.client.actions(capability="sms.send")]
    await stage.client.wait_many(ids, PATIENCE_SECONDS)
    stage.check("the caller gets one message", dict(stage.provider.messages), {_CALLER: 1})


async def _late_transfer(stage: Stage) -> None:
    stage.scene("Word of a started transfer comes late, then a bridge with the wrong signature")
    await _deliver(stage, "call-1", "transfer_started")
    status = await _deliver(stage, "call-1", "transfer_bridged", "not the secret")
    stage.check("the wrong signature gets 401", status, 401)
    query = "transfer=started,cancelled&phase=ended,analyzed&since=24h"
    calls = (await stage.api.get(f"/v1/calls?{query}")).json().get("items", ())
    seen = [call["call_id"] for call in calls]
    stage.check("the call is listed as never put through", seen, ["call-1"])


async def _verdict(stage: Stage, **claim: Any) -> object:
    return (await stage.api.post("/v1/claims", json=claim)).json().get("verdict")


async def _claimed_refund(stage: Stage) -> None:
    stage.scene("An agent refunds $4 on order 5 over HTTP, and reports to the customer")
    action = {"capability": "refund.issue", "args": {"order": 5, "amount": 4}}
    await stage.api.post(f"/v1/actions?wait={PATIENCE_SECONDS}", json=action)
    for words, action_id, amount, expected in (
        ("I refunded $4", "refund-5", 4, "supported"),
        ("I refunded $40", "refund-5", 40, "contradicted"),
        ("I refunded order 6 too", "refund-6", 4, "unproven"),
    ):
        args = {"amount": amount}
        seen = await _verdict(stage, claim="completed", action_id=action_id, args=args)
        stage.check(f'"{words}" is {expected}', seen, expected)
    word = {"outcome": "succeeded", "note": "I am sure of it."}
    response = await stage.api.post("/v1/actions/refund-6/resolve", json=word)
    stage.check("its key cannot write the missing receipt", response.status_code, 403)


async def _claimed_transfer(stage: Stage) -> None:
    stage.scene('It starts a transfer, and says "I connected you"')
    claim = {"transfer_claim": "connected", "call_id": "call-2"}
    await _deliver(stage, "call-2", "transfer_started")
    stage.check("that is unproven", await _verdict(stage, **claim), "unproven")
    await _deliver(stage, "call-2", "transfer_bridged")
    seen = await _verdict(stage, **claim)
    stage.check("it is supported once the provider reports the bridge", seen, "supported")


PARTS = {
    # Refunds happen once, whatever goes wrong.
    "receipts": (_duplicate, _approval, _lost_reply, _budget, _rebuild, _effects),
    # A call's webhooks come late, twice and out of order.
    "webhooks": (_out_of_order, _repeats, _late_transfer),
    # What an agent says is checked against what the ledger holds.
    "outcomes": (_claimed_refund, _claimed_transfer),
}
