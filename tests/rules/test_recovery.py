"""After a recovery, attempts that the log has lost may still be at work, and may still speak."""

import pytest

from counterfoil.ledger.events.evidence import Evidence
from counterfoil.ledger.formats.units import SECOND
from counterfoil.producers.audit.holds import Hold
from counterfoil.projections.actions.reports import NoteEnd, Report
from rules.steps import dispatch, later, report, submit, webhook
from rules.story import START, Result, given

RECEIVED = "webhook.received"


def run(command):
    return lambda story: Result(story, story.run(command))


def hold(story):
    return run(Hold("action:r", "ops", "a copy", story.config))(story)


def from_a_lost_dispatch(attempt, **lost):
    """A receipt from an attempt that began with these values in the action's state."""

    def step(story):
        began = (9, story.action()._replace(**lost))
        receipt = Report(
            "action:r", story.capability, attempt, Evidence("happened"), "w1", True, began
        )
        return run(receipt)(story)

    return step


def test_a_webhook_settles_an_action_whose_only_dispatch_was_lost():
    story = given(submit(), hold)
    story.when(webhook("happened", "old", occurred=START - 60 * SECOND)).then(RECEIVED)
    story.when(webhook("happened", occurred=START)).then(f"{RECEIVED} succeeded")


def test_a_webhook_from_between_the_admission_and_the_first_dispatch_settles_nothing():
    story = given(submit(), later(60 * SECOND), dispatch())
    story.when(webhook("happened", occurred=START)).then(RECEIVED)


def test_a_webhooks_denial_does_not_speak_for_an_attempt_that_the_log_has_lost():
    story = given(submit(), dispatch(), hold)
    assert story.action().doubts == [1, 2]
    story.when(webhook("failed")).then(RECEIVED)


@pytest.mark.parametrize(
    ("attempt", "lost", "events"),
    [
        (2, {}, "succeeded"),
        (2, {"dispatched_us": 1}, ""),
        (1, {"dispatched_us": 1}, "succeeded"),
        (1, {"first_dispatch_us": 1}, ""),
    ],
)
def test_a_report_counts_only_for_the_dispatch_that_it_began_with(attempt, lost, events):
    story = given(submit(), dispatch(), report("retry"), later(9 * SECOND), dispatch())
    story.when(from_a_lost_dispatch(attempt, **lost)).then(events)


def test_a_late_report_is_still_heard_after_a_success_has_dropped_the_dispatchs_time():
    story = given(submit(), dispatch(), webhook("happened"))
    story.when(from_a_lost_dispatch(1, dispatched_us=START)).then("evidence_noted")


def test_a_worker_can_say_once_that_the_attempt_whose_report_was_lost_is_over():
    end = run(NoteEnd("action:r", START, "w1"))
    given().when(end).then_nothing()
    story = given(submit(), dispatch(), hold)
    story.when(run(NoteEnd("action:r", START + 1, "w1"))).then_nothing()
    noted = story.when(end).then("evidence_noted", status="unknown", worker="")
    assert noted.event.data == {"origin": "attempt", "says": "unclear", "ended": 1}
    story.when(end).then_nothing()
