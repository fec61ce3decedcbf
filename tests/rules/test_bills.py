"""An action's `cost` and `finished_at`, which are folded from its events."""

import pytest

from counterfoil.projections.actions.bills import bill_of
from rules.steps import decide, dispatch, lose_lease, report, submit, webhook
from rules.story import SPENT, USD, given
from rules.test_spending import METERED, used

RUNNING = (submit(), dispatch())
ENDINGS = {
    "a success costs its estimate": ([report("happened")], 10),
    "reported usage replaces the estimate": ([used("happened", 4)], 4),
    "a failure is free": ([report("failed")], 0),
    "a failure costs what it used": ([used("failed", 3)], 3),
    "attempts add up": ([used("failed", 3), decide("retry"), dispatch(), used("happened", 4)], 7),
    "a cancellation is free": ([report("retry"), decide("cancel")], 0),
    "a late receipt counts once": (
        [report("failed"), webhook("happened", "e2"), webhook("happened", "e3")],
        10,
    ),
    "a second receipt adds nothing": ([report("happened"), webhook("happened")], 10),
}


def bill(story):
    return bill_of(entry for entry in story.entries if entry.fact.subject == "action:r")


@pytest.mark.parametrize("budgets", [{}, {"budgets": []}], ids=["budget", "no budget"])
@pytest.mark.parametrize("case", ENDINGS)
def test_a_finished_action_costs_what_a_budget_would_count(case, budgets):
    steps, dollars = ENDINGS[case]
    story = given(*RUNNING, *steps, **budgets)
    assert bill(story).cost().get("usd", 0) == dollars
    assert story.count(SPENT) == (0 if budgets else dollars * USD)


def test_a_model_call_that_never_reported_costs_its_whole_hold():
    story = given(*RUNNING, lose_lease(), webhook("failed"), **METERED | {"effect": "once"})
    assert bill(story).cost()["usd"] == story.count(SPENT) / USD == 10


def test_a_retry_makes_it_unfinished_with_its_estimate_again():
    story = given(*RUNNING, used("failed", 3))
    assert bill(story).finished_us == story.entries[-1].at_us
    story.after(decide("retry"))
    assert (bill(story).finished_us, bill(story).cost()) == (0, {"usd": 10})
