"""The demo's third part: what an agent says, checked against what the ledger holds."""

from typing import Any

from .stage import PATIENCE_SECONDS, Stage
from .webhooks import deliver


async def play(stage: Stage) -> None:
    await _refund(stage)
    await _transfer(stage)


async def _verdict(stage: Stage, **claim: Any) -> object:
    return (await stage.api.post("/v1/claims", json=claim)).json().get("verdict")


async def _refund(stage: Stage) -> None:
    stage.scene("An agent refunds $4 on order 5 over HTTP, and reports to the customer")
    action = {"capability": "refund.issue", "args": {"order": 5, "amount": 4}}
    await stage.api.post(f"/v1/actions?wait={PATIENCE_SECONDS}", json=action)
    for words, action_id, amount, expected in (
        ("I refunded $4", "refund-5", 4, "supported"),
        ("I refunded $40", "refund-5", 40, "contradicted"),
        ("I refunded order 6 too", "refund-6", 4, "unproven"),
    ):
        seen = await _verdict(
            stage, claim="completed", action_id=action_id, args={"amount": amount}
        )
        stage.check(f'"{words}" is {expected}', seen, expected)
    word = {"outcome": "succeeded", "note": "I am sure of it."}
    response = await stage.api.post("/v1/actions/refund-6/resolve", json=word)
    stage.check("its key cannot write the missing receipt", response.status_code, 403)


async def _transfer(stage: Stage) -> None:
    stage.scene('It starts a transfer, and says "I connected you"')
    claim = {"transfer_claim": "connected", "call_id": "call-2"}
    await deliver(stage, "call-2", "transfer_started")
    stage.check("that is unproven", await _verdict(stage, **claim), "unproven")
    await deliver(stage, "call-2", "transfer_bridged")
    seen = await _verdict(stage, **claim)
    stage.check("it is supported once the provider reports the bridge", seen, "supported")
