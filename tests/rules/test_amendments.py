"""Several approvers, and the three ways in which an action gets other args."""

import pytest

from counterfoil.ledger.config.schema import Config
from counterfoil.ledger.errors import InputError
from counterfoil.ledger.events.evidence import HANDED_TO_MODEL
from counterfoil.ledger.formats.units import SECOND
from counterfoil.producers.actions.amendments import MAX_AMENDMENTS
from counterfoil.producers.actions.decisions import OwnAction, RetryWentWrong
from counterfoil.producers.actions.origins import CallArgs, Origins
from rules.steps import (
    decide,
    dispatch,
    erase,
    later,
    look_up,
    report,
    resolve,
    submit,
    webhook,
)
from rules.story import HELD, QUIET, SPENT, USD, given

ASK = {"approval": "args.amount > 20"}
BIG = submit("r", {"amount": 60, "to": "x"})
REJECTED = [submit(), dispatch(), report("failed", reason="http_error")]
RESOLVED = [submit(), dispatch(), report("unclear", ended=False), later(QUIET), resolve("failed")]


def approve(by="ana", action_id="r", **args):
    return decide("approve", by, action_id=action_id, args=args or None)


def retry(by="ana", **args):
    return decide("retry", by, args=args)


def test_two_approvers_must_be_two_people_and_neither_may_have_asked():
    story = given(BIG, **ASK, approvers=2)
    first = story.when(approve("key:k1:ana")).then("approval_counted", status="awaiting_approval")
    assert first.answer.approved_by == ["key:k1:ana"]
    assert "1 of the 2 approvals" in first.answer.warnings[0]
    story.when(dispatch()).then_nothing()
    for same_person in ("key:k1:ana", "key:k2:ana", "Ana"):
        assert "1 of the 2" in story.when(approve(same_person)).then_nothing().answer.warnings[0]
    story.turns_down(approve("key:k3:agent"), "Whoever asked", OwnAction)
    second = story.when(approve("bob")).then("approved", status="queued").answer
    assert (second.approved_by, second.warnings) == (["key:k1:ana", "bob"], [])
    story.turns_down(approve("cy"), "approved by key:k1:ana, bob")


def test_approvers_changes_nothing_for_an_action_that_needs_no_approval():
    given(**ASK, approvers=2).when(submit()).then("admitted", status="queued", approvers=0)


def test_a_cancelled_action_still_says_who_had_approved_it():
    story = given(BIG, approve(), **ASK)
    assert story.when(decide("cancel", "bob")).answer.approved_by == ["ana"]
    assert given(BIG, **ASK).when(decide("deny")).answer.approved_by == []


def test_an_approvers_amendment_is_their_approval_and_moves_the_hold():
    story = given(BIG, **ASK)
    digest = story.action().digest
    done = story.when(approve(amount=90)).then("hold_changed amended approved", status="queued")
    action = done.answer  # 90 fits a budget of 100 only because the 60 is given back.
    assert (action.args, action.approved_by) == ({"amount": 90, "to": "x"}, ["ana"])
    assert action.amended and action.digest != digest and action.cost == {"usd": 90}
    story.after(dispatch(), report("happened"))
    assert (story.count(HELD), story.count(SPENT)) == (0, 90 * USD)


def test_an_amendment_makes_earlier_approvals_lapse():
    story = given(BIG, approve("ana"), **ASK, approvers=2)
    stale = story.action().digest
    story.when(approve("bob", amount=50)).then(
        "hold_changed amended approval_counted", status="awaiting_approval", approved_by=["bob"]
    )
    story.turns_down(decide("approve", "ana", digest=stale), "not its digest")
    story.when(approve("ana")).then("approved", approved_by=["bob", "ana"])


def test_args_that_need_no_approval_are_queued_by_the_one_who_amends():
    story = given(BIG, **ASK, approvers=2)
    story.turns_down(approve("agent", amount=5), "Whoever asked", OwnAction)
    story.when(approve(amount=5)).then("hold_changed amended approved", status="queued")


def test_whoever_asked_cannot_approve_other_args_under_a_second_key():
    given(BIG, **ASK).turns_down(approve("key:k3:agent", amount=50), "Whoever asked", OwnAction)
    amended = given(*REJECTED, retry(amount=50), **ASK)
    amended.turns_down(approve("key:k3:agent"), "Whoever asked", OwnAction)


def test_changes_are_merged_and_null_removes_a_key():
    args = {"amount": 60, "to": {"city": "A", "zip": 1}, "tags": [1, 2], "memo": "m"}
    story = given(submit("r", args), **ASK)
    merged = story.when(approve(to={"zip": 2}, tags=[3], memo=None)).answer.args
    assert merged == {"amount": 60, "to": {"city": "A", "zip": 2}, "tags": [3]}
    given(BIG, **ASK).when(approve(amount=60.0)).then("approved", amended_us=0)
    story.turns_down(decide("approve", args=[1]), "is an object", InputError)


@pytest.mark.parametrize(("args", "why"), [
    ({"amount": 101}, "budget_exceeded"), ({"to": 7}, "arguments_invalid"),
    ({"amount": None}, "arguments_invalid"), ({"amount": 71}, "Run 'run'"),
])  # fmt: skip
def test_new_args_that_fail_admission_change_nothing(args, why):
    terms = {"input_schema": {"properties": {"to": {"type": "string"}}}, **ASK}
    terms["runs"] = {"limits": {"usd": 70}}
    asked = submit("r", {"amount": 60}, run="run")
    given(asked, **terms).turns_down(approve(**args), why)
    failed = given(asked, approve(), dispatch(), report("failed"), **terms, correctable=True)
    failed.turns_down(retry(**args), why)
    refusal = failed.when(submit("r", {"amount": 60} | args, run="run"))
    refusal.then("refused", status="failed", amended_us=0)
    assert why in refusal.answer.reason + refusal.answer.detail


def test_an_amendment_moves_its_hold_to_the_new_key_of_a_budget():
    budget = {"id": "each", "limits": {"usd": 100}, "key": "{args.to}", "within": "30d"}
    story = given(BIG, submit("s", {"amount": 50, "to": "y"}), **ASK, budgets=[budget])
    story.turns_down(approve(to="y"), "budget_exceeded")
    story.turns_down(approve(to=None), "args.to")
    story.after(approve(to="z", amount=70), submit("t", {"amount": 100, "to": "x"}))
    assert story.action("t").status == "awaiting_approval"
    story.after(dispatch(), report("happened"))
    assert story.when(submit("u", {"amount": 31, "to": "z"})).answer.reason == "budget_exceeded"
    assert story.when(submit("u", {"amount": 30, "to": "z"})).answer.reason is None


def test_the_original_request_gets_the_amended_action_and_is_told_its_args():
    story = given(BIG, approve(amount=50), dispatch(), report("happened"), **ASK)
    for amount in (60, 50):
        told = story.when(submit("r", {"amount": amount, "to": "x"})).then_nothing().answer
        assert told.for_model()["args"] == {"amount": 50, "to": "x"} and told.replayed
        assert '{"amount":50,"to":"x"}' in told.for_model()["message"]
    assert story.when(submit("r", {"amount": 40})).answer.reason == "arguments_changed"


def test_an_amendment_outdates_a_decision_and_its_own_repeat_changes_nothing():
    story = given(BIG, **ASK, approvers=2)
    seen = {"if_revision": story.revision(), "digest": story.action().digest}
    amend = decide("approve", args={"amount": 50}, **seen)
    story.after(amend).when(amend).then_nothing()
    story.when(decide("approve", args={"amount": 50}, digest=seen["digest"])).then_nothing()
    for verb in ("approve", "deny"):
        story.turns_down(decide(verb, "bob", if_revision=seen["if_revision"]), "amended by ana")
    story.turns_down(decide("approve", args={"amount": 40}, **seen), "amended by ana")


def test_a_first_approval_does_not_outdate_the_second():
    story = given(BIG, **ASK, approvers=2)
    seen = story.revision()
    story.after(approve()).when(decide("approve", "bob", if_revision=seen)).then("approved")


def test_a_retry_with_args_that_is_sent_twice_is_made_once():
    story = given(*REJECTED)
    again = decide("retry", args={"amount": 5}, if_revision=story.revision(), note="typo")
    story.after(again).when(again).then_nothing()
    story.after(dispatch(), report("failed")).turns_down(again, "amended by ana", RetryWentWrong)


def test_an_amendment_may_not_change_a_templated_id():
    story = given(submit(None, {"amount": 60, "to": "r"}), **ASK, action_id="{args.to}")
    story.turns_down(approve(to="s"), "would change its id")
    story.when(approve(amount=50)).then("hold_changed amended approved")


def test_an_id_that_is_a_hash_of_the_new_args_is_reserved():
    def call(amount):
        return submit(None, {"amount": amount}, run="run")

    story = given(**ASK)
    first, other = (story.when(call(amount)).answer.action_id for amount in (30, 25))
    story.turns_down(approve(action_id=first, amount=25), other)
    story.after(approve(action_id=first, amount=22))
    story.turns_down(approve(action_id=other, amount=22), first)
    for amount in (30, 22):
        assert story.when(call(amount)).then_nothing().answer.action_id == first


def test_a_tools_call_finds_the_amended_action_whatever_values_it_generates():
    def call(amount, token, **added):
        generated = frozenset({("token",)})
        origins = Origins(generated | {(name,) for name in added}, generated=generated)
        return submit(None, CallArgs({"amount": amount, "token": token, **added}, origins), run="a")

    story = given(**ASK)
    first = story.when(call(30, "t1")).answer.action_id
    assert "reservation.made" in [
        e.type for e in story.when(approve("ana", first, amount=22)).events
    ]
    for repeat in (call(22, "t2"), call(30, "t3"), call(22, "t4", new=1), call(30, "t5", new=1)):
        assert story.when(repeat).then_nothing().answer.action_id == first


def test_new_args_count_towards_a_loop_and_a_correction_is_a_call_of_its_run():
    runs = {"loops": {"repeats": 1, "then": "refuse"}, "limits": {"tool_calls": 2}}
    story = given(submit("r", {"amount": 30}, run="a"), approve(amount=22), **ASK, runs=runs)
    assert story.when(submit("s", {"amount": 22}, run="a")).answer.reason == "loop_detected"
    story = given(submit(run="a"), *REJECTED[1:], runs=runs, correctable=True)
    story.after(submit("r", {"amount": 9}, run="a"), *REJECTED[1:])
    assert "tool_calls" in story.when(submit("r", {"amount": 8}, run="a")).answer.detail


def test_a_result_is_cached_under_the_args_that_gave_it():
    story = given(*REJECTED, retry(amount=5), dispatch(), effect="none", cache={"ttl": "1h"})
    story.after(report("happened"))
    assert story.when(submit("old")).answer.status == "queued"
    assert story.when(submit("new", {"amount": 5})).answer.receipt.origin == "cache"


def test_new_args_get_a_new_key_where_the_receiver_said_no():
    story = given(*REJECTED)
    story.when(retry(amount=5)).then("rekeyed amended", status="queued", key_number=1, reason="")
    assert story.count(HELD) == 5 * USD


@pytest.mark.parametrize("history", [
    RESOLVED,
    [*RESOLVED[:-1], look_up("failed")],
    [*RESOLVED, decide("retry"), dispatch(), report("failed", reason="receiver_unreachable")],
])  # fmt: skip
def test_otherwise_new_args_need_a_new_key_and_no_caller_can_send_them(history):
    story = given(*history, correctable=True)
    story.turns_down(retry(amount=5), "--new-key")
    assert story.when(submit("r", {"amount": 5})).answer.reason == "arguments_changed"
    story.when(decide("retry", args={"amount": 5}, new_key=True)).then(
        "rekeyed amended", key_number=1
    )


def test_a_retry_with_args_that_need_approval_waits_for_it():
    story = given(*REJECTED, **ASK, approval_ttl="1h")
    story.when(retry(amount=50)).then(
        "rekeyed amended", status="awaiting_approval", expires_us=story.now + 3_600 * SECOND
    )
    story.when(dispatch()).then_nothing()
    story.after(approve("bob")).when(dispatch()).then("dispatched")


def test_a_caller_corrects_only_a_failed_action_of_a_correctable_capability():
    correction = submit("r", {"amount": 5})
    assert given(*REJECTED).when(correction).answer.reason == "arguments_changed"
    for unfailed in (REJECTED[:1], REJECTED[:2], RESOLVED[:3]):
        given(*unfailed, correctable=True).when(correction).then("refused", amended_us=0)
    story = given(*REJECTED, correctable=True)
    story.when(submit("r", {"amount": 5}, run="another")).then("refused")
    answer = story.when(correction).then("rekeyed amended", status="queued").answer
    assert (answer.args, answer.replayed, answer.amended) == ({"amount": 5}, False, True)
    story.after(dispatch(), report("failed"))
    story.when(correction).then_nothing()
    story.when(submit()).then_nothing()  # A late copy of the first request corrects nothing.


def test_no_caller_corrects_what_a_webhook_asked_for_or_what_was_erased():
    correction = submit("r", {"amount": 5})
    triggered = given(webhook(triggers=["r"]), *REJECTED[1:], correctable=True)
    triggered.when(correction).then("refused", status="failed")
    erased = given(*REJECTED, erase(), correctable=True)
    erased.when(correction).then_nothing()
    erased.turns_down(retry(amount=5), "erased")


def test_a_call_that_only_may_be_the_same_one_corrects_nothing():
    def call(origins, **args):
        return submit(None, CallArgs({"amount": 10} | args, origins), run="t")

    def failed(first):
        story = given(correctable=True)
        action_id = story.when(first).answer.action_id
        return story.after(dispatch(action_id), report("failed", action_id)), action_id

    fee = frozenset({("fee",)})
    story, _ = failed(call(Origins(fee), fee=1))
    story.when(call(Origins(doubtful=fee), fee=2)).then("refused", reason="arguments_changed")
    story, action_id = failed(call(Origins()))
    unsure = call(Origins(doubtful=fee, generated=fee), fee=1)
    assert "erased" in story.after(erase(action_id)).when(unsure).then("refused").answer.detail


def test_a_tool_that_was_handed_back_does_not_run_with_another_calls_args():
    handed_back = dispatch(), report("failed", reason=HANDED_TO_MODEL)
    story = given(submit(), *handed_back, submit("r", {"amount": 5}), *handed_back)
    assert story.when(submit()).then("rekeyed amended").answer.args == {"amount": 10}


def test_earlier_args_that_are_gone_are_no_longer_a_repeat():
    story = given(BIG, approve(amount=50), **ASK)
    del story.bodies[story.action().earlier_requests[0]]
    assert story.when(BIG).answer.reason == "arguments_changed"


def test_the_id_of_new_args_is_reserved_however_long_the_capabilitys_name_is():
    story, name = given(), "x" * 210
    story.config = Config.model_validate(
        {"capabilities": [{"id": name, "handler": "builtins:dict", **ASK}]}
    )
    first = story.when(submit(None, {"amount": 30}, name, run="run")).answer.action_id
    story.after(approve(action_id=first, amount=22))
    again = story.when(submit(None, {"amount": 22}, name, run="run"))
    assert again.then_nothing().answer.action_id == first


@pytest.mark.parametrize(
    ("history", "effect"),
    [
        ([submit(), dispatch(), report("accepted"), webhook("failed")], "once"),
        ([submit(), dispatch(), report("accepted"), look_up("failed")], "none"),
    ],
)
def test_new_args_need_no_flag_after_a_webhooks_denial_or_with_no_effect(history, effect):
    given(*history, effect=effect).when(retry(amount=5)).then("rekeyed amended")


def test_no_correction_follows_a_receipt_or_comes_from_a_webhook_or_another_capability():
    contradicted = given(*REJECTED, webhook("happened"), correctable=True)
    contradicted.when(submit("r", {"amount": 5})).then("refused")
    story = given(submit("r", {"amount": 5}), *REJECTED[1:], correctable=True)
    story.when(webhook(triggers=["r"]))
    for other in ("payout", "undeclared"):
        story.when(submit(capability=other)).then("refused", reason="http_error")
    assert not story.action().amended_us


def test_an_amendment_keeps_whom_the_action_is_about_and_when_it_expires():
    asked = submit("r", {"amount": 60}, about=("cy",), run="t")
    story = given(asked, later(SECOND), **ASK, approvers=2, approval_ttl="1h")
    admitted = story.entries[-1].fact.data
    amended = story.when(approve(amount=50)).events[1]
    assert amended.body.content()["about"] == ["cy"]
    for name in ("about", "run", "capability", "expires"):
        assert amended.data[name] == admitted[name]


def test_a_retry_with_args_must_start_in_time_like_any_other():
    story = given(*REJECTED, later(SECOND), start_within="1m")
    story.when(retry(amount=5)).then("rekeyed amended", expires_us=story.now + 60 * SECOND)


def test_an_id_from_the_tenant_the_capability_and_the_run_is_guarded_too():
    template = "{tenant}-{capability}-{run}-{args.to}"
    story = given(submit(None, {"amount": 60, "to": "x"}, run="t"), **ASK, action_id=template)
    story.turns_down(approve(action_id="acme-refund-t-x", to="y"), "would change its id")


def test_a_merge_puts_an_object_in_place_of_a_plain_value():
    assert given(BIG, **ASK).when(approve(to={"city": "A"})).answer.args["to"] == {"city": "A"}


def test_amendments_are_limited():
    story = given(BIG, **ASK, approvers=2)
    story.after(*(approve(to=number) for number in range(MAX_AMENDMENTS)))
    story.turns_down(approve(to="one more"), "the limit")


@pytest.mark.parametrize("receipt", [report("happened", attempt=1), webhook("happened")])
def test_a_late_receipt_for_earlier_args_settles_nothing_and_stops_the_dispatch(receipt):
    story = given(*RESOLVED, decide("retry", args={"amount": 5}, new_key=True), receipt)
    assert (story.action().status, story.action().contradicted) == ("queued", 1)
    story.after(webhook("happened", name="again"))
    story.when(dispatch()).then("cancelled", reason="contradicted", attempts=1)
    assert (story.count(HELD), story.count(SPENT)) == (0, 10 * USD)


def test_a_late_receipt_for_earlier_args_stops_an_approval_and_a_resend():
    story = given(*REJECTED, retry(amount=50), webhook("happened"), **ASK)
    story.turns_down(approve("bob"), "earlier arguments")
    assert story.when(decide("deny")).answer.cost == {"usd": 10}
    amend = decide("retry", args={"amount": 5}, new_key=True)
    story = given(*REJECTED, amend, dispatch(), report("unclear"), effect="idempotent")
    story.after(look_up("happened", attempt=1), later(60 * SECOND))
    story.when(dispatch()).then("unknown", due_us=0, attempts=2, contradicted=1)


def test_a_webhook_is_about_the_new_args_only_if_its_time_and_its_id_allow_that():
    def pending():
        story = given(*REJECTED, later(9 * SECOND), retry(amount=5), dispatch())
        return story.after(report("accepted", receipt_id="new"))

    early = pending().now - 3 * SECOND
    for receipt in (webhook("happened", receipt_id="old"), webhook("happened", occurred=early)):
        pending().when(receipt).then("webhook.received contradicted", status="running")
    pending().when(webhook("happened", receipt_id="new")).then("webhook.received succeeded")


def test_an_action_in_its_line_keeps_its_key_and_a_failed_one_joins_its_new_line():
    story = given(BIG, submit("s", {"amount": 1, "to": "y"}), **ASK, in_order="{args.to}")
    story.turns_down(approve(to="y"), "`in_order` key")
    place = story.action().place
    story.when(approve(amount=1)).then("hold_changed amended approved", place=place)
    story.after(dispatch(), report("failed"))
    story.when(retry(to="y")).then("rekeyed amended", line=story.action("s").line, behind=1)


def test_an_amendment_moves_to_the_new_key_of_its_rate():
    rate = {"limit": 1, "per": "1h", "key": "{args.to}"}
    story = given(submit("s", {"amount": 1, "to": "y"}), dispatch("s"), BIG, **ASK, rate=rate)
    story.after(approve(to="y")).when(dispatch()).then("parked", pace=story.action("s").pace)
