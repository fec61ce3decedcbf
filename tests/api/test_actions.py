from concurrent.futures import ThreadPoolExecutor

import pytest

from support import eventually
from support.api import Api, action_path, problem


def ask(caller, action_id, capability="refund", wait=None, **args):
    body = {"action_id": action_id, "capability": capability, "args": {"order": 1, **args}}
    return caller.post("/v1/actions", json=body, params={"wait": wait} if wait else None)


def test_an_action_is_202_until_it_is_final_and_then_200(shop, agent):
    first = ask(agent, "a")
    assert (first.status_code, first.json()["status"]) == (202, "queued")
    assert first.json()["requested_by"] == agent.actor
    assert ask(agent, "a", wait="50ms").status_code == 202
    shop.worker()
    again = ask(agent, "a", wait=60)
    assert (again.status_code, again.json()["replayed"]) == (200, True)
    assert agent.get(first.headers["location"]).json()["receipt"]["id"] == "re_1"
    assert shop.notes() == ["1"]


def test_a_refusal_is_422_with_the_action_and_leaves_the_original_alone(agent):
    ask(agent, "a")
    changed = ask(agent, "a", order=2)
    assert (changed.status_code, changed.json()["reason"]) == (422, "arguments_changed")
    assert ask(agent, "b", "nothing").json()["reason"] == "capability_undeclared"
    assert agent.get("/v1/actions/a").json()["args"] == {"order": 1}


def test_concurrent_duplicates_are_one_action_with_one_effect(shop, agent):
    shop.worker()
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda _: ask(agent, "a", wait=60), range(20)))
    assert {answer.status_code for answer in answers} == {200}
    assert sum(not answer.json()["replayed"] for answer in answers) == 1
    assert shop.notes() == ["1"]


def test_the_id_may_come_as_idempotency_key(agent):
    def post(key, **more):
        body = {"capability": "refund", **more}
        return agent.post("/v1/actions", json=body, headers={"Idempotency-Key": key})

    assert post("k").json()["action_id"] == "k"
    assert post('"k"', action_id="k").json()["replayed"]
    assert post("é".encode()).json()["action_id"] == "é"
    assert "differ" in problem(post("k", action_id="other"), 400)
    assert "UTF-8" in problem(post(b"\xff"), 400)


def test_any_id_can_be_read_and_decided(api, agent):
    approver = api.caller("approver")
    for id_ in ("a/b", "/a//", "x/approve", "a b?c#d%2F+", "é😀", "a\nb\n", "a/../b", "z" * 255):
        asked = ask(agent, id_, "payout")
        assert agent.get(asked.headers["location"]).json()["action_id"] == id_
        done = approver.post(action_path(id_, "approve"), json={"digest": asked.json()["digest"]})
        assert (done.json()["action_id"], done.json()["status"]) == (id_, "queued")
    assert agent.get("/v1/actions/a/b").json()["action_id"] == "a/b"


def test_large_integers_stay_exact(shop, agent):
    shop.worker()
    done = ask(agent, "a", wait=60, amount=10**30 + 1).json()
    assert done["args"]["amount"] == done["receipt"]["output"]["amount"] == 10**30 + 1
    assert ask(agent, "a", amount=10**30).status_code == 422


def test_a_broken_body_is_400_with_its_cause_and_appends_nothing(api, agent):
    head = api.head()
    for body, cause in [
        (b"", "`capability` is missing"),
        (b"{", "not valid JSON"),
        (b"[]", "not a list"),
        (b"\xff\xfe{}", "UTF-8"),
        (b'{"capability": "refund", "capability": "sms"}', "twice"),
        (b'{"capability": "refund", "args": {"n": NaN}}', "finite"),
        (b'{"capability": "refund", "args": {"n": 1e999}}', "finite"),
        (b'{"capability": "refund", "tenant": "other"}', "unknown key 'tenant'"),
        (b'{"capability": "refund", "\\ud800": 1}', "unknown key"),
        (b'{"capability": "refund"} {}', "after the value"),
        (b"[" * 100_000, "nested deeper"),
    ]:
        assert cause in problem(agent.post("/v1/actions", content=body), 400)
    assert "duration" in problem(ask(agent, "a", wait="-1"), 400)
    assert "'wait'" in problem(agent.post("/v1/actions?wiat=1", json={}), 400)
    assert api.head() == head


def test_args_past_their_limit_are_refused_and_a_body_past_its_limit_is_413(agent):
    assert "1 MiB" in ask(agent, "a", text="x" * 2**20).json()["detail"]
    assert "4 MiB" in problem(ask(agent, "a", text="x" * 2**22), 413)
    assert ask(agent, "a", text="é" * 500_000).status_code == 202


def test_an_approval_needs_the_digest_and_takes_its_actor_from_the_key(api, agent):
    digest, approver = ask(agent, "a", "payout").json()["digest"], api.caller("approver")
    path = "/v1/actions/a/approve"
    assert "`digest`" in problem(approver.post(path), 400)
    assert "digest" in problem(approver.post(path, json={"digest": "0" * 64}), 409)
    assert "'by'" in problem(approver.post(path, json={"digest": digest, "by": "boss"}), 400)
    assert approver.post(path, json={"digest": digest}).json()["decided_by"] == approver.actor
    assert approver.actor in problem(api.caller("approver").post("/v1/actions/a/deny"), 409)


def test_an_approval_outlives_every_process_that_saw_it(shop, api, agent):
    digest, key = ask(agent, "a", "payout").json()["digest"], api.caller("approver").key
    api.stop()
    second = Api(shop)
    assert second.using(key).post("/v1/actions/a/approve", json={"digest": digest}).is_success
    second.stop()
    shop.worker()
    done = ask(Api(shop).using(agent.key), "a", "payout", wait=60).json()
    assert (done["status"], shop.notes()) == ("succeeded", ["1"])


def test_an_approver_denies_cancels_resolves_and_retries(shop, api, agent):
    approver = api.caller("approver")
    ask(agent, "denied", "payout"), ask(agent, "cancelled")
    assert approver.post("/v1/actions/denied/deny").json()["reason"] == "approval_denied"
    cancelled = approver.post("/v1/actions/cancelled/cancel", json={"note": "too late"})
    assert "too late" in cancelled.json()["detail"]
    shop.worker()
    ask(agent, "lost", then="crash")
    assert agent.get("/v1/actions/lost?wait=60&stop_for_person=true").json()["status"] == "unknown"
    resolution = {"outcome": "succeeded", "receipt": "re_9", "note": "on the statement"}
    receipt = approver.post("/v1/actions/lost/resolve", json=resolution).json()["receipt"]
    assert (receipt["id"], receipt["origin"]) == ("re_9", "operator")
    assert ask(agent, "declined", wait=60, then="decline").json()["status"] == "failed"
    assert approver.post("/v1/actions/declined/retry").is_success
    assert agent.get("/v1/actions/declined?wait=60").json()["attempts"] == 2


@pytest.mark.parametrize(("ending", "status"), [("stop", 202), ("revoke", 401)])
def test_a_wait_ends_with_the_server_and_tells_a_revoked_key_nothing(api, agent, ending, status):
    watches = api.ledger.tenant("default").tail._watches
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ask, agent, "a", wait=300)
        eventually(lambda: watches)
        if ending == "revoke":
            api.revoke(agent)
        else:
            api.stop()
        assert waiting.result().status_code == status


def test_a_wait_ends_when_its_caller_leaves(api, agent):
    ask(agent, "a")
    watches = api.ledger.tenant("default").tail._watches
    link = api.begin("GET /v1/actions/a?wait=300", f"Authorization: Bearer {agent.key}")
    eventually(lambda: watches)
    link.close()
    eventually(lambda: not watches)


def test_with_the_store_down_all_is_503_and_it_recovers_by_itself(api, agent, server):
    server.kill()
    event = {"event": "call_started", "call": {"call_id": "c"}}
    for response in (
        ask(agent, "a"),
        agent.get("/v1/events?follow=true"),
        api.anonymous.get("/healthz"),
        api.deliver("retell", "retell", event),
    ):
        assert str(server.port) not in problem(response, 503)
        assert response.headers["retry-after"]
    server.start()
    assert ask(agent, "a").status_code == 202
    assert api.anonymous.get("/healthz").json()["status"] == "ok"
    assert api.anonymous.head("/healthz").status_code == 200
