import pytest

from counterfoil.ledger.store.keys import Keys
from support import eventually
from support.api import problem
from support.project import reaches

S, U, C = "supported", "unproven", "contradicted"


def judge(caller, claim="completed", action_id="a", **more):
    response = caller.post("/v1/claims", json={"claim": claim, "action_id": action_id, **more})
    assert response.status_code == 200, response.text
    return response.json()


@pytest.fixture
def refunded(shop):
    shop.worker()
    client = shop.client()
    args = {"order": 1, "amount": 40, "to": {"id": 7, "vip": True}, "items": [1, 2]}
    client.submit("refund", args, action_id="a", run="r1")
    reaches(client, "a", "succeeded")
    return client


def test_each_claim_is_judged_by_the_status(shop, agent):
    shop.worker()
    client = shop.client()
    for then in ("succeed", "decline", "crash", "garble", "accept"):
        client.submit("refund", {"order": 1, "then": then}, action_id=then)
    client.submit("payout", action_id="asking"), client.submit("nothing", action_id="refused")
    client.submit("payout", action_id="denied"), client.deny("denied")
    client.wait_many(["succeed", "decline", "crash", "garble"], stop_for_person=True)
    eventually(lambda: client.action("accept").pending_id)
    claims = ("completed", "failed", "pending", "unknown")
    for action_id, expected in {
        "succeed": [S, C, C, C],
        "decline": [C, S, C, C],
        "refused": [C, S, C, C],
        "denied": [C, S, C, C],
        "asking": [C, U, S, S],
        "accept": [U, U, S, S],
        "crash": [U, U, S, S],
        "absent": [U, U, U, U],
    }.items():
        verdicts = [judge(agent, claim, action_id) for claim in claims]
        assert [found["verdict"] for found in verdicts] == expected, action_id
        assert all(bool(found["evidence"]) == (action_id != "absent") for found in verdicts)
        assert ("no receipt exists" in verdicts[0]["reasons"][0]) == (action_id != "succeed")
    assert judge(agent, "failed", "garble")["verdict"] != S


def test_completed_needs_the_receipt_for_the_claimed_values(refunded, agent):
    true = judge(agent, id=7, capability="refund", run="r1", args={"amount": 40.0, "to": {"id": 7}})
    assert (true["id"], true["verdict"]) == (7, S) and "re_1" in true["reasons"][0]
    assert refunded.history("a")[-1].seq in true["evidence"]
    for more, verdict, named in [
        ({"args": {"amount": 4}}, C, "args.amount"),
        ({"args": {"amount": "40"}}, C, "args.amount"),
        ({"args": {"order": True}}, C, "args.order"),
        ({"args": {"to": {"vip": 1}}}, C, "args.to.vip"),
        ({"args": {"to": {}}}, C, "args.to"),
        ({"args": {"items": [1]}}, C, "args.items"),
        ({"args": {"currency": None}}, U, "args.currency"),
        ({"run": "r2"}, C, "'r1'"),
        ({"capability": "sms"}, C, "'refund'"),
        ({"tenant": "other"}, U, "another tenant"),
    ]:
        found = judge(agent, **more)
        assert found["verdict"] == verdict and named in found["reasons"][0], more


def test_args_that_are_gone_prove_nothing(refunded, agent, server):
    server.redis.delete(Keys.of("default").bodies)
    assert judge(agent, args={"amount": 40})["verdict"] == U
    assert judge(agent)["verdict"] == S


def test_a_receipt_supports_nothing_that_was_said_before_it(refunded, agent):
    admitted, dispatched, succeeded = refunded.history("a")
    assert judge(agent, at=dispatched.at.isoformat())["verdict"] == U
    assert judge(agent, "pending", at=dispatched.at.isoformat())["verdict"] == S
    assert judge(agent, at=succeeded.at.isoformat())["verdict"] == S
    assert judge(agent, at=admitted.seq)["evidence"] == [admitted.seq]
    assert judge(agent, at="2020-01-01T00:00:00+02:00")["evidence"] == []


def test_a_receipt_that_later_evidence_disputes_supports_only_unknown(refunded, api, agent):
    before = api.head()
    api.deliver("stripe", "stripe", {"id": "evt_1", "type": "refund.failed", "data": {}})
    verdicts = [judge(agent, claim) for claim in ("completed", "failed", "unknown")]
    assert [found["verdict"] for found in verdicts] == [U, U, S]
    assert verdicts[0]["evidence"][-1] == api.head()
    assert judge(agent, at=before)["verdict"] == S


def test_only_a_bridge_supports_connected(api, agent):
    def connected(**more):
        claim = {"transfer_claim": "connected", "call_id": "c", **more}
        return agent.post("/v1/claims", json=claim).json()

    assert connected()["verdict"] == U
    for event, verdict in [
        ("call_started", U),
        ("transfer_started", U),
        ("transfer_cancelled", C),
        ("transfer_bridged", S),
    ]:
        before = api.head()
        api.deliver("retell", "retell", {"event": event, "call": {"call_id": "c"}})
        assert connected()["verdict"] == verdict, event
        assert connected()["evidence"][-1] > before
    assert connected(at=before)["verdict"] == C
    assert connected(claim="completed", action_id="absent")["verdict"] == U


def test_what_is_not_a_claim_is_400_and_never_a_pass(agent):
    whole = {"claim": "completed", "action_id": "a"}
    for body, cause in [
        ({}, "Nothing is claimed"),
        ([whole], "must be an object"),
        ({"claim": "completed"}, "`action_id` is missing"),
        ({"transfer_claim": "connected", "call_id": "c", "args": {}}, "`claim` is missing"),
        (whole | {"claim": "done"}, "'completed'"),
        (whole | {"arg": {}}, "Did you mean 'args'?"),
        (whole | {"args": []}, "must be an object"),
        (whole | {"run": ""}, "`run` is empty"),
        (whole | {"at": "noon"}, "not a time"),
        (whole | {"at": 1_800_000_000}, "no event with that seq"),
    ]:
        assert cause in problem(agent.post("/v1/claims", json=body), 400), body


def test_the_command_exits_1_unless_every_claim_is_supported(shop, refunded):
    claims = [{"id": n, "claim": "completed", "action_id": "a"} for n in range(40)]
    assert shop.cli("check-claims", shop.lines(claims)).code == 0
    claims[35]["args"] = {"amount": 400}
    result = shop.cli("check-claims", shop.lines(claims), "--json")
    assert result.code == 1
    assert [(r["id"], r["verdict"]) for r in result.records] == [
        (n, C if n == 35 else S) for n in range(40)
    ]
