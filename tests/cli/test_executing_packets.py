import json

CAPABILITIES = """
version: 1
capabilities:
  - id: words.count
    executor: a small function
    handler: handlers.count
    required_outputs: [word.count]
  - id: crash
    handler: handlers:crash
  - id: decline
    handler: handlers:decline
  - id: image.resize
    executor: thumbnail service
    handler:
"""
HANDLERS = """
def count(args):
    note("counted")
    return {"word.count": len(args["text"].split())}

def crash(args):
    raise RuntimeError("lost")

def decline(args):
    raise Failed("declined")
"""


def packet(execution_id, capability="words.count", **more):
    return {
        "protocol_version": "1",
        "execution_id": execution_id,
        "task_id": "t1",
        "capability": capability,
        "objective": "Count.",
        "stop_condition": "Counted.",
        "inputs": {"text": "one two three", "id": execution_id},
        "budget": {},
        "acceptance": ["A number."],
        **more,
    }


def run(project, command, packets, *options):
    project.handlers(HANDLERS)
    config = project.write("capabilities.yaml", CAPABILITIES)
    return project.cli(command, project.lines(packets), "--config", config, *options)


def test_a_task_packet_is_answered_with_a_result_packet_and_runs_once(project):
    first, again = (run(project, "execute", [packet("e1")]) for _ in range(2))
    result = json.loads(first.out)
    assert (first.code, result["status"], result["task_id"]) == (0, "passed", "t1")
    assert result["artifacts"] == [{"name": "word.count", "value": 3}]
    assert again.out == first.out and project.notes() == ["counted"]


def test_every_ending_is_a_valid_result_packet(project):
    packets = [
        packet("e1", "decline"),
        packet("e2", "crash"),
        packet("e3", "image.resize"),
        packet("e4", "nothing"),
        packet("e5", acceptance=[]),
    ]
    result = run(project, "execute", packets, "--json")
    assert result.code == 1
    assert [(r["status"], r["validation"]["reason"]) for r in result.records] == [
        ("failed", "handler_failed"),
        ("interrupted", "handler_raised"),
        ("blocked", "capability_unbuilt"),
        ("blocked", "capability_undeclared"),
        ("blocked", "task_packet_invalid"),
    ]
    assert "intended executor: thumbnail service" in result.records[2]["unresolved"][0]["detail"]


def test_a_packets_budget_limits_its_run_and_a_later_packet_cannot_raise_it(project):
    packets = [
        packet(f"e{n}", budget={"max_tool_calls": limit}) for n, limit in enumerate((2, 2, 99))
    ]
    records = run(project, "submit", packets, "--json").records
    assert [(r["action_id"], r["run"], r["reason"]) for r in records] == [
        ("e0", "t1", None),
        ("e1", "t1", None),
        ("e2", "t1", "budget_exceeded"),
    ]
