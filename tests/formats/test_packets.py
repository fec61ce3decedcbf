import re
from datetime import UTC, datetime

import pytest

from counterfoil.producers.runs.packets import is_packet, read_packet, result_packet
from counterfoil.projections.queries.records import Action, ActionReceipt

PACKET = {
    "protocol_version": "1",
    "execution_id": "e1",
    "task_id": "t1",
    "capability": "text.count",
    "objective": "",
    "stop_condition": "counted",
    "inputs": {"text": "a b"},
    "budget": {},
    "acceptance": ["a number"],
}
CREATED = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)


def result(status, record=PACKET, **fields):
    unset = {name: None for name, field in Action.model_fields.items() if field.is_required()}
    known = {"action_id": "e1", "tenant": "acme", "capability": "text.count", "status": status}
    action = Action.model_construct(**unset | known | {"created_at": CREATED} | fields)
    return result_packet(read_packet(record), action)


def receipt(output):
    return ActionReceipt(id="r1", origin="attempt", output=output)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (PACKET, True),
        (PACKET | {"run": "extra"}, True),
        ({"execution_id": "e1"}, True),
        ({"capability": "x", "inputs": {}}, True),
        ({"capability": "x"}, False),
        ({"action_id": "a", "capability": "x", "inputs": {}}, False),
        ([PACKET], False),
    ],
)
def test_even_an_incomplete_packet_is_told_from_an_action(record, expected):
    assert is_packet(record) is expected


def test_a_packets_budget_becomes_limits():
    budget = {"max_turns": 3, "turns": 5, "max_usd": 0.5, "sms": 0, "max_x": None, "note": "rough"}
    limits = {"turns": 3, "usd": 0.5, "sms": 0}
    packet = read_packet(PACKET | {"budget": budget})
    assert packet == ("e1", "t1", "text.count", {"text": "a b"}, limits, [])


@pytest.mark.parametrize("budget", [{"max_usd": "5"}, {"turns": True}, {"usd": -1}, {"max_": 1}])
def test_a_limit_that_cannot_be_enforced_is_an_error(budget):
    [error] = read_packet(PACKET | {"budget": budget}).errors
    assert error.startswith(f"budget/{next(iter(budget))}: a limit ")


def test_an_invalid_packet_is_blocked_with_its_sorted_errors():
    record = PACKET | {"execution_id": 9, "task_id": None, "acceptance": ["ok", 1]}
    del record["objective"]
    answer = result("refused", record, reason="task_packet_invalid", detail="It fails.")
    assert (answer["execution_id"], answer["task_id"], answer["status"]) == ("9", "", "blocked")
    errors = [
        "<root>: 'objective' is a required property",
        "acceptance/1: 1 is not of type 'string'",
        "execution_id: 9 is not of type 'string'",
        "task_id: None is not of type 'string'",
    ]
    assert answer["unresolved"] == [
        {"reason": "task_packet_invalid", "detail": "It fails.", "errors": errors}
    ]


def test_a_receipt_passes_with_named_artifacts_and_earns_progress():
    answer = result("succeeded", receipt=receipt({"words": 2}))
    assert re.fullmatch("evt-[0-9a-f]{32}", answer["progress_proofs"][0].pop("event_id"))
    assert answer == {
        "execution_id": "e1",
        "task_id": "t1",
        "status": "passed",
        "artifacts": [{"name": "words", "value": 2}],
        "validation": {"passed": True, "receipt": "r1", "origin": "attempt"},
        "unresolved": [],
        "progress_proofs": [
            {
                "timestamp": "2026-01-02T03:04:05.000000+00:00",
                "run_id": "e1",
                "task_id": "t1",
                "event_type": "capability_completed",
                "status": "passed",
                "progress_weight": 1,
                "evidence": {"capability": "text.count"},
            }
        ],
    }


@pytest.mark.parametrize(("output", "names"), [(None, []), (0, ["output"]), ([1], ["output"])])
def test_an_output_without_keys_is_one_artifact(output, names):
    assert [a["name"] for a in result("succeeded", receipt=receipt(output))["artifacts"]] == names


@pytest.mark.parametrize(
    ("status", "reason", "expected"),
    [
        ("failed", "handler_raised", "failed"),
        ("refused", "rule_blocked", "blocked"),
        ("cancelled", "expired", "blocked"),
        ("awaiting_approval", None, "blocked"),
        ("unknown", "handler_raised", "interrupted"),
        ("running", None, "interrupted"),
        ("queued", None, "interrupted"),
    ],
)
def test_without_a_receipt_there_is_no_pass_and_no_progress(status, reason, expected):
    answer = result(status, reason=reason)
    [proof] = answer["progress_proofs"]
    assert (answer["status"], answer["artifacts"], proof["progress_weight"]) == (expected, [], 0)
    assert answer["validation"] == {"passed": False, "reason": reason or status}


def test_an_unknown_outcome_tells_the_agent_not_to_repeat_it():
    [entry] = result("unknown", reason="timed_out", detail="No answer.")["unresolved"]
    assert "Do not repeat it" in entry["detail"] and entry["detail"].endswith("No answer.")


def test_a_replay_gives_the_same_packet_and_another_outcome_another_event():
    assert result("failed", replayed=True) == result("failed")
    answers = [result("failed"), result("unknown"), result("failed", tenant="other")]
    assert len({answer["progress_proofs"][0]["event_id"] for answer in answers}) == 3


def test_outputs_that_a_handler_left_out_are_listed(project):
    project.handlers("def count(args): return {'words': 2}")
    needs = {"effect": "none", "required_outputs": ["words", "size.bytes", "lines"]}
    project.configure({"id": "text.count", "handler": "handlers:count", **needs})
    project.worker()
    client = project.client()
    client.submit("text.count", {}, action_id="e1")
    answer = result_packet(read_packet(PACKET), client.wait("e1", timeout=30))
    assert answer["status"] == "failed"
    assert answer["unresolved"][0]["errors"] == ["lines", "size.bytes"]


def test_a_budget_with_no_run_to_hold_to_it_is_refused():
    assert read_packet(PACKET | {"task_id": ""}).errors == []
    (error,) = read_packet(PACKET | {"task_id": "", "budget": {"max_tool_calls": 0}}).errors
    assert error.startswith("task_id: ")
