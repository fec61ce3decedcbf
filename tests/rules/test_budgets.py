"""What a budget holds, spends and refuses."""

import pytest

from counterfoil.ledger.config.budgets import BudgetSettings
from counterfoil.ledger.formats.units import SECOND, parse_time
from counterfoil.projections.limits import budgets
from rules.steps import dispatch, later, report, submit
from rules.story import BUDGET, HELD, SPENT, START, TENANT, USD, given


def refund(amount, action_id="r"):
    return submit(action_id, {"amount": amount})


def test_what_is_held_and_what_is_spent_both_count_up_to_the_last_millionth():
    story = given(refund(60, "a"), dispatch("a"), report("happened", "a"), refund(30, "b"))
    assert (story.count(SPENT), story.count(HELD)) == (60 * USD, 30 * USD)
    result = story.when(refund(10.000001)).then("refused", reason="budget_exceeded")
    assert "has 10 usd left of 100, and this action needs 10.000001" in result.body["detail"]
    assert story.count(HELD) == 30 * USD
    story.when(refund(10)).then("admitted")


def test_the_commit_is_told_to_check_that_the_cost_still_fits():
    ((counters, high, low, answer),) = given().when(refund(30)).decided.view.guards
    assert (counters, high, low, answer) == ([f"+{HELD}", f"+{SPENT}"], 0, 70 * USD, True)


@pytest.mark.parametrize(
    ("per", "now", "start"),
    [
        ("minute", "2030-03-31T12:34:56Z", "2030-03-31T12:34:00Z"),
        (
            "day",
            "2030-03-31T12:34:56Z",
            "2030-03-30T23:00:00Z",
        ),  # Summer time began that day.
        ("month", "2030-03-31T21:59:59Z", "2030-02-28T23:00:00Z"),
    ],
)
def test_a_window_starts_by_the_budgets_own_clock(per, now, start):
    budget = BudgetSettings.model_validate(BUDGET | {"per": per, "timezone": "Europe/Berlin"})
    assert budgets.window_start(budget, parse_time(now)) == parse_time(start)


def test_every_limit_of_every_budget_must_have_room():
    second = {"id": "few", "limits": {"eur": 5, "actions": 2}}
    story = given(refund(1, "a"), refund(1, "b"), budgets=[BUDGET, second])
    assert "'few' has 0 actions left of 2" in story.when(refund(1)).then("refused").body["detail"]
    assert (story.count("held:few:all:eur"), story.count(HELD)) == (0, 2 * USD)


@pytest.mark.parametrize(("tenant", "event"), [(TENANT, "refused"), ("other", "admitted")])
def test_a_budget_covers_only_what_it_names_and_its_refusal_holds_nothing_in_another(tenant, event):
    wide = BUDGET | {"capabilities": "r*"}
    narrow = {"id": "narrow", "limits": {"usd": 5}, "tenant": tenant}
    unrelated = {"id": "unrelated", "limits": {"usd": 0}, "capabilities": ["mail.*"]}
    story = given(budgets=[wide, narrow, unrelated])
    answer = story.when(refund(10)).then(event).answer
    assert ("'narrow'" in (answer.detail or "")) == (event == "refused")
    assert story.count(HELD) == (0 if event == "refused" else 10 * USD)


def test_usage_above_the_limit_is_spent_in_full_and_only_what_is_free_still_passes():
    story = given(refund(10, "a"), dispatch("a"), report("happened", "a", usage={"usd": 150 * USD}))
    assert (story.count(SPENT), story.count(HELD)) == (150 * USD, 0)
    assert "has 0 usd left" in story.when(refund(1)).then("refused").body["detail"]
    story.when(refund(0)).then("admitted")


@pytest.mark.parametrize(("held", "used"), [(10, 4), (10, 0), (0, 7)])
def test_a_receipts_usage_is_spent_in_place_of_the_hold(held, used):
    story = given(refund(held), dispatch(), report("happened", usage={"usd": used * USD}))
    assert (story.count(SPENT), story.count(HELD)) == (used * USD, 0)


def test_a_receipt_cannot_change_how_many_actions_it_counts_as():
    few = {"id": "few", "limits": {"actions": 5}}
    story = given(submit(), dispatch(), report("happened", usage={"actions": 0}), budgets=[few])
    assert story.count("spent:few:all:actions") == USD


def test_a_counter_that_does_not_move_is_left_out_of_the_event():
    assert given(refund(0), dispatch()).when(report("happened")).event.data.get("counts") is None


def test_a_failure_releases_the_hold_and_doubt_keeps_it():
    assert given(submit(), dispatch(), report("failed")).count(HELD) == 0
    for says in ("unclear", "accepted", "retry"):
        story = given(submit(), dispatch(), report(says))
        assert (story.count(HELD), story.count(SPENT)) == (10 * USD, 0)


@pytest.mark.parametrize(
    ("per", "window", "next_begins"),
    [
        ("minute", "2030-01-15T1300+0100", "2030-01-15T13:01:00+01:00"),
        ("hour", "2030-01-15T13+0100", "2030-01-15T14:00:00+01:00"),
        ("day", "2030-01-15", "2030-01-16T00:00:00+01:00"),
        ("week", "2030-W03", "2030-01-21T00:00:00+01:00"),
        ("month", "2030-01", "2030-02-01T00:00:00+01:00"),
        ("year", "2030", "2031-01-01T00:00:00+01:00"),
    ],
)
def test_a_budget_starts_anew_when_its_window_ends_in_its_time_zone(per, window, next_begins):
    story = given(refund(100, "a"), budgets=[BUDGET | {"per": per, "timezone": "Europe/Paris"}])
    # The counter's name is stored. Under another name, an upgrade would empty the budget.
    assert story.count(f"held:cap:{window}:usd") == 100 * USD
    story.after(later(parse_time(next_begins) - START - 1))
    assert "Wait for the next window" in story.when(refund(1)).then("refused").body["detail"]
    story.after(later(1)).when(refund(100)).then("admitted")


def test_a_budget_with_no_window_never_starts_anew():
    story = given(refund(100, "a"), later(10**8 * SECOND))
    assert "Ask for less" in story.when(refund(1)).then("refused").body["detail"]


def test_a_cost_is_spent_in_the_window_that_held_it():
    story = given(submit(), later(86_400 * SECOND), budgets=[BUDGET | {"per": "day"}])
    story.after(dispatch(), report("happened"))
    assert story.count("spent:cap:2030-01-15:usd") == 10 * USD


@pytest.mark.parametrize(
    ("used", "level"),
    [
        (699, "NORMAL"),
        (700, "SOFT"),
        (879, "SOFT"),
        (880, "HARD"),
        (999, "HARD"),
        (1000, "EMERGENCY"),
    ],
)
def test_the_level_is_that_of_the_fullest_limit(used, level):
    assert budgets.level(iter([(0, 5), (used, 1000)])) == level


@pytest.mark.parametrize(
    ("per", "zone", "before", "after"),
    [
        ("day", "America/New_York", "2026-03-09T03:59:59Z", "2026-03-09T04:00:00Z"),
        ("hour", "Europe/Paris", "2026-10-25T00:59:59Z", "2026-10-25T01:00:00Z"),
        ("week", "UTC", "2027-01-03T23:59:59Z", "2027-01-04T00:00:00Z"),
        ("month", "Asia/Kolkata", "2026-01-31T18:29:59Z", "2026-01-31T18:30:00Z"),
    ],
)
def test_a_window_turns_at_the_local_boundary(per, zone, before, after):
    budget = BudgetSettings.model_validate(
        {"id": "b", "limits": {"usd": 1}, "per": per, "timezone": zone}
    )
    earlier = parse_time(before) - 3_000_000_000
    assert budgets.window(budget, earlier) == budgets.window(budget, parse_time(before))
    assert budgets.window(budget, parse_time(before)) != budgets.window(budget, parse_time(after))
