import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from counterfoil.ledger import ConfigError, InputError
from counterfoil.workers import Failed, Pending, Receipt, Retry, Sandbox

NOWHERE = "http://127.0.0.1:1/refunds"


@pytest.fixture
def sandbox(bare):
    def make(sections=None, network=False, **terms):
        capability = {"id": "refund", "http": {"url": NOWHERE}, **terms}
        bare.configure(capability, store={"queue_url": "unix:///none"}, **sections or {})
        return bare.exits.enter_context(Sandbox(bare.config, network=network))

    return make


def status_after_drain(box, action_id="a"):
    box.drain()
    return box.client.action(action_id).status


def test_nothing_happens_until_the_drain_and_then_everything_does(sandbox, bare):
    box, effects = sandbox(concurrency=7), []
    box.replace("refund", effects.append)
    box.client.submit_many({"capability": "refund", "action_id": n} for n in range(30))
    assert effects == []
    box.drain()
    assert len(effects) == len(list(box.client.actions(status="succeeded"))) == 30
    assert not (bare.folder / ".counterfoil").exists()


def test_a_stand_in_for_a_model_still_has_no_effect(sandbox):
    model = {"id": "m", "model_tag": "m", "base_url": NOWHERE}
    box = sandbox({"models": [model]}, http=None, models=["m"], cache={"ttl": "1h"})
    box.replace("refund", lambda args: {"text": "Paris"})
    asked = box.client.submit("refund", {"prompt": "Capital of France?"})
    assert status_after_drain(box, asked.action_id) == "succeeded"


def test_http_needs_a_stand_in_or_leave(sandbox, receiver):
    closed = sandbox()
    closed.client.submit("refund", action_id="a")
    with pytest.raises(ConfigError, match="would reach the network"):
        closed.drain()
    assert closed.client.action("a").attempts == 0

    allowed = sandbox(network=True, http={"url": receiver.url})
    allowed.client.submit("refund", action_id="a")
    assert status_after_drain(allowed) == "succeeded"


def test_a_lost_reply_is_unknown_until_the_look_up_is_due(sandbox):
    box, effects = sandbox(reconcile={"handler": "absent:find", "after": "2m"}), []
    box.replace("refund", effects.append, reconcile=lambda args: Receipt(id="re_1"))
    box.lose_reply("refund")
    box.client.submit("refund", action_id="a")
    assert status_after_drain(box) == "unknown"
    box.advance("1m")
    assert status_after_drain(box) == "unknown"
    box.advance(timedelta(minutes=1))
    assert status_after_drain(box) == "succeeded"
    assert (box.client.action("a").receipt.origin, len(effects)) == ("reconcile", 1)


def test_an_idempotent_action_is_sent_again_with_its_key_after_the_backoff(sandbox):
    box, keys = sandbox(effect="idempotent", retry={"backoff": "10m"}), []
    box.replace("refund", lambda args, ctx: keys.append(ctx.idempotency_key))
    box.lose_reply("refund")
    box.client.submit("refund", action_id="a")
    assert status_after_drain(box) == "unknown"
    box.advance("13m")
    assert status_after_drain(box) == "succeeded"
    assert keys == [keys[0]] * 2


def test_the_clock_expires_approvals_and_pending_results(sandbox):
    box = sandbox(approval="args.big == true", approval_ttl="24h", settle_within="7d")
    box.replace("refund", lambda args: Pending())
    box.client.submit("refund", {"big": True}, action_id="a")
    box.client.submit("refund", {"big": False}, action_id="b")
    box.drain()
    box.advance("25h")
    assert (status_after_drain(box), box.client.action("b").status) == ("cancelled", "running")
    box.advance("6d")
    assert status_after_drain(box, "b") == "unknown"


def test_the_very_next_submission_sees_the_new_day_and_no_other_clock_moves(sandbox):
    budgets = {"budgets": [{"id": "daily", "limits": {"actions": 1}, "per": "day"}]}
    box, other = sandbox(budgets, start_within="1h"), sandbox()
    box.replace("refund", lambda args: None)
    for day in range(4):
        action = box.client.submit("refund", action_id=day)
        assert action.status == "queued"
        assert action.created_at - datetime.now(UTC) > timedelta(days=day, hours=-1)
        box.advance("1d")
    assert (box.now - other.now).days in (3, 4) and other.now <= datetime.now(UTC)


def test_an_open_circuit_holds_work_until_its_cooldown(sandbox):
    box = sandbox(circuit={"failures": 1, "cooldown": "1h"}, retry={"backoff": 0})

    def busy(args):
        raise Retry("Busy.")

    box.replace("refund", busy)
    box.client.submit("refund", action_id="a")
    assert status_after_drain(box) == "queued" and box.client.circuit("refund").state == "OPEN"
    box.replace("refund", lambda args: None)
    box.advance("1h")
    assert status_after_drain(box) == "succeeded"


def test_a_toolbox_leaves_its_own_store_and_functions_alone(make_tools):
    tools = make_tools(url="memory://real")

    @tools.tool(action_id="refund-{args.order}", approval="args.amount > 100")
    def refund(order: int, amount: float):
        return "real"

    with Sandbox(tools) as box:
        box.replace(refund, lambda amount: amount)
        with tools:
            assert refund(7, 20)["output"] == 20
        assert refund(8, 500)["status"] == "awaiting_approval"
        box.client.approve("refund-8", by="manager")
        assert status_after_drain(box, "refund-8") == "succeeded"
    assert list(tools.client.actions()) == []
    assert refund(7, 20)["output"] == "real"


def test_a_call_skips_the_waits_for_retries_and_look_ups(tools):
    def find(order: int):
        return Receipt(id=f"re_{order}")

    terms = {"retry": {"backoff": "1h"}, "reconcile": {"handler": find, "after": "1h"}}

    @tools.tool(action_id="a", wait="1d", **terms)
    async def refund(order: int, ctx):
        if ctx.attempt == 1:
            raise Retry("Busy.")
        raise TimeoutError

    with Sandbox(tools) as box:
        assert asyncio.run(refund(7))["status"] == "succeeded"
        action = box.client.action("a")
        assert (action.attempts, action.receipt.id) == (2, "re_7")


def test_tools_can_be_nested_and_called_from_many_threads(tools):
    @tools.tool(action_id="inner-{args.n}")
    def inner(n: int):
        raise Failed("No.")

    @tools.tool(action_id="outer-{args.n}")
    def outer(n: int):
        return inner(n)["status"]

    with Sandbox(tools), ThreadPoolExecutor(4) as pool:
        assert [answer["output"] for answer in pool.map(outer, [1, 1, 2, 3])] == ["failed"] * 4


def test_mistakes_are_named(sandbox, bare):
    box = sandbox()
    for mistake, cause in (
        (lambda: box.replace("refnd", print), "Did you mean 'refund'"),
        (lambda: box.replace("refund", {"id": 1}), "takes a function"),
        (lambda: box.lose_reply("refund", 0), "1 or more"),
        (lambda: box.advance(-1), "not a duration"),
        (Sandbox(bare.config).drain, "not open"),
    ):
        with pytest.raises(InputError, match=cause):
            mistake()


def test_an_async_test_can_drain_an_async_tool(tools):
    @tools.tool(action_id="a", approval=True)
    async def refund():
        return "done"

    async def test(box):
        async with tools:
            await refund()
            box.client.approve("a", by="manager")
            return status_after_drain(box)

    with Sandbox(tools) as box:
        assert asyncio.run(test(box)) == "succeeded"
