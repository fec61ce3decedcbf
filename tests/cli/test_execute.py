"""A user's own file of actions, from the command line to a real receiver."""

import pytest

from support import eventually
from support.receiver import Reply


def refund(order, **more):
    return {"action_id": f"r{order}", "capability": "refund", "args": {"order": order}, **more}


def test_the_starter_project_runs_and_a_second_run_repeats_nothing(bare):
    assert bare.cli("init").code == 0
    first, second = (bare.cli("execute", "actions.jsonl", "--json") for _ in range(2))
    assert (first.code, second.code) == (0, 0)
    assert [record["replayed"] for record in first.records] == [False, False, True]
    assert [record["replayed"] for record in second.records] == [True, True, True]
    assert len((bare.folder / "refunds.log").read_text().splitlines()) == 2
    assert bare.cli("doctor").code == 0
    assert bare.cli("init").code == 2


def test_a_file_of_actions_reaches_handlers_and_a_receiver_once_each(project, receiver):
    project.handlers("""
        def plain(args): return {"twice": args["n"] * 2}
        async def waits(args, ctx): return Receipt(id=ctx.action_id, output=ctx.attempt)
    """)
    project.configure(
        {"id": "refund", "http": {"url": receiver.url, "receipt": "id"}},
        {"id": "plain", "handler": "handlers:plain"},
        {"id": "waits", "handler": "handlers.waits"},
    )
    own = [
        {"action_id": "p", "capability": "plain", "args": {"n": 10**30}},
        {"action_id": "w", "capability": "waits"},
    ]
    actions = [*map(refund, range(300)), *own, *map(refund, range(300))]
    result = project.cli("execute", project.lines(actions), "--json")
    assert result.code == 0
    assert [r["action_id"] for r in result.records] == [a["action_id"] for a in actions]
    assert receiver.effects() == dict.fromkeys(range(300), 1)
    assert result.records[300]["receipt"]["output"] == {"twice": 2 * 10**30}
    assert result.records[301]["receipt"] == {"id": "w", "origin": "attempt", "output": 1}
    assert project.cli("rebuild", "--check").code == 0


def test_undeclared_unbuilt_and_unresolvable_are_told_apart_and_logged(project):
    project.configure({"id": "unbuilt"}, {"id": "broken", "handler": "nowhere:run"})
    names = ["undeclared", "unbuilt", "broken"]
    file = project.lines({"action_id": name, "capability": name} for name in names)
    result = project.cli("execute", file, "--json")
    reasons = ["capability_undeclared", "capability_unbuilt", "handler_unresolvable"]
    assert (result.code, [record["reason"] for record in result.records]) == (1, reasons)
    assert project.cli("get", "actions", "--status", "refused", "--json").records == result.records
    listing = project.cli("capabilities")
    assert listing.code == 1
    assert listing.out.endswith("2 declared, 0 built, 1 unbuilt, 1 unresolvable\n")


@pytest.mark.parametrize("isolation", [None, "process"])
def test_a_handlers_prints_never_corrupt_json(project, isolation):
    project.handlers("""
        print("on import")
        def noisy(args):
            print("in Python"); os.write(1, b"raw\\n"); os.system("echo from a child")
    """)
    project.configure({"id": "refund", "handler": "handlers:noisy", "isolation": isolation})
    result = project.cli("execute", project.lines([refund(1)]), "--json")
    assert [record["status"] for record in result.records] == ["succeeded"]
    assert all(text in result.err for text in ("on import", "in Python", "raw", "from a child"))


def test_execute_stops_where_a_person_is_needed_and_goes_on_after_their_word(project, receiver):
    project.configure({"id": "refund", "http": {"url": receiver.url}, "approval": "args.order > 1"})
    receiver.script = [Reply(hang_up=True)]
    file = project.lines([refund(1), refund(2)])
    first = project.cli("execute", file, "--json")
    assert (first.code, [r["status"] for r in first.records]) == (
        1,
        ["unknown", "awaiting_approval"],
    )
    assert project.cli("approve", "r2", "--digest", "0" * 64).code == 1
    assert project.cli("approve", "r2", "--digest", first.records[1]["digest"]).code == 0
    assert project.cli("retry", "r1").code == 1
    assert (
        project.cli("resolve", "r1", "succeeded", "--receipt", "re_9", "--note", "seen").code == 0
    )
    second = project.cli("execute", file, "--json")
    assert (second.code, second.records[0]["receipt"]["origin"]) == (0, "operator")
    assert receiver.effects() == {1: 1, 2: 1}


def test_at_its_timeout_execute_reports_what_is_still_open(project):
    project.handlers("def later(args): return Pending(id='job-1')")
    project.configure({"id": "refund", "handler": "handlers:later"})
    result = project.cli("execute", project.lines([refund(1)]), "--json", "--timeout", "3s")
    (record,) = result.records
    assert (result.code, record["status"], record["pending_id"]) == (1, "running", "job-1")


def test_execute_needs_no_server_on_a_memory_store(bare):
    bare.cli("init")
    assert bare.cli("execute", "actions.jsonl", "--url", "memory://").code == 0
    assert not (bare.folder / ".counterfoil").exists()


def test_submit_suggests_a_worker_only_while_none_would_perform_the_actions(project):
    project.configure({"id": "note", "handler": "builtins:dict"})
    action = {"capability": "note", "args": {}, "not_before": "1h"}
    file = project.lines([action | {"action_id": "a"}])
    assert "`counterfoil work`" in project.cli("submit", file).out
    project.worker()
    eventually(lambda: "`counterfoil work`" not in project.cli("submit", file).out)
    assert "1 queued" in project.cli("submit", file).out
