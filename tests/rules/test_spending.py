"""What is spent beyond the plain case: undeclared usage, late receipts, and metered calls."""

import pytest

from counterfoil.ledger.formats.units import SECOND
from counterfoil.projections.limits import budgets
from rules.steps import decide, dispatch, later, lose_lease, report, resolve, submit, webhook
from rules.story import BUDGET, HELD, METERS, SPENT, USD, given

RUNNING = (submit(), dispatch())
# A cost in all of these makes an action metered, as a model call is.
METERED = {"cost": dict.fromkeys(METERS, 1) | {"usd": 10}, "effect": "none"}


def usd(story):
    """Held, and spent."""
    return story.count(HELD) / USD, story.count(SPENT) / USD


def used(says, dollars, **more):
    return report(says, usage={"usd": dollars * USD}, **more)


def test_an_action_holds_on_the_lines_of_its_own_window_that_are_still_declared():
    both = {"id": "cap", "limits": {"usd": 100, "eur": 5}, "per": "day"}
    story = given(submit(run="t"), budgets=[both, {"id": "gone", "limits": {"usd": 50}}])
    story.configure(budgets=[both | {"limits": {"usd": 70}}])
    (line,) = budgets.lines_held(story.config.budgets, [*story.action().holds, "@a:b:usd:x"])
    assert (line.held, line.limit) == ("held:cap:2030-01-15:usd", 70 * USD)


class TestUndeclaredUsage:
    @pytest.mark.parametrize(("short_by", "event"), [(0, "refused"), (1, "admitted")])
    def test_a_capability_that_has_shown_it_is_not_free_stops_at_the_cap(self, short_by, event):
        story = given(*RUNNING, report("happened", usage={"usd": 100 * USD - short_by}), cost={})
        story.when(submit("b")).then(event)
        story.when(submit("c", capability="payout")).then("admitted")
        assert story.count("undeclared:cap:all:usd:refund") == 1

    def test_it_stops_at_its_runs_limit_too(self):
        done = (submit(run="t"), dispatch(), report("happened", usage={"eur": 5 * USD}))
        story = given(*done, runs={"limits": {"eur": 5}})
        story.when(submit("b", run="t")).then("refused", reason="budget_exceeded")

    def test_usage_that_was_declared_or_is_zero_shows_nothing(self):
        story = given(*RUNNING, report("happened", usage={"eur": 1}), cost={})
        assert story.count("undeclared:cap:all:usd:refund") == 0
        story = given(*RUNNING, used("failed", 3))  # The hold is gone, but the cost was declared.
        story.after(
            decide("retry"), dispatch(), lose_lease(), webhook("failed"), used("happened", 3)
        )
        assert story.count("undeclared:cap:all:usd:refund") == 0

    def test_usage_that_a_raised_hold_covers_shows_nothing(self):
        story = given(*RUNNING, used("unclear", 3, ended=False), used("happened", 3), cost={})
        assert (usd(story), story.count("undeclared:cap:all:usd:refund")) == ((0, 3), 0)

    def test_a_run_counts_it_where_no_budget_does(self):
        story = given(submit(run="t"), dispatch(), used("happened", 3), cost={}, budgets=[])
        assert story.count("spent:@t:usd") == 3 * USD


class TestDoubtAndLateReceipts:
    @pytest.mark.parametrize(("dollars", "held"), [(4, 10), (10, 10), (15, 15)])
    def test_an_attempt_in_doubt_holds_what_it_may_have_cost(self, dollars, held):
        story = given(*RUNNING)
        story.when(used("unclear", dollars)).then("unknown" + " hold_changed" * (held > 10))
        assert usd(story) == (held, 0)
        assert usd(story.after(resolve("succeeded"))) == (0, held)

    def test_one_millionth_more_is_held_too(self):
        story = given(*RUNNING, report("unclear", usage={"usd": 10 * USD + 1}))
        assert story.count(HELD) == 10 * USD + 1

    def test_usage_in_another_dimension_leaves_the_hold_alone(self):
        given(*RUNNING, cost={}).when(report("unclear", usage={"eur": 1})).then("unknown")

    @pytest.mark.parametrize("ending", [(report("failed"),), (report("retry"), decide("cancel"))])
    def test_what_happened_after_all_is_spent_once(self, ending):
        few = {"id": "few", "limits": {"actions": 5}}
        story = given(*RUNNING, *ending, webhook("failed"), budgets=[BUDGET, few])
        assert usd(story) == (0, 0)
        story.after(webhook("happened", "e2"), webhook("happened", "e3"))
        assert (usd(story), story.count("spent:few:all:actions")) == ((0, 10), USD)

    def test_a_late_receipts_own_usage_is_what_is_spent(self):
        story = given(*RUNNING, lose_lease(), webhook("failed"), used("happened", 4))
        assert usd(story) == (0, 4)

    def test_a_second_receipt_for_a_success_spends_nothing_in_its_run(self):
        story = given(submit(run="t"), dispatch(), webhook("happened"), used("happened", 4))
        assert story.count("spent:@t:usd") == 10 * USD

    def test_an_action_that_was_never_dispatched_keeps_no_lines(self):
        assert "lines" not in given(submit()).when(decide("cancel")).event.data


class TestMeteredCalls:
    def test_a_call_that_costs_only_tokens_is_metered(self):
        cost = {name: 10 for name in METERED["cost"] if name != "usd"}
        story = given(submit(run="t"), dispatch(), lose_lease(), cost=cost, effect="none")
        assert story.count("spent:@t:tokens") == 10 * USD

    def test_one_dimension_less_is_not_metered(self):
        cost = {name: 10 for name in METERED["cost"] if name != "turns"}
        assert usd(given(*RUNNING, lose_lease(), cost=cost, effect="none")) == (10, 0)

    @pytest.mark.parametrize("effect", ["none", "once"])
    @pytest.mark.parametrize("ending", [report("unclear"), lose_lease()])
    def test_an_attempt_that_does_not_say_what_it_used_spends_its_whole_hold(self, ending, effect):
        few = {"id": "few", "limits": {"actions": 5}}
        story = given(*RUNNING, ending, **METERED | {"effect": effect, "budgets": [BUDGET, few]})
        assert (usd(story), story.count("held:few:all:actions")) == ((0, 10), USD)

    @pytest.mark.parametrize("effect", ["none", "once"])
    @pytest.mark.parametrize(("dollars", "after"), [(4, (6, 4)), (15, (0, 15))])
    def test_what_an_attempt_says_it_used_is_spent_and_no_longer_held(self, dollars, after, effect):
        story = given(*RUNNING, used("unclear", dollars), **METERED | {"effect": effect})
        assert usd(story) == after

    def test_an_attempt_that_surely_made_no_call_spends_nothing(self):
        story = given(*RUNNING, **METERED)
        story.when(report("retry")).then("requeued")
        assert usd(story) == (10, 0)

    @pytest.mark.parametrize(("says", "after"), [("happened", (0, 4)), ("failed", (0, 4))])
    def test_an_attempt_that_ends_the_action_spends_its_usage_once(self, says, after):
        assert usd(given(*RUNNING, used(says, 4), **METERED)) == after

    @pytest.mark.parametrize("attempts", [1, 3])
    @pytest.mark.parametrize("says", ["happened", "unclear"])
    @pytest.mark.parametrize(("dollars", "spent"), [(4, 10), (15, 15)])
    def test_a_late_report_adds_only_what_it_used_beyond_its_cost(
        self, dollars, spent, says, attempts
    ):
        story = given(*RUNNING, lose_lease(), retry={"attempts": attempts}, **METERED)
        assert usd(story.after(used(says, dollars))) == (0, spent)
        assert story.count("undeclared:cap:all:usd:refund") == 0

    def test_a_late_bill_above_the_cost_is_not_added_to_the_hold_of_an_attempt_that_never_began(
        self,
    ):
        story = given(*RUNNING, used("unclear", 4, ended=False), **METERED)
        assert usd(story.after(used("happened", 15))) == (0, 4 + 5)

    def test_an_attempt_that_was_cut_short_is_charged_in_every_dimension_beside_the_late_usage(
        self,
    ):
        story = given(submit(run="t"), dispatch(), used("unclear", 4, ended=False), **METERED)
        story.after(later(SECOND), dispatch(), report("happened", attempt=1, usage={"eur": 3}))
        assert (story.count("spent:@t:tokens"), story.count("spent:@t:eur")) == (USD, 3)

    def test_late_usage_in_a_dimension_with_no_cost_is_spent_in_full(self):
        story = given(submit(run="t"), dispatch(), lose_lease(), **METERED)
        result = story.when(report("happened", usage={"eur": 3, "usd": 1}))
        assert (story.count("spent:@t:eur"), result.event.data["usage"]) == (3, {"eur": 3})

    @pytest.mark.parametrize(
        ("says", "dollars", "after"),
        [("happened", 4, (0, 10)), ("happened", 15, (0, 15)), ("unclear", 4, (6, 4))],
    )
    def test_an_earlier_receipt_that_cuts_an_attempt_short_spends_that_attempts_hold(
        self, says, dollars, after
    ):
        timed_out = used("unclear", 4, ended=False)
        story = given(*RUNNING, timed_out, later(SECOND), dispatch(), **METERED)
        assert usd(story.after(used(says, dollars, attempt=1))) == after
