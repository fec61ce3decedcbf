"""When a look-up is made, and when its answer counts."""

import pytest

from counterfoil.ledger.formats.units import SECOND
from rules.steps import begin_look_up, dispatch, later, look_up, lose_lease, report, submit
from rules.story import QUIET, START, given

RUNNING = (submit(), dispatch())
UNKNOWN = (*RUNNING, report("unclear"))
RECONCILE = {"handler": "builtins:dict", "after": "5s", "every": "10s", "until": "25s"}


def test_look_ups_keep_their_schedule_and_then_end():
    story = given(*UNKNOWN, reconcile=RECONCILE)
    for wait, last in ((5, False), (10, False), (10, True)):
        story.after(later(wait * SECOND - 1)).when(begin_look_up()).then_nothing()
        result = story.after(later(1)).when(begin_look_up())
        result.then("looked_up", looked_us=-1 if last else story.now)
    story.after(later(100 * SECOND)).when(begin_look_up()).then_nothing()


@pytest.mark.parametrize("history", [(), RUNNING, (*RUNNING, report("happened"))])
def test_only_an_unknown_or_pending_action_is_looked_up(history):
    given(*history, later(QUIET), reconcile=RECONCILE).when(begin_look_up()).then_nothing()


def test_a_receipt_counts_at_once_whatever_else_is_going_on():
    found = look_up("happened", began=START - SECOND, attempt=7, at_work=True, receipt_id="re_1")
    given(*UNKNOWN).when(found).then("succeeded", origin="reconcile", receipt_id="re_1")


def test_a_receipt_with_no_id_keeps_the_id_under_which_it_was_accepted():
    story = given(*RUNNING, report("accepted", receipt_id="p_1"))
    story.when(look_up("happened")).then("succeeded", receipt_id="p_1")


@pytest.mark.parametrize("says", ["accepted", "unclear"])
def test_an_answer_that_settles_nothing_is_not_logged(says):
    given(*UNKNOWN, later(QUIET)).when(look_up(says)).then_nothing()
    given().when(look_up("happened", attempt=1)).then_nothing()


@pytest.mark.parametrize(("says", "event"), [("failed", "failed"), ("retry", "requeued")])
@pytest.mark.parametrize(
    "ending", [report("unclear"), report("unclear", ended=False), lose_lease()]
)
def test_not_there_counts_only_if_the_look_up_began_after_the_deadline_and_grace(
    ending, says, event
):
    story = given(*RUNNING, ending, later(2 * QUIET))
    story.when(look_up(says, began=START + QUIET - 1)).then_nothing()
    result = story.when(look_up(says, began=START + QUIET)).then(event, doubts=[])
    assert result.event.data["origin"] == "reconcile"
    assert "webhook" not in result.event.data


def test_not_there_does_not_count_while_an_attempt_is_at_work():
    given(*UNKNOWN, later(QUIET)).when(look_up("failed", at_work=True)).then_nothing()
    given(*RUNNING, later(QUIET)).when(look_up("failed")).then_nothing()


def test_not_there_does_not_count_for_an_attempt_that_began_after_the_look_up():
    story = given(*UNKNOWN, later(SECOND), dispatch(), report("unclear"), effect="idempotent")
    story.after(later(QUIET)).when(look_up("failed", attempt=1)).then_nothing()


def test_not_there_does_not_count_once_the_action_is_settled():
    given(*UNKNOWN, later(QUIET), look_up("happened")).when(look_up("failed")).then_nothing()


def test_a_pending_action_needs_no_grace_unless_an_earlier_attempt_is_in_doubt():
    given(*RUNNING, report("accepted")).when(look_up("failed")).then("failed")
    story = given(*UNKNOWN, later(SECOND), dispatch(), report("accepted"), effect="idempotent")
    story.when(look_up("failed")).then_nothing()
