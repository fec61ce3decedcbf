"""What holds a queued action, and what frees it."""

import pytest

from counterfoil.ledger.formats.units import SECOND
from counterfoil.ledger.store.indexes import Range
from counterfoil.projections.actions.indexes import Indexes
from counterfoil.projections.gates import base, pause, rate, waking
from counterfoil.projections.gates.pause import LiftPause, StartPause
from counterfoil.projections.gates.pause_state import Scope
from counterfoil.projections.gates.waking import WakeMore
from rules.steps import configure, decide, dispatch, erase, expire, later, report, submit
from rules.story import QUIET, START, Result, given

IN_ORDER = {"in_order": "{args.to}", "budgets": []}
TWO_A_SECOND = {"rate": {"limit": 2, "per": "1s"}, "budgets": []}
FOR_EACH_KEY = {"rate": {"limit": 2, "per": "1s", "key": "{args.to}"}, "budgets": []}


def send(action_id, to="+15550100", **more):
    return submit(action_id, {"amount": 1, "to": to}, **more)


def paused(**scope):
    return lambda story: Result(story, story.run(StartPause(Scope(**scope), "ana", None)))


def resumed(**scope):
    return lambda story: Result(story, story.run(LiftPause(Scope(**scope), "ana", None)))


def done(action_id):
    return dispatch(action_id), report("happened", action_id)


def due(story):
    """The ids that a worker would try now."""
    items = story.memory.items(Range(Indexes.due("refund"), 1_000, until_us=story.now))
    return sorted(item.rest.partition(" ")[2] for item in items)


def wake_the_rest(story):
    while left := story.memory.items(Range(Indexes.WAKING)):
        assert story.run(WakeMore(left[0].rest, "w1")).events


def indexes_of_gates(story):
    names = ("line:", "awake:", "asleep:", "waiting:", "waking:", "held:", "timed:")
    return [
        name for name, items in story.memory._indexes.items() if items and name.startswith(names)
    ]


# Pauses


@pytest.mark.parametrize("scope", [{}, {"capability": "ref*"}, {"run": "t1"}])
def test_a_paused_action_uses_no_attempt_and_starts_after_the_resume(scope):
    story = given(paused(**scope))
    answer = story.when(submit(run="t1")).answer
    assert (answer.status, answer.held_by) == ("queued", "pause")
    assert "ana has paused" in answer.for_model()["message"]
    story.when(dispatch()).then("parked", attempts=0)
    story.when(dispatch()).then_nothing()
    assert due(story) == []
    story.when(resumed(**scope)).then("pause.lifted woken")
    story.when(dispatch()).then("dispatched")


@pytest.mark.parametrize(
    "scope", [{"capability": "payout"}, {"run": "t2"}, {"capability": "payout", "run": "t1"}]
)
def test_a_pause_holds_nothing_outside_its_scope(scope):
    given(paused(**scope), submit(run="t1")).when(dispatch()).then("dispatched")


def test_an_action_under_two_pauses_waits_for_both():
    story = given(submit(run="t1"), paused(run="t1"), paused(), dispatch(), resumed(run="t1"))
    story.when(dispatch()).then("parked")
    story.after(resumed()).when(dispatch()).then("dispatched")


def test_the_resend_of_an_unknown_action_waits_in_a_pause():
    story = given(submit(), dispatch(), report("unclear"), paused(), effect="idempotent")
    story.after(later(QUIET)).when(dispatch()).then("parked", status="unknown", attempts=1)
    story.after(resumed()).when(dispatch()).then("dispatched", attempts=2)


def test_an_action_expires_in_a_pause():
    story = given(submit(), paused(), dispatch(), later(60 * SECOND), start_within="1m")
    story.when(expire()).then("cancelled", reason="expired")
    assert indexes_of_gates(story) == []


def test_only_the_pause_of_the_whole_tenant_lets_a_notification_through():
    assert not Scope().covers("sms", "", "notify")
    assert Scope(capability="*").covers("sms", "", "notify")


def test_a_resume_leaves_a_long_backlog_to_the_workers(monkeypatch):
    monkeypatch.setattr(pause, "WAKE_PAGE", 2)
    story = given(paused(), *(step for n in "abcde" for step in (submit(n), dispatch(n))))
    story.when(resumed()).then("pause.lifted woken woken")
    wake_the_rest(story)
    assert due(story) == list("abcde")


def test_past_the_limit_on_pauses_the_whole_tenant_can_still_be_paused(monkeypatch):
    monkeypatch.setattr(pause, "MAX_PAUSES", 1)
    story = given(paused(run="a"))
    story.when(paused(run="a")).then_nothing()
    story.turns_down(paused(run="b"), "which is the limit")
    story.when(paused()).then("pause.started")


# Order


def test_a_line_moves_one_at_a_time_and_delays_no_other_key():
    story = given(send("a"), send("b"), send("other", to="x"), **IN_ORDER)
    assert story.when(send("c")).answer.held_by == "order"
    assert due(story) == ["a", "other"]
    story.when(dispatch("b")).then_nothing()
    story.after(dispatch("a")).when(report("happened", "a")).then("succeeded woken")
    assert due(story) == ["b", "other"]
    story.after(*done("b"), *done("c"), *done("other"))
    assert indexes_of_gates(story) == []


@pytest.mark.parametrize("says", ["unclear", "accepted", "retry"])
def test_an_action_that_has_not_finished_holds_its_line(says):
    story = given(send("a"), send("b"), dispatch("a"), report(says, "a"), **IN_ORDER)
    assert story.action("b").behind


def test_cancelling_from_the_middle_of_a_line_wakes_no_one():
    story = given(send("a"), send("b"), send("c"), **IN_ORDER)
    story.when(decide("cancel", action_id="b")).then("cancelled")
    story.when(decide("cancel", action_id="a")).then("cancelled woken")
    assert due(story) == ["c"]


def test_a_retry_goes_to_the_end_of_its_line():
    story = given(send("a"), send("b"), send("c"), dispatch("a"), report("failed", "a"), **IN_ORDER)
    answer = story.when(decide("retry", action_id="a")).answer
    assert answer.held_detail.endswith("The first in line is 'b'.")
    assert due(story.after(*done("b"))) == ["c"]
    assert due(story.after(*done("c"))) == ["a"]


def test_an_action_keeps_its_place_while_it_awaits_approval():
    story = given(send("a"), send("b"), approval=True, **IN_ORDER)
    assert due(story.after(decide("approve", action_id="b"))) == []
    assert due(story.after(decide("deny", action_id="a"))) == ["b"]


def test_a_line_keeps_the_order_of_the_log_when_a_clock_is_behind():
    story = given(send("z"), send("y"), later(-SECOND), send("x"), later(2 * SECOND), **IN_ORDER)
    assert due(story.after(*done("z"))) == ["y"]


@pytest.mark.parametrize("terms", [IN_ORDER, FOR_EACH_KEY])
def test_a_key_is_hashed_and_a_request_without_one_is_refused(terms):
    story = given(send("a"), dispatch("a"), **terms)
    assert "5550100" not in repr(story.entries)
    answer = story.when(submit("b")).answer
    assert answer.reason == "arguments_invalid"
    assert "args.to, which is missing" in answer.detail


# Schedules and dependencies


@pytest.mark.parametrize("when", ["1h", 3_600, "2030-01-15T14:00:00+01:00", "2030-01-15 13:00"])
def test_a_scheduled_action_waits_and_its_start_within_counts_from_its_time(when, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: START * 1_000)
    story = given(start_within="1m")
    answer = story.when(submit(not_before=when)).answer
    assert answer.held_by == "schedule"
    assert "not start before 2030-01-15T13:00:00Z" in answer.for_model()["message"]
    assert story.action().expires_us == START + 3_660 * SECOND
    story.after(later(3_600 * SECOND - 1)).when(dispatch()).then_nothing()
    story.after(later(1)).when(dispatch()).then("dispatched")


def test_an_approval_does_not_bring_a_scheduled_action_forward_or_let_it_lapse():
    story = given(submit(not_before="2h"), approval=True, approval_ttl="1h")
    story.when(decide("approve")).then("approved", due_us=START + 7_200 * SECOND, expires_us=0)


@pytest.mark.parametrize(
    ("asked", "reason", "advice"),
    [
        ({"not_before": "next tuesday"}, "not_before_invalid", "Write 30m"),
        ({"not_before": True}, "not_before_invalid", "Write 30m"),
        ({"not_before": "401d"}, "not_before_invalid", "more than 400 days"),
        ({"not_before": 1_800_000_000}, "not_before_invalid", "not a Unix time"),
        ({"after": ("nobody",)}, "dependency_missing", "submit that action first"),
        ({"after": ("r",)}, "dependency_missing", "'r'"),
        ({"after": ("",)}, "after_invalid", "An id in after"),
        ({"after": tuple(map(str, range(101)))}, "after_invalid", "limit is 100"),
    ],
)
def test_a_bad_schedule_or_dependency_is_refused_and_leaves_the_id_free(asked, reason, advice):
    story = given()
    answer = story.when(submit(**asked)).answer
    assert (answer.reason, advice in answer.detail) == (reason, True)
    story.when(submit()).then("admitted")


def test_an_approved_action_does_not_lapse_while_it_waits_for_another():
    limits = {"approval_ttl": "1h", "start_within": "1m"}
    story = given(submit("a"), submit(after=("a",)), approval=True, **limits)
    story.when(decide("approve")).then("approved", expires_us=0)


def test_an_approval_at_the_scheduled_time_still_lapses():
    story = given(submit(not_before="1m"), later(60 * SECOND), approval=True, approval_ttl="1h")
    story.when(decide("approve")).then("approved", expires_us=START + 3_600 * SECOND)


def test_a_request_that_asks_for_a_gate_is_refused_like_any_other():
    story = given(input_schema={"required": ["to"]})
    story.when(submit(not_before="1h")).then("refused", reason="arguments_invalid")


def test_the_time_for_an_approval_counts_from_the_admission_of_a_scheduled_action():
    story = given(submit(not_before="2h"), approval=True, approval_ttl="1h")
    assert story.action().expires_us == START + 3_600 * SECOND


def test_in_a_batch_a_request_stays_behind_its_line_and_what_it_follows():
    def stays_behind(step, **terms):
        return list(given(send("a"), **terms).when(step).decided.view.turns)

    assert stays_behind(send("b", after=("a",))) == ["action:a"]
    assert stays_behind(send("b", to="x", after=("a",)), **IN_ORDER) == ["line:x", "action:a"]
    assert stays_behind(submit("refused", after=("a",)), **IN_ORDER) == []


def test_an_action_starts_once_all_that_it_follows_have_succeeded():
    story = given(submit("a"), submit("b"), submit("c"), *done("c"), start_within="1m")
    result = story.when(submit(after=("a", "b", "c"))).then("admitted awaited awaited")
    assert result.answer.held_detail == "It waits for 'a', 'b' to succeed."
    story.after(*done("a"), dispatch("b"), report("unclear", "b"), later(600 * SECOND))
    assert (due(story), story.action().expires_us) == ([], 0)
    story.after(decide("resolve", action_id="b", outcome="succeeded", note="Seen."))
    assert (due(story), story.action().expires_us) == (["r"], story.now + 60 * SECOND)
    assert indexes_of_gates(story) == []


def test_a_failure_cancels_what_follows_and_frees_their_budgets_and_lines():
    story = given(send("a", to="1"), send("b", after=("a",)), in_order="{args.to}")
    story.after(send("c", to="2", after=("b",)), send("next"), dispatch("a"), report("failed", "a"))
    assert {story.action(id_).reason for id_ in "bc"} == {"dependency_failed"}
    assert (due(story), story.count("held:cap:all:usd")) == (["next"], 10**6)


def test_following_an_action_that_has_already_failed_ends_the_same_way():
    story = given(submit("a"), decide("cancel", action_id="a"))
    result = story.when(submit(after=("a",), not_before="1s"))
    answer = result.then("admitted cancelled", not_before_us=START + SECOND).answer
    assert (answer.reason, story.count("held:cap:all:usd")) == ("dependency_failed", 0)


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        ((dispatch("a"), report("failed", "a")), "'a', which failed."),
        ((decide("cancel", action_id="a"),), "'a', which was cancelled."),
    ],
)
def test_a_dependant_is_told_how_the_action_that_it_follows_ended(ending, told):
    assert told in given(submit("a"), *ending).when(submit(after=("a",))).answer.detail


def test_a_refused_request_is_no_action_to_follow():
    story = given(submit("a", {"amount": 101}))
    story.when(submit(after=("a",))).then("refused", reason="dependency_missing")


def test_a_long_list_of_dependencies_is_cut_short_in_the_answer():
    answer = given(*map(submit, "abcde")).when(submit(after=tuple("abcde"))).answer
    assert answer.held_detail == "It waits for 'a', 'b', 'c' and 2 more to succeed."


def test_what_one_commit_cannot_cancel_is_left_to_the_workers(monkeypatch):
    monkeypatch.setattr(waking, "WAKE_PAGE", 2)
    story = given(submit("a"), *(submit(n, after=("a",)) for n in "bcdef"), dispatch("a"))
    story.when(report("failed", "a")).then("failed cancelled cancelled")
    story.turns_down(decide("retry", action_id="a"), "still cancelling")
    wake_the_rest(story)
    assert {story.action(id_).status for id_ in "bcdef"} == {"cancelled"}
    story.when(decide("retry", action_id="a")).then("retried")


def test_a_long_chain_is_cancelled_to_its_end():
    story = given(submit("0"), budgets=[])
    story.after(*(submit(str(n + 1), after=(str(n),)) for n in range(25)))
    wake_the_rest(story.after(decide("cancel", action_id="0")))
    assert (story.action("25").reason, indexes_of_gates(story)) == ("dependency_failed", [])


# Rates


def test_no_span_has_more_dispatches_than_the_rate():
    story = given(*map(send, "abcd"), dispatch("a"), later(600_000), dispatch("b"), **TWO_A_SECOND)
    answer = story.when(send("e")).answer
    assert (answer.held_by, answer.held_detail) == ("rate", "'refund' starts at most 2 in 1s.")
    story.after(later(400_000)).when(dispatch("c")).then_nothing()
    story.after(later(1)).when(dispatch("c")).then("dispatched rate.used")
    story.after(later(599_999)).when(dispatch("d")).then_nothing()


def test_a_second_attempt_counts_against_the_rate():
    story = given(send("a"), dispatch("a"), report("retry", "a", after_us=0), **TWO_A_SECOND)
    story.after(dispatch("a"), send("b")).when(dispatch("b")).then_nothing()


def test_the_state_of_a_rate_stays_small():
    story = given(rate={"limit": 1_000, "per": "1s"}, budgets=[])
    story.after(*(s for n in map(str, range(300)) for s in (send(n), dispatch(n), later(5_000))))
    assert len(story.memory.state("rate:refund").dispatches) <= 33


def test_a_keys_backlog_is_not_due_and_leaves_at_its_rate():
    story = given(*map(send, "abcdef"), send("other", to="x"), **FOR_EACH_KEY)
    assert due(story) == ["a", "b", "other"]
    started = {}
    while len(started) < 7:
        for action_id in due(story):
            if story.when(dispatch(action_id)).events[0].type == "action.dispatched":
                started[action_id] = (story.now - START) // SECOND
        story.after(later(100_000))
    assert started == {"a": 0, "b": 0, "other": 0, "c": 1, "d": 1, "e": 2, "f": 2}
    assert indexes_of_gates(story) == []


@pytest.mark.parametrize(
    ("waiting", "terms"),
    [
        (submit("w", {"amount": 50, "to": "x"}), {"approval": "args.amount > 20"}),
        (send("w", to="x", after=("first",)), {}),
        (send("w", to="x", not_before="1h"), {}),
        (send("w", to="x"), {"in_order": "{args.amount}"}),
    ],
    ids=["approval", "dependency", "schedule", "line"],
)
def test_an_action_that_waits_at_another_gate_is_not_in_the_way_of_its_key(waiting, terms):
    rate = {"limit": 1, "per": "1s", "key": "{args.to}"}
    story = given(
        send("first"), waiting, submit("ready", {"amount": 2, "to": "x"}), rate=rate, **terms
    )
    assert due(story) == ["first", "ready"]


def test_an_action_whose_args_were_erased_before_its_rate_was_set_is_cancelled():
    story = given(send("r"), erase(), configure(**FOR_EACH_KEY))
    story.when(dispatch()).then("cancelled")


def test_a_full_capability_and_an_open_circuit_are_named_in_the_answer():
    story = given(submit("a"), dispatch("a"), concurrency=1)
    assert story.when(submit()).answer.held_by == "concurrency"
    story = given(submit("a"), dispatch("a"), report("unclear", "a"), circuit={"failures": 1})
    assert story.when(submit()).answer.held_by == "circuit"


def test_cancelling_the_front_of_a_keys_backlog_wakes_the_next():
    story = given(*map(send, "abcd"), dispatch("a"), dispatch("b"), **FOR_EACH_KEY)
    story.when(decide("cancel", action_id="c")).then("cancelled woken")
    story.when(dispatch("d")).then("parked", room_us=START + SECOND + 1)
    story.when(dispatch("d")).then_nothing()


def test_actions_that_fall_due_together_are_parked_behind_one_of_them():
    story = given(*(send(n, not_before="1s") for n in "abcde"), later(SECOND), **FOR_EACH_KEY)
    story.after(*map(dispatch, "abcde"))
    assert [story.action(n).lane for n in "cde"] == ["awake", "asleep", "asleep"]


def test_a_paused_run_does_not_hold_up_the_rest_of_its_key():
    story = given(
        send("a", run="t"), send("b", run="t"), send("c"), paused(run="t"), **FOR_EACH_KEY
    )
    assert due(story.after(dispatch("a"), dispatch("b"))) == ["c"]


def test_a_rate_also_holds_what_was_admitted_before_it_was_set():
    story = given(*map(send, "abc"), send("other", to="x"), configure(**FOR_EACH_KEY))
    story.after(dispatch("a"), dispatch("b")).when(dispatch("c")).then("parked")
    story.when(dispatch("other")).then("dispatched rate.used")


@pytest.mark.parametrize("changed", [None, {"limit": 9, "per": "1s", "key": "{args.to}"}])
def test_a_backlog_goes_on_when_its_rate_is_raised_or_removed(changed):
    story = given(*map(send, "abcdef"), dispatch("a"), dispatch("b"), **FOR_EACH_KEY)
    assert not story.run(rate.Retime("action:c", story.capability, "w1")).events
    story.configure(rate=changed)
    story.run(rate.Retime("action:c", story.capability, "w1"))
    while due(story):
        story.after(dispatch(due(story)[0]))
    assert {story.action(n).status for n in "cdef"} == {"running"}


def test_a_key_reads_the_same_for_a_number_and_its_text():
    texts = [base.key_text("{args.to}", "sms", {"to": to}, "") for to in (7, 7.0, "7")]
    assert texts == ["7"] * 3
