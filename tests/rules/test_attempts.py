"""What an attempt's own report, a lost lease and an overdue result do to an action."""

import pytest

from counterfoil.ledger.events.evidence import NOT_STARTED
from counterfoil.ledger.formats.units import SECOND
from rules.steps import (
    configure,
    dispatch,
    expire,
    later,
    look_up,
    lose_lease,
    report,
    resolve,
    submit,
    webhook,
)
from rules.story import HELD, QUIET, SPENT, START, USD, given

RUNNING = (submit(), dispatch())
# The worker of attempt 1 fell silent, and attempt 2 is running.
SENT_TWICE = (*RUNNING, lose_lease(), later(SECOND), dispatch())
SAYINGS = ["happened", "accepted", "failed", "retry", "unclear"]


@pytest.mark.parametrize(
    ("effect", "says", "event", "goes_again"),
    [
        *((effect, "happened", "succeeded", False) for effect in ("none", "idempotent", "once")),
        *((effect, "accepted", "pending", False) for effect in ("none", "idempotent", "once")),
        *((effect, "failed", "failed", False) for effect in ("none", "idempotent", "once")),
        *((effect, "retry", "requeued", True) for effect in ("none", "idempotent", "once")),
        ("none", "unclear", "requeued", True),
        ("idempotent", "unclear", "unknown", True),
        ("once", "unclear", "unknown", False),
    ],
)
def test_what_follows_an_attempt_depends_on_its_report_and_the_effect(
    effect, says, event, goes_again
):
    story = given(*RUNNING, effect=effect, concurrency=1)
    result = story.when(report(says, reason="why", detail="in full"))
    result.then(event, due_us=goes_again and START + SECOND, reason="why", worker="", expires_us=0)
    assert (result.body, story.count("running:refund")) == ({"detail": "in full"}, 0)
    assert list(story.action().doubts) == [1] * (event == "unknown")
    if event in ("succeeded", "failed", "requeued"):
        assert result.event.data["origin"] == "attempt"


def test_a_receipt_keeps_its_id_its_output_and_its_usage():
    said = report("happened", receipt_id="re_1", output=0, usage={"usd": 4})
    result = given(*RUNNING).when(said).then("succeeded", receipt_id="re_1", proof_us=0)
    assert (result.body, result.event.data["usage"]) == ({"output": 0}, {"usd": 4})


def test_an_event_leaves_out_what_says_nothing():
    result = given(*RUNNING, budgets=[]).when(report("happened"))
    assert (result.event.data, result.event.body) == ({"ended": 1, "origin": "attempt"}, None)


def test_a_failed_attempt_that_was_billed_spends_its_usage_and_no_more():
    story = given(submit(run="t"), dispatch())
    result = story.when(report("retry", usage={"usd": USD, "tokens": 7})).then("requeued")
    assert result.event.data["usage"] == {"usd": USD, "tokens": 7}
    assert (story.count(SPENT), story.count(HELD)) == (USD, 10 * USD)
    story.after(later(SECOND), dispatch(), report("failed", usage={"usd": USD}))
    assert (story.count(SPENT), story.count(HELD)) == (2 * USD, 0)
    assert story.count("spent:@t:tokens") == 7


def test_a_run_is_charged_for_a_receipts_usage_and_notes_when_it_came():
    story = given(submit(run="t"), dispatch())
    story.when(report("happened", usage={"tokens": 7})).then("succeeded", proof_us=START)
    assert (story.count("spent:@t:tokens"), story.count("spent:@t:usd")) == (7, 10 * USD)


@pytest.mark.parametrize("says", ["happened", "failed"])
def test_an_action_outside_a_run_charges_no_run(says):
    result = given(*RUNNING, budgets=[]).when(report(says, usage={"tokens": 7}))
    assert "counts" not in result.event.data


@pytest.mark.parametrize(("effect", "says"), [("once", "retry"), ("idempotent", "unclear")])
@pytest.mark.parametrize("after_us", [0, 7 * SECOND])
def test_the_receivers_own_delay_takes_the_place_of_the_backoff(effect, says, after_us):
    story = given(*RUNNING, report(says, after_us=after_us), effect=effect)
    assert story.action().due_us == START + after_us


def test_a_backoff_of_zero_still_allows_another_attempt():
    given(*RUNNING, retry={"backoff": 0}).when(report("retry")).then("requeued", due_us=START)


def test_a_requeued_action_must_start_within_its_limit_of_when_it_is_due():
    story = given(*RUNNING, start_within="5s")
    story.when(report("retry")).then("requeued", expires_us=START + 6 * SECOND)


@pytest.mark.parametrize(
    ("effect", "says", "event"),
    [
        ("once", "retry", "failed"),
        ("none", "unclear", "failed"),
        ("idempotent", "unclear", "unknown"),
    ],
)
def test_the_last_attempt_and_one_that_says_another_would_not_help_end_the_trying(
    effect, says, event
):
    last = given(*RUNNING, effect=effect, retry={"attempts": 1})
    last.when(report(says, after_us=0)).then(event, due_us=0)
    given(*RUNNING, effect=effect).when(report(says, final=True)).then(event, due_us=0)


def test_an_attempt_that_was_dispatched_as_once_is_not_sent_again_whatever_was_admitted():
    story = given(submit(), configure(effect="once"), dispatch(), effect="idempotent")
    story.when(report("unclear")).then("unknown", due_us=0)


@pytest.mark.parametrize(("after_us", "due_us"), [(SECOND - 1, START + SECOND - 1), (SECOND, 0)])
def test_no_second_sending_is_planned_for_when_the_key_may_be_forgotten(after_us, due_us):
    story = given(*RUNNING, effect="idempotent", key_ttl="1s")
    story.when(report("unclear", after_us=after_us)).then("unknown", due_us=due_us)


@pytest.mark.parametrize(
    ("says", "doubts", "goes_again"),
    [("failed", [1], False), ("retry", [1], True), ("unclear", [1, 2], True)],
)
def test_a_later_attempt_does_not_clear_the_doubt_about_an_earlier_one(says, doubts, goes_again):
    story = given(*SENT_TWICE, effect="idempotent")
    story.when(report(says)).then("unknown", doubts=doubts)
    assert (bool(story.action().due_us), story.count(HELD)) == (goes_again, 10 * USD)


def test_a_handler_that_outlives_its_timeout_can_still_settle_its_action():
    timed_out = (*RUNNING, report("unclear", ended=False))
    assert given(*timed_out).action().worker == "w1"
    given(*timed_out).when(report("happened")).then("succeeded", origin="attempt")
    given(*timed_out).when(report("accepted")).then("pending")
    given(*timed_out).when(report("failed")).then("failed", origin="attempt")
    given(*timed_out).when(report("retry")).then("requeued")
    result = given(*timed_out).when(report("unclear")).then("evidence_noted", status="unknown")
    assert result.event.data == {"ended": 1, "origin": "attempt", "says": "unclear"}


@pytest.mark.parametrize(
    ("says", "doubts"), [("failed", []), ("retry", []), ("unclear", [1]), ("accepted", [1])]
)
def test_an_earlier_attempts_late_word_speaks_for_that_attempt_alone(says, doubts):
    result = given(*SENT_TWICE, effect="idempotent").when(report(says, attempt=1))
    result.then("evidence_noted", in_attempt=True, worker="w1", doubts=doubts)
    assert result.event.data["origin"] == "attempt"


def test_an_action_in_doubt_fails_only_when_every_attempt_is_known_to_have_failed():
    story = given(*SENT_TWICE, lose_lease(), effect="idempotent")
    story.when(report("failed", attempt=1)).then("evidence_noted", status="unknown", doubts=[2])
    story.when(report("failed", attempt=2)).then("failed")


def test_a_late_failure_of_an_attempt_that_is_not_in_doubt_changes_nothing():
    story = given(*RUNNING, lose_lease(), later(QUIET), look_up("retry"), later(SECOND), dispatch())
    result = story.when(report("failed", attempt=1)).then("evidence_noted", in_attempt=True)
    assert "doubts" not in result.event.data


def test_an_earlier_attempts_receipt_settles_the_action():
    given(*SENT_TWICE, effect="idempotent").when(report("happened", attempt=1)).then("succeeded")


def test_a_report_that_is_sent_again_or_whose_dispatch_is_forgotten_changes_nothing():
    given(*RUNNING, report("happened")).when(report("happened")).then_nothing()
    given(*RUNNING).when(report("happened", attempt=2)).then_nothing()
    given().when(report("happened", attempt=1)).then_nothing()


def test_an_earlier_attempt_is_heard_after_the_latest_has_ended():
    story = given(*SENT_TWICE, report("unclear"), effect="idempotent")
    story.when(report("happened", attempt=1)).then("succeeded")


class TestAfterTheEnd:
    @pytest.mark.parametrize("says", SAYINGS)
    @pytest.mark.parametrize("outcome", ["succeeded", "failed"])
    def test_a_late_report_never_changes_the_outcome_and_is_flagged_if_it_disagrees(
        self, outcome, says
    ):
        against = ("failed", "retry") if outcome == "succeeded" else ("happened", "accepted")
        story = given(*RUNNING, lose_lease(), later(QUIET), resolve(outcome))
        spent = story.count(SPENT)
        result = story.when(report(says))
        result.then("contradicted" if says in against else "evidence_noted", status=outcome)
        facts = {"ended": 1, "origin": "attempt", "says": says}
        if (outcome, says) == ("failed", "happened"):  # The money left after all.
            spent, facts["counts"] = 10 * USD, {SPENT: 10 * USD}
        assert result.event.data == facts
        assert (story.count(SPENT), story.count(HELD)) == (spent, 0)

    def test_a_reply_that_only_accepted_it_does_not_dispute_the_webhook_that_overtook_it(self):
        given(*RUNNING, webhook("failed")).when(report("accepted")).then("evidence_noted")
        given(*RUNNING, webhook("failed")).when(report("happened")).then("contradicted")

    def test_one_attempts_failure_does_not_dispute_anothers_success(self):
        story = given(*SENT_TWICE, report("happened"), effect="idempotent")
        story.when(report("failed", attempt=1)).then("evidence_noted")

    @pytest.mark.parametrize(
        ("effect", "receipt", "event"),
        [
            ("idempotent", "re_1", "evidence_noted"),
            ("idempotent", "re_2", "contradicted"),
            ("once", "re_1", "contradicted"),
            ("none", "re_2", "evidence_noted"),
        ],
    )
    def test_receipts_from_two_attempts_are_flagged_if_they_mean_two_effects(
        self, effect, receipt, event
    ):
        cleared = (later(QUIET), look_up("retry")) if effect == "once" else ()
        story = given(*RUNNING, lose_lease(), *cleared, later(SECOND), dispatch(), effect=effect)
        story.after(report("happened", receipt_id="re_1"))
        result = story.when(report("happened", attempt=1, receipt_id=receipt))
        assert result.then(event, receipt_id="re_1").event.data["receipt"] == receipt


class TestLostLeases:
    def test_the_attempt_is_in_doubt_and_its_worker_may_still_report(self):
        result = given(*RUNNING).when(lose_lease())
        result.then("unknown", reason="worker_lost", doubts=[1], worker="w1", unsettled_us=START)
        assert result.event.data["attempt"] == 1

    def test_only_the_attempt_that_the_sweeper_saw_is_lost(self):
        given(*SENT_TWICE, effect="idempotent").when(lose_lease(dispatched=START)).then_nothing()
        given(*RUNNING, report("accepted")).when(lose_lease()).then_nothing()
        given().when(lose_lease(dispatched=START)).then_nothing()


class TestExpiry:
    def test_a_pending_result_that_never_comes_is_unknown_and_not_sent_again(self):
        story = given(*RUNNING, effect="idempotent", settle_within="5s")
        story.when(report("accepted", receipt_id="p_1")).then("pending", unsettled_us=START)
        story.after(later(5 * SECOND - 1)).when(expire()).then_nothing()
        result = story.after(later(1)).when(expire())
        result.then("unknown", reason="settle_overdue", doubts=[1], due_us=0, receipt_id="p_1")

    @pytest.mark.parametrize(("approval", "missed"), [(True, "approved"), (False, "started")])
    def test_a_waiting_action_is_cancelled_when_its_time_is_up(self, approval, missed):
        story = given(
            submit(), later(SECOND), approval=approval, approval_ttl="1s", start_within="1s"
        )
        result = story.when(expire()).then("cancelled", reason="expired")
        assert f"not {missed} in time" in result.body["detail"]

    def test_what_has_no_time_limit_never_expires(self):
        given(submit(), later(10**6 * SECOND)).when(expire()).then_nothing()
        given().when(expire()).then_nothing()


class TestCircuits:
    TRIPPED = (submit("x"), dispatch("x"), report("unclear", "x"))
    PROBING = (*TRIPPED, later(30 * SECOND), submit("p:1"), dispatch("p:1"))

    @pytest.mark.parametrize("says", SAYINGS)
    def test_only_a_receiver_that_gives_no_firm_answer_counts_as_faulty(self, says):
        story = given(*RUNNING, report(says), circuit={"failures": 1})
        assert bool(story.memory.state("circuit:refund")) == (says in ("retry", "unclear"))

    def test_an_attempt_that_timed_out_is_counted_once(self):
        story = given(*RUNNING, report("unclear", ended=False), circuit={"failures": 5})
        story.when(report("unclear")).then("evidence_noted")

    def test_an_earlier_attempts_late_report_is_not_counted(self):
        story = given(*SENT_TWICE, effect="idempotent", circuit={"failures": 5})
        story.when(report("unclear", attempt=1)).then("evidence_noted")

    def test_a_probe_that_a_webhook_has_settled_still_closes_the_circuit(self):
        story = given(*self.PROBING, webhook("happened", settles=["p:1"]), circuit={"failures": 1})
        story.when(report("happened", "p:1")).then("evidence_noted circuit.closed")

    @pytest.mark.parametrize(
        "step", [lose_lease("p:1"), report("retry", "p:1", reason=NOT_STARTED)]
    )
    def test_a_probe_that_is_lost_or_never_starts_makes_way_for_another(self, step):
        story = given(*self.PROBING, step, submit(), circuit={"failures": 1})
        story.when(dispatch()).then("dispatched circuit.probed")

    def test_a_circuit_that_is_no_longer_declared_is_left_alone(self):
        story = given(*self.PROBING, configure(circuit=None), circuit={"failures": 1})
        story.when(report("retry", "p:1", reason=NOT_STARTED)).then("requeued")
