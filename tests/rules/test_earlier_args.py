"""Evidence that comes after an amendment: which args it is about, and what it then spends."""

import pytest

from counterfoil.ledger.events.evidence import Evidence
from counterfoil.ledger.formats.units import SECOND
from counterfoil.projections.actions.evidence import Witness, weigh
from rules.steps import decide, dispatch, later, look_up, report, submit, webhook
from rules.story import BUDGET, METERS, START, USD, given

TEN_SECONDS = later(10 * SECOND)
METERED = dict.fromkeys(METERS, 9)


def amended(**terms):
    """The first attempt has failed but may yet speak. The args were changed ten seconds later."""
    first = submit("r", {"amount": 10, "to": "x"}), dispatch(), report("failed", ended=False)
    return given(*first, TEN_SECONDS, decide("retry", args={"amount": 5, "to": "y"}), **terms)


@pytest.mark.parametrize(
    ("attempts", "occurred", "outcome"),
    [(1, 15, "contradicted"), (1, 20, "succeeded"), (2, 5, "contradicted"), (2, 25, "succeeded")],
)
def test_a_webhook_from_before_the_new_args_went_out_is_about_the_old(attempts, occurred, outcome):
    story = amended().after(TEN_SECONDS, dispatch())
    if attempts == 2:
        story.after(report("retry"), TEN_SECONDS, dispatch())
    receipt = webhook("happened", occurred=START + occurred * SECOND)
    story.when(receipt).then(f"webhook.received {outcome}")


def test_a_webhook_without_an_id_and_a_look_up_settle_an_attempt_with_the_new_args():
    def pending():
        return amended().after(dispatch(), report("accepted", receipt_id="new"))

    pending().when(webhook("happened")).then("webhook.received succeeded")
    pending().when(look_up("happened")).then("succeeded")


@pytest.mark.parametrize(("origin", "doubts"), [("operator", []), ("webhook", [2])])
def test_an_operator_or_an_attempt_that_the_log_lost_can_speak_for_the_new_args(origin, doubts):
    story = amended()
    action, witness = story.action()._replace(doubts=doubts), Witness(origin, "ana", story.now)
    event = weigh("action:r", action, Evidence("happened"), witness, story.now)
    assert event.type == "action.succeeded"


@pytest.mark.parametrize(
    ("effect", "says", "logged"),
    [
        ("once", "happened", "contradicted"),
        ("once", "accepted", "contradicted"),
        ("once", "failed", "evidence_noted"),
        ("none", "happened", "evidence_noted"),
    ],
)
def test_only_a_sign_of_an_effect_contradicts_the_failure_of_the_old_args(effect, says, logged):
    data = amended(effect=effect).when(report(says, attempt=1)).then(logged).event.data
    assert (data["origin"], data["says"], data["superseded"]) == ("attempt", says, True)
    assert "webhook" not in data


@pytest.mark.parametrize(
    ("cost", "says", "usage"),
    [
        ({"usd": "args.amount"}, "happened", {"usd": 10 * USD, "tokens": 10 * USD}),
        ({"usd": "args.amount"}, "failed", {"tokens": 10 * USD}),
        (METERED, "happened", {"tokens": 1 * USD}),  # Its ceiling of 9 was counted before.
        ({}, "happened", None),
    ],
)
def test_the_old_cost_stands_in_for_usage_unless_it_was_only_a_ceiling(cost, says, usage):
    result = amended(cost=cost).when(report(says, attempt=1, usage={"tokens": 10 * USD}))
    assert result.event.data.get("usage") == usage


def test_the_old_args_are_spent_under_their_own_key_of_a_budget():
    story = amended(budgets=[BUDGET | {"key": "{args.to}"}]).after(report("happened", attempt=1))
    story.when(submit("s", {"amount": 91, "to": "x"})).then("refused")
    story.when(submit("s", {"amount": 90, "to": "x"})).then("admitted")
    story.when(submit("t", {"amount": 95, "to": "y"})).then("admitted")
