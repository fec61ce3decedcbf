from support.api import problem

RUN = "/v1/runs/team/7"
CAPSULE = {
    "capsule_id": "c1",
    "target_model": "light",
    "purpose": {"action": "summarise", "task_id": "t1"},
    "content": {"text": "A short note."},
    "limits": {"maximum_fresh_tokens": 50, "maximum_total_tokens": 90},
    "dependency_hash": "abc",
    "token_estimate": {"fresh_dynamic": 5, "total": 9},
    "acceptance": ["one sentence"],
    "stop_condition": "one answer",
}


def test_usage_counts_once_and_a_limit_that_it_reaches_stops_the_run(api, agent):
    api.caller("approver").post(f"{RUN}/limits", json={"limits": {"turns": 3}}).raise_for_status()
    assert agent.post(f"{RUN}/capsules", json=CAPSULE).json()["status"] == "ALLOW"
    for _ in range(2):
        run = agent.post(f"{RUN}/usage", json={"report_id": 1, "usage": {"turns": 3}}).json()
        assert (run["id"], run["used"]["turns"], run["level"]) == ("team/7", 3, "EMERGENCY")
    problem(agent.post(f"{RUN}/usage", json={"report_id": 1, "usage": {"turns": 1}}), 409)
    assert agent.post(f"{RUN}/capsules", json=CAPSULE).json()["status"] == "REQUIRE_HUMAN"
    action = {"capability": "refund", "run": "team/7"}
    assert agent.post("/v1/actions", json=action).status_code == 422


def test_a_checkpoint_is_read_back_with_its_run(agent):
    agent.post(f"{RUN}/checkpoint", json={"step": 3}).raise_for_status()
    assert agent.get(RUN).json()["checkpoint"] == {"step": 3}


def test_a_broken_report_is_400_and_appends_nothing(api, agent):
    head = api.head()
    for part, body, cause in [
        ("usage", {"usage": {"turns": 1}}, "`report_id`"),
        ("usage", {"report_id": 1.5, "usage": {"turns": 1}}, "`report_id`"),
        ("usage", {"report_id": "r", "usage": {"turns": -1}}, "usage.turns"),
        ("checkpoint", [], "A checkpoint is an object"),
        ("capsules", {}, "Send the capsule"),
    ]:
        assert cause in problem(agent.post(f"{RUN}/{part}", json=body), 400)
    assert api.head() == head


def test_an_invalidated_result_is_worked_out_again(shop, agent):
    def origin():
        action = {"capability": "lookup", "args": {"order": 1}}
        return agent.post("/v1/actions?wait=60", json=action).json()["receipt"]["origin"]

    shop.worker()
    assert [origin(), origin()] == ["attempt", "cache"]
    assert agent.post("/v1/cache/invalidate", json={"capability": "lookup"}).status_code == 204
    assert origin() == "attempt"
