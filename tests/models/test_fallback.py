import pytest

from counterfoil.workers import Worker
from support.model_server import openai
from support.receiver import Reply

RUNS = {"models": {"primary": "large", "fallback": "small"}, "loops": {"then": "ignore"}}
LIMITED = Reply(429, {"error": {"code": "rate_limit_exceeded"}})
ONLY_LARGE = {"models": ["large"]}


def locks(client):
    return [event.data for event in client.events() if event.type == "run.fell_back"]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (LIMITED, "primary_rate_limit"),
        (Reply(503, b""), "primary_unavailable"),
        (Reply(402, b""), "primary_budget_exhausted"),
        (Reply(200, b"?"), "primary_orchestration_failure"),
    ],
)
def test_an_eligible_failure_moves_a_run_once_and_never_back(
    asking, large, small, hosted, reply, reason
):
    ask = asking(large, small, capability=ONLY_LARGE, runs=RUNS)
    ask.client.checkpoint("r1", {"next_actions": ["go on"]})
    hosted.script = [openai(), reply]
    assert [ask("r1").receipt.output["model"] for _ in range(3)] == ["large", "small", "small"]
    assert len(hosted.seen) == 2
    (lock,) = locks(ask.client)
    assert (lock["reason"], lock["from"], lock["to"]) == (reason, "large", "small")
    assert ask("r2").receipt.output["model"] == "large"


def test_without_a_checkpoint_there_is_no_fallback(asking, large, small, hosted, local):
    ask = asking(large, small, runs=RUNS)
    hosted.default = LIMITED
    action = ask("r1")
    assert (action.status, action.reason, local.seen) == ("failed", "fallback_blocked", [])
    assert "Fallback blocked because no checkpoint exists" in action.detail
    assert locks(ask.client) == []
    ask.client.checkpoint("r1", {"next_actions": []})
    ask.client.retry(action.action_id)
    assert ask.client.wait(action.action_id).receipt.output["model"] == "small"


def test_a_failure_that_is_not_eligible_leaves_the_run_where_it_is(asking, large, small, hosted):
    ask = asking(large, small, runs=RUNS)
    ask.client.checkpoint("r1", {"next_actions": []})
    hosted.script = [Reply(400, {"error": "bad request"})]
    assert (ask("r1").reason, locks(ask.client)) == ("http_error", [])


def test_the_fallback_meets_the_same_privacy_check(asking, large, small, hosted, local):
    runs = RUNS | {"models": {"primary": "small", "fallback": "large"}}
    ask = asking(small, large, capability={"models": ["small"]}, runs=runs)
    ask.client.checkpoint("r1", {"next_actions": []})
    local.default = LIMITED
    before = ask("r1", privacy="confidential")
    assert "never leaves for the cloud" in before.detail
    assert (locks(ask.client), hosted.seen) == ([], [])
    assert ask("r1").receipt.output["model"] == "large"
    assert (ask("r1", privacy="confidential").reason, len(hosted.seen)) == ("privacy_blocked", 1)


def test_calls_that_fail_together_lock_the_run_once(asking, large, small, hosted):
    client = asking(large, small, runs=RUNS).client
    client.checkpoint("r1", {"next_actions": []})
    hosted.default = LIMITED
    calls = [{"capability": "ask", "args": {"prompt": f"{n}"}, "run": "r1"} for n in range(10)]
    done = client.wait_many(action.action_id for action in client.submit_many(calls))
    assert ({action.receipt.output["model"] for action in done}, len(locks(client))) == (
        {"small"},
        1,
    )


def test_an_operators_takeover_holds_for_a_new_worker_and_after_a_rebuild(
    project, large, small, hosted
):
    project.configure(
        {"id": "ask", **ONLY_LARGE}, models=[large, small], pool={"cloud_calls": True}, runs=RUNS
    )

    def fall_back(reason):
        result = project.cli("route", "--run", "r1", "--fall-back", reason, "--json")
        return result.code, result.records[0]["model"], result.records[0]["reason"]

    assert fall_back("operator_takeover") == (
        1,
        "large",
        "Fallback blocked because no checkpoint exists",
    )
    client = project.client()
    client.checkpoint("r1", {"next_actions": []})
    assert fall_back("boredom") == (1, "large", "failure is not fallback eligible")
    assert fall_back("operator_takeover") == (0, "small", "operator_takeover")
    assert project.cli("rebuild").code == 0
    assert "small (fallback): one-way fallback lock" in project.cli("route", "--run", "r1").out
    with Worker(project.config, project.url):
        action = client.wait(client.submit("ask", {"prompt": "x"}, run="r1").action_id)
    assert (action.receipt.output["model"], hosted.seen) == ("small", [])


def test_a_calls_tokens_count_against_its_run(asking, small):
    ask = asking(small | {"max_output_tokens": 6}, runs={"limits": {"output_tokens": 12}})
    assert [ask("r1", prompt=f"{n}").status for n in range(3)] == ["succeeded"] * 2 + ["refused"]
