"""The demo's first part: refunds that happen once, whatever goes wrong."""

import asyncio
from contextlib import suppress

from counterfoil import Action

from ...projections.engine.rebuild import rebuild
from .stage import PATIENCE_SECONDS, Stage


async def play(stage: Stage) -> None:
    await _duplicate(stage)
    await _approval(stage)
    await _lost_reply(stage)
    await _budget(stage)
    await _rebuild(stage)
    stage.scene("The provider's own count")
    counts = {order: stage.provider.refunds[order] for order in (1, 2, 3, 4)}
    expected = {1: 1, 2: 1, 3: 1, 4: 0}
    stage.check("orders 1, 2 and 3 had one effect each, and order 4 none", counts, expected)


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
