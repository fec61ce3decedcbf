"""Budgets with a `key`, and budgets whose window rolls."""

import random

import orjson
import pytest
from pydantic import ValidationError

from counterfoil.ledger.config.budgets import BudgetSettings
from counterfoil.ledger.formats.units import SECOND
from counterfoil.projections import kinds
from counterfoil.projections.limits import accounts, rolling
from counterfoil.projections.models.holds import HoldForCall
from rules.steps import configure, decide, dispatch, later, report, submit
from rules.story import BUDGET, METERS, START, USD, given

HOUR = 3600 * SECOND
DAY = 24 * HOUR
KEYED = BUDGET | {"key": "{args.customer}"}
ROLLING = BUDGET | {"within": "30d"}
BOTH = KEYED | ROLLING
GONE = 30 * DAY + 12 * HOUR + 1  # The window and one bucket.
LINE = "cap:rolling:usd"


def refund(amount, action_id="r", customer="+15550100", **more):
    return submit(action_id, {"amount": amount, "customer": customer}, **more)


def paid(amount, action_id, **more):
    return refund(amount, action_id, **more), dispatch(action_id), report("happened", action_id)


def has_left(story, amount, **more):
    result = story.when(refund(amount + 1, "probe", **more))
    result.then("refused", reason="budget_exceeded")
    return f"has {amount} usd left of 100" in result.body["detail"]


@pytest.mark.parametrize("budget", [KEYED, KEYED | {"per": "day"}, BOTH])
def test_each_key_has_the_whole_limit_and_the_log_holds_only_its_hash(budget):
    story = given(*paid(60, "a"), refund(30, "b"), refund(100, "c", "bo"), budgets=[budget])
    assert has_left(story, 10)
    assert has_left(story, 0, customer="bo")
    assert has_left(story, 100, customer="cy")
    assert b"15550100" not in orjson.dumps([tuple(entry.fact) for entry in story.entries])
    assert kinds.format_of(story.action("a")) == 2


def test_a_key_starts_afresh_in_the_next_window_of_the_calendar():
    assert has_left(given(*paid(60, "a"), later(DAY), budgets=[KEYED | {"per": "day"}]), 100)


def test_a_key_may_name_the_capability_the_tenant_and_the_run():
    budget = BUDGET | {"key": "{tenant}/{capability}/{run}"}
    story = given(refund(60, "a", run="t"), refund(100, "b", run="u"), budgets=[budget])
    story.when(refund(41, "c", run="t")).then("refused", reason="budget_exceeded")
    story.when(refund(41, "d", run="t", capability="payout")).then("admitted")


def test_a_metered_call_needs_no_key_for_a_budget_of_something_else():
    given(budgets=[KEYED], cost=dict.fromkeys(METERS, 1)).when(submit()).then("admitted")


def test_only_the_window_of_a_key_may_leave_redis_and_no_runs_line_rolls():
    keyed = f"{accounts.MARK}cap:rolling:hash:usd"
    assert [rolling.subject(line).partition(":")[0] for line in (LINE, keyed)] == [
        "budget",
        "account",
    ]
    lines = (LINE, keyed, "cap:all:usd", "@run:rolling:usd")
    assert list(map(rolling.is_rolling, lines)) == [True, True, False, False]


def test_what_counted_at_an_earlier_moment_leaves_out_later_and_older_spending():
    state = rolling.RollingState(100, [[0, 1, 0], [50, 51, 3], [120, 121, 10]])  # 3, 7 and then 20.
    counted = [state.counted_at(100, then, spent=30) for then in (49, 50, 101, 102, 120, 222)]
    assert counted == [3, 10, 10, 7, 27, 0]


def test_a_hold_under_another_within_sets_the_window_and_keeps_the_buckets():
    story = given(*paid(60, "a"), budgets=[ROLLING])
    buckets = story.memory.state(rolling.subject(LINE)).buckets
    story.after(configure(budgets=[BUDGET | {"within": "1d"}]), refund(1, "b"))
    assert buckets and story.memory.state(rolling.subject(LINE)) == (DAY, buckets)


def test_a_number_and_its_text_are_one_key():
    assert has_left(given(refund(60, "a", 7), budgets=[KEYED]), 40, customer="7")


@pytest.mark.parametrize("args", [{}, {"customer": None}, {"customer": ""}])
def test_a_request_that_lacks_the_key_is_refused_unless_it_costs_nothing_that_is_limited(args):
    story = given(budgets=[KEYED])
    result = story.when(submit("r", args | {"amount": 1}, cheaper=[{"usd": 0}]))
    result.then("refused", reason="arguments_invalid")
    assert "limits usd for each args.customer, which is missing" in result.body["detail"]
    story.when(submit("r", args | {"amount": 0})).then("admitted", holds={})
    story.configure(budgets=[KEYED | {"limits": {"actions": 5}}])
    story.when(submit("s", args | {"amount": 0})).then("refused", reason="arguments_invalid")


def test_a_model_call_needs_the_key_although_its_first_model_is_free():
    story = given(budgets=[KEYED], cost=dict.fromkeys(METERS, 1) | {"usd": 0})
    story.when(submit()).then("refused", reason="arguments_invalid")


@pytest.mark.parametrize("budget", [ROLLING, BOTH])
def test_spending_counts_for_the_whole_window_and_at_most_a_sixtieth_longer(budget):
    story = given(*paid(60, "a"), later(10 * DAY), *paid(30, "b"), budgets=[budget])
    assert has_left(story.after(later(20 * DAY)), 10)
    assert has_left(story.after(later(12 * HOUR + 1)), 70)
    assert has_left(story.after(later(10 * DAY)), 100)


def test_spending_at_the_very_end_of_a_bucket_counts_for_the_whole_window():
    story = given(*paid(1, "a"), later(12 * HOUR), *paid(59, "b"), budgets=[ROLLING])
    assert has_left(story.after(later(30 * DAY)), 40)


def test_only_the_first_spending_in_a_bucket_changes_what_admissions_read():
    story = given(*paid(1, "a"), later(HOUR), budgets=[ROLLING])
    assert kinds.format_of(story.memory.state(rolling.subject(LINE))) == 2
    story.when(refund(1)).then("admitted")
    story.after(dispatch()).when(report("happened")).then("succeeded")


def test_a_bucket_is_opened_only_if_what_was_spent_before_it_has_been_committed():
    story = given(*paid(60, "a"), later(DAY), refund(1), dispatch(), budgets=[ROLLING])
    result = story.when(report("happened")).then("succeeded budget.bucket_opened")
    assert result.decided.view.guards == [([f"+spent:{LINE}"], 0, 60 * USD - 1, False)]


def test_work_that_waits_holds_however_long_and_then_counts_from_its_effect():
    story = given(refund(60, not_before="90d"), later(90 * DAY), budgets=[BOTH])
    assert has_left(story, 40)
    story.after(dispatch(), report("happened"), later(30 * DAY))
    assert has_left(story, 40)
    assert has_left(story.after(later(DAY)), 100)


def test_a_late_receipt_counts_from_when_it_comes():
    story = given(refund(60), dispatch(), report("unclear", ended=False), budgets=[BOTH])
    story.after(later(40 * DAY), decide("resolve", outcome="failed", note="Not there."))
    assert has_left(story, 100)
    story.after(later(40 * DAY), report("happened"), later(30 * DAY))
    assert has_left(story, 40)


def test_a_retry_must_fit_its_key_and_holds_on_it_again():
    story = given(refund(60), dispatch(), report("failed"), *paid(50, "b"), budgets=[BOTH])
    story.turns_down(decide("retry"), "has 50 usd left of 100 for this key")
    assert has_left(story.after(later(GONE), decide("retry")), 40)


def test_a_retry_is_held_to_a_budget_that_was_declared_since():
    story = given(refund(60), dispatch(), report("failed"), configure(budgets=[BOTH]))
    story.when(decide("retry")).then("retried budget.window_set")
    assert len(story.action().accounts) == 1
    story.after(dispatch(), report("failed"), configure(budgets=[BOTH | {"key": "{args.shop}"}]))
    story.turns_down(decide("retry"), "for each args.shop, which is missing")


def test_a_changed_within_keeps_what_was_spent():
    story = given(budgets=[ROLLING | {"within": "1d"}])
    for day in range(20):
        story.after(*paid(1, f"a{day}"), later(DAY))
    assert has_left(story, 99)
    assert has_left(story.after(configure(budgets=[ROLLING])), 80)
    assert has_left(story.after(configure(budgets=[ROLLING | {"within": "1h"}])), 100)


def test_old_buckets_are_joined_so_that_the_state_stays_small():
    story = given(refund(1), budgets=[ROLLING | {"within": "1h"}])
    state = story.memory.state(rolling.subject(LINE))
    fact = story.after(dispatch(), report("happened")).entries[-1].fact
    for number in range(5_000):
        now = START + number * 61 * SECOND
        data = {"time": now, "until": now + 60 * SECOND, "before": number}
        state = rolling.evolve(state, fact._replace(data=data))
    assert len(state.buckets) < 100
    assert 5_000 - state.too_old(HOUR, now) == 61
    assert 1_417 <= 5_000 - state.too_old(DAY, now) <= 1_417 * 1.25


def test_a_further_model_call_is_held_to_what_its_key_has_left_in_the_window():
    story = given(*paid(90, "old"), later(GONE), *paid(50, "new"), budgets=[BOTH])
    story.after(refund(10), dispatch())

    def objection(most):
        needs = {}, {"usd": most * USD}
        story.run(hold := HoldForCall("action:r", story.action(), *needs, story.config.budgets, {}))
        return hold.objection

    assert "too little left of its 100 usd" in objection(51).detail
    assert objection(50) is None
    assert has_left(story, 0)


@pytest.mark.parametrize("seed", range(3))
def test_no_span_of_the_window_is_overdrawn_whenever_the_work_is_done(seed):
    chance, story = random.Random(seed), given(budgets=[BOTH])
    waiting, effects = [], []
    for number in range(250):
        story.now += chance.choice([0, HOUR, DAY, 6 * DAY])
        amount, customer = chance.randint(1, 50), chance.choice("ab")
        if story.when(refund(amount, f"r{number}", customer)).answer.status == "queued":
            waiting.append((f"r{number}", customer, amount))
        while waiting and chance.random() < 0.3:
            action_id, customer, amount = waiting.pop(chance.randrange(len(waiting)))
            effects.append((story.after(dispatch(action_id)).now, customer, amount))
            story.after(later(chance.choice([0, SECOND])), report("happened", action_id))
    fullest = max(
        sum(amount for at, key, amount in effects if key == one and 0 <= at - start <= 30 * DAY)
        for start, one, _ in effects
    )
    assert 90 < fullest <= 100
    assert len(effects) > 50


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ({"per": "day", "within": "1d"}, "not both"),
        ({"per": "30d"}, "write `within: 30d`"),
        ({"within": "10ms"}, "at least 1s"),
        ({"key": "customer"}, "names nothing"),
        ({"key": {"args.customer": None}}, "put quotes around"),
    ],
)
def test_a_budget_that_cannot_work_is_turned_down_with_the_fix(terms, advice):
    with pytest.raises(ValidationError, match=advice):
        BudgetSettings.model_validate(BUDGET | terms)
