import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.ledger import Conflict, InputError, NotFound
from support import eventually


def pings(client, count, run="r", start=0):
    return [client.submit("ping", {"n": n}, run=run) for n in range(start, start + count)]


def test_a_runs_limit_is_never_overdrawn_by_concurrent_clients(governed, project):
    first = governed(runs={"limits": {"usd": 100}})
    clients = [first, project.client(), project.client(), project.client()]

    def pay(n):
        return clients[n % 4].submit("pay", {"usd": 10}, action_id=f"a{n}", run="r")

    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(pay, range(64)))
    assert sum(answer.status == "queued" for answer in answers) == 10
    assert {answer.reason for answer in answers} == {None, "budget_exceeded"}
    assert first.submit("pay", {"usd": 10}, run="another").status == "queued"
    assert first.submit("ping", run="r").status == "queued"  # Free, so it passes at the cap.
    assert sum(event.subject == "run:r" for event in first.events()) == 1
    assert project.cli("rebuild", "--check").code == 0


def test_each_action_is_one_tool_call_and_the_levels_carry_their_advice(governed):
    client = governed(runs={"limits": {"max_tool_calls": 100}})
    seen = {}
    for target in (69, 70, 87, 88, 99, 100):
        used = max(seen, default=0)
        client.submit_many(
            {"capability": "ping", "args": {"n": n}, "run": "r"} for n in range(used, target)
        )
        seen[target] = client.run("r").level, client.run("r").advice
    assert seen == {
        69: ("NORMAL", "within budget"),
        70: ("SOFT", "compact context and reduce work"),
        87: ("SOFT", "compact context and reduce work"),
        88: ("HARD", "checkpoint before additional expensive work"),
        99: ("HARD", "checkpoint before additional expensive work"),
        100: ("EMERGENCY", "tool_calls hard limit reached"),
    }
    assert "checkpoint before" in list(client.actions())[90].for_model()["message"]
    refused = client.submit("ping", run="r")
    assert refused.reason == "budget_exceeded" and "tool_calls hard limit reached" in refused.detail
    assert client.limit_run("r", {"tool_calls": 101}).left == {"tool_calls": 1}
    assert client.submit("ping", run="r").status == "queued"


@pytest.mark.parametrize("dimension", ["output_tokens", "turns", "usd"])
def test_everything_is_refused_once_a_reported_limit_is_reached(governed, dimension):
    client = governed(runs={"limits": {dimension: 10}})
    for _ in range(3):
        run = client.report_usage("r", {dimension: 9}, report_id="first")
    assert run.used[dimension] == 9 and client.submit("ping", run="r").status == "queued"
    with pytest.raises(Conflict, match="other amounts"):
        client.report_usage("r", {dimension: 1}, report_id="first")
    client.report_usage("r", {dimension: 1}, report_id="second")
    assert f"{dimension} hard limit reached" in client.submit("ping", run="r").detail


def test_a_run_is_refused_once_its_wall_time_is_up(governed):
    client = governed(runs={"limits": {"wall_seconds": 0.2}})
    assert client.submit("ping", run="r").status == "queued"
    eventually(lambda: client.run("r").level == "EMERGENCY")
    assert "wall_seconds hard limit reached" in client.submit("ping", run="r").detail


def test_every_ending_settles_the_runs_hold_and_a_retry_holds_again(governed, project):
    client = governed(runs={"limits": {"usd": 10}})
    client.submit("pay", {"usd": 3}, action_id="cancelled", run="r")
    client.cancel("cancelled")
    client.submit("pay", {"usd": 7, "fail": True}, action_id="failed", run="r")
    project.worker()
    client.wait("failed")
    usage = {"usd": 4, "output_tokens": 50}
    client.submit("pay", {"usd": 5, "usage": usage}, action_id="done", run="r")
    client.wait("done")
    used = client.run("r").used
    assert (used["usd"], used["output_tokens"], used["tool_calls"]) == (4, 50, 3)
    with pytest.raises(Conflict, match="has used 4 usd of 10"):
        client.retry("failed")


@pytest.mark.parametrize(
    ("usage", "cause"),
    [
        ({}, "dimensions"),
        ({"turns": -1}, "from 0"),
        ({"turns": True}, "from 0"),
        ({"a:b": 1}, "not a dimension"),
        ({"wall_seconds": 1}, "measured"),
    ],
)
def test_usage_that_makes_no_sense_is_refused_and_starts_no_run(governed, usage, cause):
    client = governed()
    with pytest.raises(InputError, match=cause):
        client.report_usage("r", usage, report_id="x")
    with pytest.raises(NotFound):
        client.run("r")


def test_only_a_receipt_is_progress_to_the_watchdog(governed, project):
    client = governed()
    verdicts = [action.watchdog for action in pings(client, 5)]
    assert verdicts == ["CONTINUE"] * 5 and client.run("r").watchdog == "CONTINUE"
    client.checkpoint("r", {"doing": "very well"})
    client.report_usage("r", {"turns": 1}, report_id="t1")
    (sixth,) = pings(client, 1, start=5)
    assert (sixth.status, sixth.watchdog) == ("queued", "CHECKPOINT_AND_STOP")
    assert client.run("r").watchdog == "CHECKPOINT_AND_STOP"
    project.worker()
    client.wait(sixth.action_id)
    assert client.run("r").watchdog == pings(client, 1, start=6)[0].watchdog == "CONTINUE"
    assert client.submit("ping").watchdog is None


def test_the_watchdog_counts_a_batch_and_tokens_and_can_be_enforced(governed):
    client = governed(runs={"watchdog": {"enforce": True}})
    batch = client.submit_many(
        {"capability": "ping", "args": {"n": n}, "run": "r"} for n in range(7)
    )
    assert [action.reason for action in batch] == [None] * 5 + ["watchdog_stop"] * 2
    for number in range(20):
        run = client.report_usage("talker", {"output_tokens": 200}, report_id=number)
    assert run.watchdog == "CONTINUE"
    client.report_usage("talker", {"fresh_input_tokens": 1}, report_id="one more")
    assert "more than 4000 tokens" in client.submit("ping", run="talker").detail


@pytest.mark.parametrize(
    ("key", "verdict"), [("warn_after", "WARN"), ("stop_after", "CHECKPOINT_AND_STOP")]
)
def test_the_watchdog_notices_an_idle_run(governed, key, verdict):
    client = governed(runs={"watchdog": {key: "50ms"}})
    assert pings(client, 1)[0].watchdog == "CONTINUE"
    eventually(lambda: client.run("r").watchdog == verdict)
    assert pings(client, 1, start=1)[0].watchdog == verdict


def test_the_third_identical_call_is_warned_of_whatever_its_nonces(governed):
    client = governed()
    answers = [
        client.submit("ping", {"q": "x", "meta": [{"request_id": n, "timestamp": n}]}, run="r")
        for n in range(4)
    ]
    assert [len(answer.warnings) for answer in answers] == [0, 0, 1, 1]
    assert "(3x with identical arguments): ping" in client.action(answers[2].action_id).warnings[0]
    assert not client.submit("ping", {"q": "x", "meta": [{}]}, run="another").warnings


def test_a_loop_is_refused_exactly_across_concurrent_clients(governed, project):
    clients = [governed(runs={"loops": {"then": "refuse"}}), project.client(), project.client()]
    with ThreadPoolExecutor(24) as pool:
        answers = list(
            pool.map(lambda n: clients[n % 3].submit("ping", {"nonce": n}, run="r"), range(24))
        )
    assert sorted(answer.reason or "" for answer in answers) == [""] * 2 + ["loop_detected"] * 22


def test_get_runs_shows_the_level_verdict_checkpoint_and_actions(governed, project):
    client = governed(runs={"limits": {"tool_calls": 4}})
    pings(client, 3)
    client.checkpoint("r", {"step": 1})
    client.checkpoint("r", {"step": 2})
    client.checkpoint("r", {"step": 2})
    assert sum(event.type == "run.checkpointed" for event in client.events()) == 2
    (run,) = project.cli("get", "runs", "--json").records
    shown = [run[name] for name in ("id", "level", "watchdog", "checkpoint", "actions")]
    assert shown == ["r", "SOFT", "CONTINUE", {"step": 2}, 3]
    assert "3/40 tool_calls" in project.cli("limit", "r", "tool_calls=40").out
    client.report_usage("r", {"output_tokens": 1_234_567}, report_id="1")
    assert "1234567/2000000 output" in project.cli("limit", "r", "output_tokens=2000000").out
    with pytest.raises(InputError, match="project_id"):
        client.checkpoint("r", {"checkpoint_version": "1"})


def test_a_run_that_was_named_by_a_number_is_listed_by_it(governed):
    client = governed()
    (action,) = pings(client, 1, run=42)
    pings(client, 1, run=43)
    assert [found.action_id for found in client.actions(run=42)] == [action.action_id]


PACK = {
    "rulepack": {
        "id": "PAY",
        "version": 1,
        "rules": [
            {"id": "cap", "priority": 1, "when": "args.usd > 1000", "action": "REJECT"},
            {"id": "look", "priority": 2, "when": "args.usd > 100", "action": "HUMAN_REVIEW"},
            {"id": "abroad", "priority": 3, "when": "args.country != US", "action": "DENY_ACTION"},
        ],
    }
}


@pytest.mark.parametrize(
    ("args", "status", "rule"),
    [
        ({"usd": 1, "country": "US"}, "queued", None),
        ({"usd": 5000, "country": "US"}, "refused", "cap"),
        ({"usd": 500, "country": "US"}, "awaiting_approval", "look"),
        ({"usd": 1}, "awaiting_approval", "abroad"),
    ],
)
def test_rule_packs_decide_at_admission_and_leave_their_trace(
    governed, project, args, status, rule
):
    project.write("rules/pay.yaml", json.dumps(PACK))
    client = governed(rules=["rules/pay.yaml"])
    client.submit("pay", args, action_id="a")
    action = client.action("a")
    assert (action.status, action.reason) == (
        status,
        "rule_blocked" if status == "refused" else None,
    )
    assert [step["rule"] for step in action.rule_trace] == ([rule] if rule else [])
    assert rule is None or f"PAY/{rule}" in action.detail


def test_a_broken_rule_pack_stops_the_config_at_its_own_line(governed, project):
    governed()
    project.write(
        "pay.yaml",
        "rulepack:\n id: P\n version: 1\n rules:\n  - {id: a, priority: 1, when: a, action: REJCT}",
    )
    project.configure(rules="pay.yaml")
    result = project.cli("capabilities")
    assert result.code == 2 and "pay.yaml, line 5" in result.err and "REJECT" in result.err
