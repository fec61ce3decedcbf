import json
from datetime import date

import pytest

CAPSULE = {
    "capsule_id": "c1",
    "dependency_hash": "abc",
    "target_model": "worker",
    "purpose": {"action": "read", "task_id": "t1"},
    "content": {"n": 1},
    "limits": {"maximum_fresh_tokens": 500, "maximum_total_tokens": 1000},
    "token_estimate": {"fresh_dynamic": 100, "total": 200},
    "acceptance": ["done"],
    "stop_condition": "when done",
}


@pytest.mark.parametrize(
    ("change", "status", "code"),
    [
        ({}, "ALLOW", 0),
        ({"target_model": "primary"}, "DOWNROUTE", 0),
        ({"limits": 1}, "REQUIRE_REPAIR", 1),
    ],
)
def test_admit_needs_no_config_and_leaves_no_store(bare, change, status, code):
    result = bare.cli("admit", "-", "--json", stdin=json.dumps(CAPSULE | change).encode())
    assert (result.code, result.records[0]["status"]) == (code, status)
    assert not list(bare.folder.iterdir())


def test_an_unreadable_capsule_exits_2_with_its_line(bare):
    result = bare.cli("admit", bare.write("capsule.yaml", "a: 1\nb: [\n"))
    assert result.code == 2 and "capsule.yaml, line" in result.err


@pytest.mark.parametrize(
    ("used", "status", "reason"),
    [
        (599, "ALLOW", "request admitted"),
        (600, "ALLOW_WITH_LIMITS", "compact context and reduce work"),
        (900, "ALLOW_WITH_LIMITS", "checkpoint before additional expensive work"),
        (901, "REQUIRE_HUMAN", "run budget would be exceeded"),
        (1000, "REQUIRE_HUMAN", "fresh_input_tokens hard limit reached"),
    ],
)
def test_a_runs_budget_is_weighed_and_the_verdict_logged(governed, used, status, reason):
    client = governed(runs={"limits": {"fresh_input_tokens": 1000}})
    client.report_usage("r", {"fresh_input_tokens": used}, report_id="1")
    verdict = client.admit(CAPSULE, run="r")
    assert (verdict.status, verdict.reason) == (status, reason)
    assert verdict.limits == (None if status == "ALLOW" else {"fresh_input_tokens": 1000 - used})
    logged = list(client.events())[-1]
    assert (logged.type, logged.data["status"], logged.data["run"]) == (
        "capsule.judged",
        status,
        "r",
    )


def test_a_capsule_whose_result_is_cached_needs_no_model(governed, project):
    client = governed()
    project.worker()
    client.wait(client.submit("read", {"n": 1}, dependencies={"dependency_hash": "abc"}).action_id)
    result = project.cli(
        "admit", project.write("c.json", json.dumps(CAPSULE)), "--run", "r", "--json"
    )
    assert (result.code, result.records[0]["status"], result.records[0]["output"]) == (
        0,
        "CACHE_HIT",
        {"n": 1},
    )
    assert client.admit(CAPSULE | {"dependency_hash": "changed"}, run="r").status == "ALLOW"
    too_large = CAPSULE | {"token_estimate": {"fresh_dynamic": 10**6, "total": 10**6}}
    assert client.admit(too_large, run="r").status == "CACHE_HIT"
    assert client.admit(CAPSULE | {"acceptance": []}, run="r").status == "REQUIRE_REPAIR"


def test_content_that_could_not_be_an_actions_args_is_judged_and_never_cached(governed):
    client = governed()
    for change in (
        {"content": {"cut": "\ud83d"}},
        {"content": {"day": date(2026, 1, 31)}},
        {"content": {"long": "x" * 2**21}},
        {"dependency_hash": "\ud83d"},
    ):
        assert client.admit(CAPSULE | change, run="r").status == "ALLOW"
