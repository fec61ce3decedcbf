"""A model is called only if its action holds the most that the call could cost."""

import pytest

from counterfoil.ledger.events.evidence import NOT_STARTED
from counterfoil.ledger.formats.units import SECOND
from counterfoil.projections.models.holds import HoldForCall
from rules.steps import dispatch, later, lose_lease, report, submit
from rules.story import HELD, USD, given

RUNNING = (submit(), dispatch())
IN_A_RUN = (submit(run="t"), dispatch())


def objection(story, most, used=0, dispatched=None, name="usd", **more):
    """Asks for room for a call, in millionths. Returns why it must not be made, or None."""
    config = story.config
    command = HoldForCall(
        "action:r",
        dispatched or story.action(),
        {name: used},
        {name: most},
        config.budgets,
        config.runs.limits,
        objection="from an earlier round",
        **more,
    )
    story.run(command)
    return command.objection


def test_a_call_that_the_hold_covers_changes_nothing():
    story = given(*RUNNING)
    assert (objection(story, 4 * USD), story.revision()) == (None, 2)


def test_the_hold_rises_to_what_was_used_plus_the_most_of_the_next_call():
    story = given(*IN_A_RUN)
    assert objection(story, 20 * USD, used=5 * USD) is None
    assert story.action().holds == {"cap:all:usd": 25 * USD, "@t:usd": 25 * USD}


def test_a_dimension_that_was_not_held_is_held_in_the_run_if_there_is_one():
    in_a_run, alone = given(*IN_A_RUN), given(*RUNNING)
    assert objection(in_a_run, 7, name="eur") is objection(alone, 7, name="eur") is None
    assert (in_a_run.count("held:@t:eur"), alone.revision()) == (7, 2)


def test_only_asking_holds_nothing():
    story = given(*RUNNING)
    assert (objection(story, 20 * USD, only_asks=True), story.count(HELD)) == (None, 10 * USD)


@pytest.mark.parametrize(
    ("limits", "owner"),
    [({}, "budget 'cap'"), ({"budgets": [], "runs": {"limits": {"usd": 100}}}, "run 't'")],
)
def test_what_others_hold_and_have_spent_leaves_only_the_rest(limits, owner):
    spent = (submit("a", run="t"), dispatch("a"), report("happened", "a"))
    story = given(*spent, submit("b", {"amount": 20}, run="t"), *IN_A_RUN, **limits)
    refusal = objection(story, 70 * USD + 1)
    assert (refusal.says, refusal.reason) == ("failed", "budget_exceeded")
    assert owner in refusal.detail
    assert objection(story, 70 * USD) is None


@pytest.mark.parametrize(
    ("billed", "most", "may_call"), [(90, 10, True), (91, 10, False), (200, 0, True)]
)
def test_a_held_cost_loses_its_room_to_a_bill_above_anothers_hold(billed, most, may_call):
    overspent = (dispatch("a"), report("happened", "a", usage={"usd": billed * USD}))
    story = given(submit("a"), submit("b"), *RUNNING, *overspent)
    assert (objection(story, most * USD) is None) == may_call


def test_an_attempt_that_was_given_up_makes_no_call():
    story = given(*RUNNING, effect="none")
    first = story.action()
    lost = objection(story.after(lose_lease()), USD, dispatched=first)
    replaced = objection(story.after(later(SECOND), dispatch()), USD, dispatched=first)
    assert lost == replaced == objection(given(), USD, dispatched=first)
    assert (lost.says, lost.reason) == ("retry", NOT_STARTED)
