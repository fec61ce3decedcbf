"""What each answer of a Python handler means, for each effect."""

import os
import signal

import pytest

from counterfoil.ledger import Conflict
from support import eventually, has_ended
from support.project import reaches, story

FAST = {"retry": {"attempts": 3, "backoff": "1ms"}}


def perform(project, source, **keys):
    project.handlers(source)
    project.configure(
        {"id": "do", "handler": "handlers:do", "cost": {"usd": 10}, **FAST, **keys},
        budgets=[{"id": "all", "limits": {"usd": 100}}],
    )
    project.worker()
    client = project.client()
    client.submit("do", {}, action_id="a")
    return client


@pytest.mark.parametrize("style", ["def", "async def", "isolated"])
def test_every_answer_means_the_same_from_each_style_of_handler(project, style):
    answers = {
        "return {'ok': 1}": ("succeeded", None, 1),
        "return None": ("succeeded", None, 1),
        "raise Failed('declined')": ("failed", "handler_failed", 1),
        "raise Retry('busy', after=0)": ("failed", "handler_retry", 3),
        "raise KeyError('x')": ("unknown", "handler_raised", 1),
        "sys.exit(3)": ("unknown", "handler_raised", 1),
        "raise asyncio.CancelledError()": ("unknown", "handler_raised", 1),
        "return object()": ("unknown", "output_invalid", 1),
        "return float('nan')": ("unknown", "output_invalid", 1),
        "return 'x' * 2**21": ("unknown", "output_invalid", 1),
        "return Failed('not raised')": ("unknown", "output_invalid", 1),
        "return (x for x in 'never run')": ("unknown", "output_invalid", 1),
    }
    branches = "".join(f"    if args['n'] == {n}: {code}\n" for n, code in enumerate(answers))
    project.handlers(f"{'async ' * (style == 'async def')}def do(args):\n{branches}")
    isolation = "process" if style == "isolated" else None
    project.configure({"id": "do", "handler": "handlers:do", "isolation": isolation, **FAST})
    project.worker()
    client = project.client()
    ids = [client.submit("do", {"n": n}, run="r").action_id for n in range(len(answers))]
    ended = client.wait_many(ids, stop_for_person=True)
    assert (
        dict(zip(answers, [(a.status, a.reason, a.attempts) for a in ended], strict=True))
        == answers
    )


@pytest.mark.parametrize(
    ("effect", "status", "attempts", "held"),
    [("none", "failed", 3, 0), ("idempotent", "unknown", 3, 10), ("once", "unknown", 1, 10)],
)
def test_what_follows_an_ambiguous_attempt_depends_on_the_effect(
    project, effect, status, attempts, held
):
    client = perform(project, "def do(args, ctx): note(ctx.idempotency_key); 1 / 0", effect=effect)
    action = client.wait("a", stop_for_person=True)
    assert (action.status, action.attempts, len(project.notes())) == (status, attempts, attempts)
    assert (len(set(project.notes())), client.budget("all").held) == (1, {"usd": held})


@pytest.mark.parametrize(("effect", "status"), [("none", "failed"), ("once", "unknown")])
@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ({"required_outputs": ["id"]}, "required_outputs_missing"),
        ({"output_schema": {"properties": {"n": {"type": "string"}}}}, "output_invalid"),
    ],
)
def test_invalid_output_is_a_failure_only_without_an_effect(project, effect, status, check, reason):
    client = perform(project, "def do(args): return {'n': 1}", effect=effect, **check)
    action = client.wait("a", stop_for_person=True)
    assert (action.status, action.reason, action.attempts) == (status, reason, 1)


def test_models_dates_and_decimals_in_an_output_are_converted(project):
    source = """
        import dataclasses, datetime, decimal
        @dataclasses.dataclass
        class Refund:
            on: datetime.date
            amount: decimal.Decimal
        def do(args): return Refund(datetime.date(2026, 1, 31), decimal.Decimal("1.10"))
    """
    assert perform(project, source).wait("a").receipt.output == {
        "on": "2026-01-31",
        "amount": "1.10",
    }


def test_a_clean_failure_does_not_clear_an_earlier_attempts_doubt(project):
    source = """
        def do(args, ctx):
            raise TimeoutError() if ctx.attempt == 1 else Failed("declined")
    """
    client = perform(project, source, effect="idempotent")
    action = client.wait("a", stop_for_person=True)
    assert (action.status, action.attempts, client.budget("all").held) == (
        "unknown",
        2,
        {"usd": 10},
    )
    with pytest.raises(Conflict):
        client.cancel("a")


def test_an_idempotent_action_is_not_sent_again_once_the_key_may_be_forgotten(project):
    keys = {"effect": "idempotent", "key_ttl": "1s", "retry": {"backoff": "2s"}}
    action = perform(project, "def do(args): 1 / 0", **keys).wait("a", stop_for_person=True)
    assert (action.status, action.attempts) == ("unknown", 1)


def test_a_later_config_cannot_make_old_work_repeatable(project):
    project.handlers("def do(args): note('effect'); 1 / 0")
    project.configure({"id": "do", "handler": "handlers:do"})
    project.client().submit("do", action_id="a")
    project.configure({"id": "do", "handler": "handlers:do", "effect": "none", **FAST})
    project.worker()
    assert project.client().wait("a", stop_for_person=True).status == "unknown"
    assert project.notes() == ["effect"]


@pytest.mark.parametrize(
    ("ending", "status"), [("return 1", "succeeded"), ("raise Failed('no')", "failed")]
)
def test_a_thread_that_outlives_its_timeout_is_unknown_until_it_answers(project, ending, status):
    client = perform(project, f"def do(args): until('go'); {ending}", timeout="500ms")
    assert reaches(client, "a", "unknown").reason == "timeout"
    project.touch("go")
    assert client.wait("a").status == status


def test_an_async_handler_is_cancelled_at_its_timeout(project):
    source = """
        async def do(args):
            try: await asyncio.sleep(600)
            finally: note("cancelled")
    """
    client = perform(project, source, timeout="500ms")
    assert (reaches(client, "a", "unknown").reason, project.notes()) == ("timeout", ["cancelled"])


def test_evidence_against_a_settled_outcome_is_shown_and_blocks_a_retry(project):
    client = perform(project, "def do(args): until('go'); return Receipt(id='r')", timeout="500ms")
    reaches(client, "a", "unknown")
    client.resolve("a", "failed", note="not there")
    project.touch("go")
    (action,) = eventually(lambda: list(client.actions(contradicted=True)))
    assert (action.status, story(client, "a")[-1]) == ("failed", "contradicted")
    with pytest.raises(Conflict, match="happened after all"):
        client.retry("a")


def test_an_isolated_handler_is_killed_at_its_timeout(project):
    source = "def do(args): note(os.getpid()); until('never')"
    client = perform(project, source, isolation="process", timeout="1s")
    assert reaches(client, "a", "unknown").reason == "timeout"
    eventually(lambda: has_ended(int(project.notes()[0])))


def test_an_isolated_handler_that_crashes_takes_no_worker_with_it(project):
    source = "def do(args): return args or os.kill(os.getpid(), 9)"
    client = perform(project, source, isolation="process")
    assert reaches(client, "a", "unknown").reason == "handler_crashed"
    client.submit("do", {"fine": True}, action_id="b")
    assert client.wait("b").status == "succeeded"


def test_an_isolated_handler_dies_with_its_worker(project):
    project.handlers("def do(args): note(os.getpid()); until('never')")
    project.configure(
        {"id": "do", "handler": "handlers:do", "isolation": "process", "timeout": "5m"}
    )
    worker = project.worker_process()
    project.client().submit("do", action_id="a")
    (child,) = eventually(project.notes)
    os.kill(worker.pid, signal.SIGKILL)
    eventually(lambda: has_ended(int(child)))


def test_a_worker_does_not_start_an_attempt_whose_deadline_has_passed(project):
    """The first handler stalls the worker between the second's dispatch and its start."""
    project.handlers("""
        async def do(args, ctx):
            note(f"{ctx.action_id} {ctx.attempt}")
            if ctx.action_id == "stall": time.sleep(1.5)
    """)
    project.configure({"id": "do", "handler": "handlers:do", "timeout": "1s"})
    client = project.client()
    client.submit_many({"action_id": name, "capability": "do"} for name in ("stall", "late"))
    project.worker()
    assert client.wait("late").status == "succeeded"
    assert project.notes() == ["stall 1", "late 2"]


def test_a_pending_result_that_never_comes_turns_unknown_and_is_not_sent_again(project):
    source = "def do(args): return Pending(id='job-1')"
    client = perform(project, source, effect="idempotent", settle_within="300ms")
    action = client.wait("a", stop_for_person=True)
    assert (action.reason, action.attempts, action.pending_id) == ("settle_overdue", 1, "job-1")
    assert client.resolve("a", "succeeded", note="seen").receipt.id == "job-1"


RECONCILE = {"reconcile": {"handler": "handlers:find", "every": "50ms"}}


def test_only_a_receipt_from_reconcile_settles_a_pending_action(project):
    source = """
        def do(args): return Pending(id="job-1")
        answers = iter([None, {"id": "a dict"}, Pending(), 1j])
        async def find(args, ctx):
            return next(answers, Receipt(id=ctx.pending_id + "-done", usage={"usd": 2.5}))
    """
    client = perform(project, source, **RECONCILE)
    receipt = client.wait("a").receipt
    assert (receipt.id, receipt.origin) == ("job-1-done", "reconcile")
    assert (story(client, "a").count("looked_up"), client.budget("all").spent) == (5, {"usd": 2.5})


def test_reconciles_not_there_counts_only_after_the_deadline_and_grace(project):
    source = """
        def do(args, ctx): return 1 / (ctx.attempt - 1)
        def find(args): raise Retry("not there")
    """
    client = perform(project, source, timeout="1s", **RECONCILE)
    assert (client.wait("a").status, client.action("a").attempts) == ("succeeded", 2)
    first, second = (e.data for e in client.history("a") if e.type == "action.dispatched")
    assert second["time"] >= first["deadline"] + first["grace"]


def test_reconciles_not_there_does_not_count_while_the_handler_is_still_at_work(project):
    source = """
        def do(args): note("effect"); until("go")
        def find(args): note("look"); raise Retry("not there")
    """
    client = perform(project, source, timeout="300ms", **RECONCILE)
    eventually(lambda: project.notes().count("look") >= 5)
    project.touch("go")
    assert (client.wait("a").attempts, project.notes().count("effect")) == (1, 1)


def test_look_ups_end_at_until_and_then_a_person_is_needed(project):
    source = "def do(args): 1 / 0\ndef find(args): raise OSError()"
    policy = {"handler": "handlers:find", "every": "50ms", "until": "500ms"}
    client = perform(project, source, reconcile=policy)
    assert client.wait("a", stop_for_person=True).status == "unknown"
    assert client.history("a")[-1].data["last"] is True


def test_execute_waits_for_the_answer_of_the_last_look_up(project):
    project.handlers("def do(args): 1 / 0\ndef find(args): time.sleep(0.3); return Receipt(id='r')")
    policy = {"handler": "handlers:find", "every": "1h", "until": "1s"}
    project.configure({"id": "do", "handler": "handlers:do", "reconcile": policy})
    assert project.cli("execute", project.lines([{"action_id": "a", "capability": "do"}])).code == 0
