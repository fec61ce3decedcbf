"""What admission makes of a request: a new action, a repeat, a cached result or a refusal."""

import asyncio

import pytest

from counterfoil.ledger.config.schema import Config
from counterfoil.ledger.events.bodies import action_digest
from counterfoil.ledger.formats.units import SECOND
from counterfoil.producers.actions import admission
from counterfoil.projections import people
from rules.steps import configure, dispatch, erase, later, report, submit, validated
from rules.story import HELD, START, TENANT, USD, given
from rules.tenant import StoryTenant
from support.tracing import REMOTE

DONE = (submit(), dispatch(), report("happened", receipt_id="re_1", output={"ok": 1}))
CACHED = {"effect": "none", "cache": True}


def test_an_admission_pins_the_terms_that_later_rules_need():
    result = given(effect="idempotent", key_ttl="1h", start_within="5s").when(submit())
    answer = result.then("admitted", status="queued", due_us=START, requester="agent").answer
    assert result.event.data == {
        "capability": "refund",
        "digest": answer.digest,
        "time": START,
        "effect": "idempotent",
        "key_ttl": 3_600 * SECOND,
        "start_within": 5 * SECOND,
        "expires": START + 5 * SECOND,
        "cost": {"usd": 10 * USD},
        "counts": {HELD: 10 * USD},
    }
    assert (answer.args, answer.replayed, answer.revision) == ({"amount": 10}, False, 1)
    assert (answer.tenant, answer.config_digest) == (TENANT, "digest")


def test_an_admission_leaves_out_the_terms_that_do_not_apply():
    result = given(budgets=[], cost={}).when(submit())
    assert result.event.data.keys() == {"capability", "digest", "time", "effect"}
    assert result.body.keys() == {"args", "config"}


def test_an_action_that_needs_approval_holds_its_cost_and_is_not_due():
    story = given(approval="args.amount > 5", approval_ttl="1h", start_within="5s")
    result = story.when(submit())
    result.then("admitted", status="awaiting_approval", due_us=0, expires_us=START + 3_600 * SECOND)
    assert ("args.amount > 5" in result.answer.detail, story.count(HELD)) == (True, 10 * USD)


@pytest.mark.parametrize("risk", [{"risk": 9}, {}, {"risk": "1"}, {"risk": None}])
def test_a_condition_that_is_true_or_cannot_be_decided_asks_a_person(risk):
    story = given(approval="args.risk > 5")
    story.when(submit("safe", {"amount": 1, "risk": 1})).then("admitted", status="queued")
    result = story.when(submit(args={"amount": 1} | risk))
    result.then("admitted", status="awaiting_approval")
    assert risk or "without args.risk" in result.answer.detail


def test_an_action_with_an_effect_needs_an_id_a_template_or_a_run():
    story = given()
    assert story.when(submit(None)).answer.reason == "action_id_missing"
    ids = [story.when(submit(None, run=run)).answer.action_id for run in ("r1", "r1", "r2")]
    assert ids[0] == ids[1] != ids[2]
    story = given(effect="none")
    assert len({story.when(submit(None)).answer.action_id for _ in range(2)}) == 2
    story = given(action_id="{args.order}")
    story.when(submit(None, {"amount": 1, "order": None})).then("refused")


def test_only_a_caller_who_chose_the_id_is_told_to_use_a_new_one():
    story = given(submit(None, {"order": 7, "amount": 1}), action_id="r-{args.order}")
    templated, chosen = (
        story.when(submit(id_, {"order": 7, "amount": 2})).answer.detail for id_ in (None, "r-7")
    )
    assert "template 'r-{args.order}'" in templated and "new action id" not in templated
    assert "new action id" in chosen and "template" not in chosen


def test_the_digest_that_an_approval_is_bound_to_covers_the_capability_and_the_args():
    result = given().when(submit())
    assert result.answer.digest == action_digest(result.event.body.salt, "refund", {"amount": 10})


def test_equal_requests_get_digests_that_do_not_reveal_it():
    story = given(submit("a"), submit("b"))
    assert story.action("a").digest != story.action("b").digest


def test_people_are_named_in_the_body_and_only_hashed_in_the_envelope():
    result = given().when(submit(about=("ana",), dependencies={"src": "4f"}))
    assert result.event.data["about"] == people.hashed(b"people", ["ana"])
    assert (result.body["about"], result.body["dependencies"]) == (["ana"], {"src": "4f"})


def test_a_refusal_says_whether_any_config_would_have_refused_it():
    assert given().when(submit(args=[])).then("refused").event.data["foregone"] is True
    assert "foregone" not in given(enabled=False).when(submit()).then("refused").event.data


def test_a_refusal_of_args_that_cannot_be_stored_is_digested_as_if_there_were_none():
    result = given().when(submit(args=[]))
    assert result.answer.digest == action_digest(result.event.body.salt, "refund", {})


def test_an_admission_names_the_rules_that_judged_it_and_keeps_their_trace():
    rule = {"id": "large", "priority": 1, "when": "args.amount > 5", "action": "HUMAN_REVIEW"}
    story = given(rules=[{"rulepack": {"id": "PAY", "version": 3, "rules": [rule]}}])
    result = story.when(submit()).then("admitted", status="awaiting_approval")
    verdict = validated(story).rules
    assert result.event.data["rules"] == verdict.rules != []
    assert result.answer.rule_trace == verdict.trace != []


@pytest.mark.parametrize("in_steps", [False, True])
def test_a_list_gets_one_answer_for_each_request_in_order(monkeypatch, in_steps):
    if in_steps:
        monkeypatch.setattr(admission, "_STEP", 2)
    story = given(*DONE)
    requests = [validated(story, name, about=("ana",) * (name == "c")) for name in "abrcd"]
    answers = asyncio.run(admission.submit(StoryTenant(story), requests, "agent"))
    assert [answer.action_id for answer in answers] == list("abrcd")
    assert [answer.replayed for answer in answers] == [False, False, True, False, False]
    assert story.action("c").about == people.hashed(b"people", ["ana"])


class TestCosts:
    def test_the_first_cost_that_fits_is_held(self):
        cheaper = [{"usd": 101 * USD}, {"usd": 50 * USD}, {"usd": USD}]
        story = given(submit(args={"amount": 200}, cheaper=cheaper))
        assert (story.action().cost, story.count(HELD)) == ({"usd": 50 * USD}, 50 * USD)

    def test_a_request_that_is_refused_for_another_reason_keeps_that_reason(self):
        story = given(submit("a", run="t"), runs={"loops": {"repeats": 1, "then": "refuse"}})
        story.configure(budgets=[{"id": "cap", "limits": {"usd": 10}}])
        story.when(submit(run="t")).then("refused", reason="loop_detected")


class TestRuns:
    def test_an_action_starts_its_run_and_counts_against_its_limits(self):
        story = given(runs={"limits": {"usd": 11}})
        result = story.when(submit(run="t")).then("run.started admitted", run="t")
        assert (story.count("held:@t:usd"), story.count(HELD)) == (10 * USD, 10 * USD)
        assert (result.answer.revision, "HARD" in result.answer.warnings[0]) == (2, True)
        assert story.action().fingerprint
        result = story.when(submit("b", run="t")).then("refused", reason="budget_exceeded")
        assert result.answer.watchdog == story.action().watchdog != ""

    def test_resending_one_action_id_is_no_loop_and_old_repeats_are_forgotten(self):
        loops = {"then": "refuse", "repeats": 1, "window": "1s"}
        story = given(submit(run="t"), later(SECOND - 1), runs={"loops": loops})
        story.when(submit(run="t")).then_nothing()
        assert story.count("spent:@t:tool_calls") == USD
        story.when(submit("b", run="t")).then("refused", reason="loop_detected")
        story.after(later(2)).when(submit("b", run="t")).then("admitted")

    def test_a_refused_action_starts_its_run_too_and_carries_no_warning(self):
        result = given(runs={"limits": {"usd": 210}}).when(submit(args={"amount": 200}, run="t"))
        assert result.then("run.started refused").answer.warnings == []


def test_a_repeat_is_answered_although_its_capability_has_been_removed():
    story = given(submit(not_before="1h"))
    story.config = Config.model_validate({})
    assert story.when(submit()).then_nothing().answer.status == "queued"


def test_an_action_keeps_the_span_of_the_caller_that_submitted_it(monkeypatch):
    story = given()
    monkeypatch.setattr(admission.tracing, "current", lambda: REMOTE)
    asyncio.run(admission.submit(StoryTenant(story), [validated(story)], "agent"))
    assert story.bodies[story.action().request].content()["trace"] == REMOTE


class TestTheCache:
    @pytest.mark.parametrize(
        "asked", [{"after": ("r",)}, {"not_before": "1h"}, {"not_before": "2020-01-01T00:00:00Z"}]
    )
    def test_a_request_for_a_later_result_is_a_miss(self, asked):
        given(*DONE, **CACHED).when(submit("b", **asked)).then("admitted")

    def test_a_hit_does_not_wait_in_a_line(self):
        story = given(*DONE, submit("ahead", {"amount": 9}), in_order="{capability}", **CACHED)
        story.when(submit("b")).then("admitted succeeded", line="")

    @pytest.mark.parametrize("run", [None, "t"])
    def test_a_hit_succeeds_at_once_and_costs_nothing(self, run):
        story = given(*DONE, configure(budgets=[{"id": "cap", "limits": {"usd": 10}}]), **CACHED)
        result = story.when(submit("b", run=run))
        result.then("run.started " * bool(run) + "admitted succeeded", cached_from="r")
        receipt = result.answer.receipt
        assert (receipt.id, receipt.origin, receipt.output) == ("re_1", "cache", {"ok": 1})
        assert story.action("b").proof_us == (START if run else 0)
        assert "cost" not in result.event.data
        assert not [name for name in result.event.data.get("counts", ()) if "held" in name]

    def test_a_hit_counts_as_no_action_in_a_budget(self):
        story = given(*DONE, budgets=[{"id": "few", "limits": {"actions": 1}}], **CACHED)
        story.when(submit("b")).then("admitted succeeded")

    def test_an_entry_expires(self):
        story = given(*DONE, later(SECOND - 1), effect="none", cache={"ttl": "1s"})
        story.when(submit("b")).then("admitted succeeded")
        story.after(later(2)).when(submit("c")).then("admitted")

    def test_a_result_with_an_unknown_dependency_is_neither_kept_nor_reused(self):
        story = given(
            submit(), dispatch(), effect="none", cache={"dependencies": {"v": "{args.v}"}}
        )
        story.when(report("happened")).then("succeeded")
        assert "cache:refund" not in story.when(submit("b")).then("admitted").decided.view.states

    def test_other_args_a_failure_and_a_need_for_approval_are_misses(self):
        given(*DONE, **CACHED).when(submit("b", {"amount": 9})).then("admitted")
        given(*DONE, configure(approval=True), **CACHED).when(submit("b")).then("admitted")
        given(submit(), dispatch(), **CACHED).when(report("failed")).then("failed")


class TestRepeats:
    @pytest.mark.parametrize("ending", ["happened", "accepted", "failed", "retry", "unclear"])
    def test_a_repeat_starts_nothing_and_is_told_how_the_action_stands(self, ending):
        story = given(submit(), dispatch(), report(ending, detail="why"))
        answer = story.when(submit()).then_nothing().answer
        assert (answer.replayed, answer.status) == (True, story.action().status)
        assert (answer.args, answer.detail, answer.revision) == ({"amount": 10}, "why", 3)

    def test_a_repeat_is_recognised_although_it_would_now_be_refused(self):
        given(*DONE, configure(enabled=False)).when(submit()).then_nothing()

    def test_the_order_of_keys_and_a_whole_float_make_no_difference(self):
        story = given(submit(args={"amount": 10, "to": "x"}))
        story.when(submit(args={"to": "x", "amount": 10.0})).then_nothing()

    def test_other_args_are_refused_by_name_and_leave_the_action_alone(self):
        story = given(submit(args={"amount": 10, "gone": 1, "flag": True, "same": 1}))
        before = story.action()
        result = story.when(submit(args={"amount": 11, "flag": 1, "same": 1.0, "new": 1}))
        answer = result.then("refused").answer
        assert (answer.status, answer.reason) == ("refused", "arguments_changed")
        assert "other values for amount, gone, flag, new." in answer.detail
        assert (answer.replayed, answer.args["amount"]) == (False, 11)
        assert (story.action(), story.count(HELD)) == (before, 10 * USD)

    @pytest.mark.parametrize("history", [DONE, (*DONE, erase())])
    def test_another_capability_under_the_same_id_is_refused(self, history):
        result = given(*history).when(submit(capability="payout")).then("refused")
        assert "other values for capability." in result.answer.detail

    def test_args_that_cannot_be_stored_are_refused_and_not_taken_for_a_repeat(self):
        result = given(*DONE).when(submit(args=[])).then("refused", status="succeeded")
        assert result.answer.reason == "arguments_invalid"

    def test_an_erased_action_keeps_its_id_used(self):
        given(*DONE, erase()).when(submit(args={"amount": 11})).then_nothing()

    def test_a_refusal_does_not_use_up_the_id(self):
        given(submit(args={"amount": 101})).when(submit()).then("admitted")
