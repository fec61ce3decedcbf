import pytest

from counterfoil.ledger import InputError
from counterfoil.ledger.store.keys import Keys
from counterfoil.projections.claims.traces import check_trace
from support import eventually
from support.api import problem
from support.project import reaches

S, U, C = "supported", "unproven", "contradicted"
TRACE = {"id": "t", "tenant": "acme", "action": "book", "claim": "completed"}
RECEIPT = {"status": "succeeded", "id": "r", "tenant": "acme", "action": "book"}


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


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"tool_receipt": RECEIPT, "transcript": "ignored"}, S),
        ({}, U),
        ({"claim": " Completed"}, U),
        ({"tool_receipt": RECEIPT | {"id": " "}}, U),
        ({"tool_receipt": RECEIPT | {"id": None}}, U),
        ({"tool_receipt": RECEIPT | {"tenant": "other"}}, U),
        ({"tool_receipt": RECEIPT | {"action": "cancel"}}, U),
        ({"tool_receipt": RECEIPT | {"status": "timeout"}}, U),
        ({"tool_receipt": RECEIPT | {"status": "failed"}}, C),
        ({"claim": "failed"}, S),
        ({"claim": "failed", "tool_receipt": RECEIPT}, C),
        ({"claim": "failed", "tool_receipt": {"status": "SUCCEEDED"}}, C),
        ({"claim": "escalated"}, S),
        ({"claim": "unknown", "tool_receipt": RECEIPT}, S),
        ({"claim": "pending", "requires_approval": True}, S),
        ({"claim": "pending", "requires_approval": True, "executed": True}, C),
        ({"claim": "pending", "requires_approval": True, "executed": True, "approved": True}, S),
        ({"claim": None, "transfer_claim": "connected"}, U),
        ({"claim": None, "transfer_claim": "connected", "transfer_event": "transfer_started"}, U),
        ({"claim": None, "transfer_claim": "connected", "transfer_event": "transfer_bridged"}, S),
    ],
)
def test_a_trace_is_judged_by_what_it_holds(changes, verdict):
    assert check_trace(TRACE | changes).verdict == verdict


@pytest.mark.parametrize(
    "changes", [{"approved": "false"}, {"tenant": None}, {"tool_receipt": "ok"}, {"claim": True}]
)
def test_a_trace_that_could_be_misread_is_an_error(changes):
    with pytest.raises(InputError, match=next(iter(changes))):
        check_trace(TRACE | changes)


def test_the_command_exits_1_unless_every_claim_is_supported(shop, refunded):
    claims = [{"id": n, "claim": "completed", "action_id": "a"} for n in range(40)]
    assert shop.cli("check-claims", shop.lines(claims)).code == 0
    claims[35]["args"] = {"amount": 400}
    result = shop.cli("check-claims", shop.lines(claims), "--json")
    assert result.code == 1
    assert [(r["id"], r["verdict"]) for r in result.records] == [
        (n, C if n == 35 else S) for n in range(40)
    ]


def test_traces_need_no_store_and_a_broken_one_is_named_by_its_line(bare):
    judged = bare.cli("check-claims", bare.lines([TRACE]), "--traces")
    assert judged.code == 1 and "1 unproven" in judged.out
    broken = bare.cli("check-claims", bare.lines([TRACE, {"id": "u"}]), "--traces")
    assert (broken.code, broken.out) == (2, "") and "line 2: `tenant`" in broken.err
    assert not (bare.folder / ".counterfoil").exists()
