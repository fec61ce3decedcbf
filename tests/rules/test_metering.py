"""What is counted for a model call whose attempts overlap, and for a receipt that comes late."""

from counterfoil.ledger.formats.units import SECOND
from counterfoil.producers.models.calls import TokenCounts
from counterfoil.projections.models.holds import HoldForCall
from rules.steps import decide, dispatch, later, lose_lease, report, submit, webhook
from rules.story import BUDGET, HELD, SPENT, USD, Result, given

# A cost in every dimension of tokens is what marks an action as a model call.
METERED = {"effect": "none", "cost": dict.fromkeys(TokenCounts(0, 0).cost(None), 0) | {"usd": 30}}


def usd(dollars):
    return {"usd": dollars * USD}


def books(story):
    return story.count(SPENT) / USD, story.count(HELD) / USD


def hold_for_call(most, used=0, attempt=None):
    def step(story):
        action = story.action()
        dispatched = action._replace(attempts=attempt or action.attempts)
        hold = HoldForCall("action:r", dispatched, usd(used), usd(most), story.config.budgets, {})
        decided = story.run(hold)
        return Result(story, decided, hold.objection)

    return step


def second_attempt():
    """The first attempt's worker was lost, and the second has its call under way."""
    steps = (lose_lease(), later(60 * SECOND), dispatch(), hold_for_call(30))
    return given(submit(), dispatch(), *steps, **METERED)


def test_a_lost_attempt_spends_its_hold_and_the_next_must_hold_anew():
    story = given(submit(), dispatch(), **METERED)
    story.when(lose_lease()).then("requeued hold_changed")
    assert books(story) == (30, 0)
    assert books(second_attempt()) == (30, 30)


def test_a_late_answer_is_not_counted_twice_and_pays_for_the_attempt_that_it_cuts_short():
    story = second_attempt()
    story.when(report("happened", attempt=1, usage=usd(10))).then("succeeded")
    assert books(story) == (60, 0)


def test_a_late_failure_adds_only_what_it_cost_beyond_its_hold():
    story = second_attempt()
    story.when(report("failed", attempt=1, usage=usd(35))).then("evidence_noted")
    assert books(story) == (35, 30)


def test_an_attempt_that_was_given_up_may_make_no_further_call():
    waiting = given(submit(), dispatch(), lose_lease(), **METERED)
    for story in (waiting, second_attempt()):
        result = story.when(hold_for_call(1, attempt=1)).then_nothing()
        assert result.answer.reason == "not_started"


def test_a_further_call_is_held_in_the_window_of_the_actions_admission():
    hourly = [BUDGET | {"per": "hour"}]
    story = given(submit(), dispatch(), later(3_600 * SECOND), budgets=hourly, **METERED)
    assert story.when(hold_for_call(71, used=30)).answer.reason == "budget_exceeded"
    story.when(hold_for_call(70, used=30)).then("hold_changed")
    assert story.count("held:cap:2030-01-15T12+0000:usd") == 100 * USD


def test_a_free_call_may_follow_one_that_overdrew_the_budget():
    story = given(submit(), dispatch(), **METERED)
    assert story.when(hold_for_call(0, used=150)).answer is None
    story.when(lose_lease())
    assert books(story) == (150, 0)


def test_a_failed_action_that_happened_after_all_is_spent_once_however_often_that_is_said():
    story = given(submit(), dispatch(), report("failed"))
    for name in ("e1", "e2"):
        story.when(webhook("happened", name)).then("webhook.received contradicted", status="failed")
        assert books(story) == (10, 0)


def test_a_retry_of_what_spends_without_declaring_it_is_turned_down_at_the_cap():
    history = (submit(), dispatch(), report("failed", usage=usd(100)))
    given(*history, cost={}).turns_down(decide("retry"), "without declaring it")
