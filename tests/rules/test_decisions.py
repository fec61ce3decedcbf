"""What a person may decide about an action, and on which revision of it."""

import pytest

from counterfoil.ledger.errors import Conflict, InputError, NotFound
from counterfoil.ledger.formats.units import SECOND
from counterfoil.producers.actions.decisions import OwnAction, RetryWentWrong
from rules.steps import (
    configure,
    decide,
    dispatch,
    erase,
    later,
    lose_lease,
    report,
    resolve,
    submit,
    webhook,
)
from rules.story import HELD, QUIET, SPENT, START, USD, given

ASKING = (configure(approval=True), submit())
RUNNING = (submit(), dispatch())
UNKNOWN = (*RUNNING, report("unclear"))
FAILED = (*RUNNING, report("failed"))
HISTORIES = {
    "awaiting_approval": ASKING,
    "queued": (submit(),),
    "running": RUNNING,
    "pending": (*RUNNING, report("accepted")),
    "unknown": (*UNKNOWN, later(QUIET)),
    "succeeded": (*RUNNING, report("happened")),
    "failed": FAILED,
    "refused": (submit(args={"amount": 101}),),
    "cancelled": (submit(), decide("cancel", "ben")),
}
ALLOWED = {
    "approve": (decide("approve"), "approved", {"awaiting_approval"}),
    "deny": (decide("deny"), "cancelled", {"awaiting_approval"}),
    "cancel": (decide("cancel"), "cancelled", {"awaiting_approval", "queued"}),
    "retry": (decide("retry"), "retried", {"failed"}),
    "resolve succeeded": (resolve("succeeded"), "succeeded", {"unknown", "pending"}),
    "resolve failed": (resolve("failed"), "failed", {"unknown", "pending"}),
}


@pytest.mark.parametrize("status", HISTORIES)
@pytest.mark.parametrize("verb", ALLOWED)
def test_each_decision_applies_only_in_its_own_statuses(verb, status):
    story, (step, event, statuses) = given(*HISTORIES[status]), ALLOWED[verb]
    if status in statuses:
        result = story.when(step).then(event)
        assert (result.event.actor, result.answer.status) == ("ana", story.action().status)
    else:
        error = story.turns_down(step, rf"is {story.action().status}( \(.*\))?\. Only a")
        assert ("Find out what happened" in str(error)) == ((verb, status) == ("retry", "unknown"))


@pytest.mark.parametrize("action_id", ["r", None])
def test_a_decision_needs_an_action(action_id):
    given().turns_down(
        decide("cancel", action_id=action_id), f"no action '{action_id or ''}'", NotFound
    )


@pytest.mark.parametrize(
    ("step", "match"),
    [
        (decide("cancel", by="x" * 256), "^by "),
        (decide("cancel", by=[]), "`by` must be text"),
        (decide("cancel", action_id=[]), "`action_id` must be text"),
        (decide("cancel", note=[]), "`note` must be text"),
        (decide("approve", digest=[]), "`digest` must be text"),
        (resolve([]), "`outcome` must be text"),
        (resolve("succeeded", receipt=[]), "`receipt` must be text"),
        (decide("cancel", note="x" * 10_001), "at most 10000"),
        (decide("cancel", if_revision=-1), "whole number"),
        (decide("cancel", if_revision=True), "whole number"),
        (decide("cancel", if_revision=10**18), "whole number"),
        (decide("retry", new_key="no"), "true or false"),
        (resolve("maybe"), "as `succeeded` or as `failed`"),
        (resolve("failed", note=" "), "needs a note"),
        (resolve("failed", note=None), "needs a note"),
        (resolve("failed", receipt="re_1"), "has no receipt"),
        (resolve("succeeded", receipt="x" * 256), "^receipt "),
    ],
)
def test_a_malformed_decision_is_turned_down(step, match):
    given(*UNKNOWN).turns_down(step, match, InputError)


def test_a_decision_with_no_name_is_made_under_the_login_name(monkeypatch):
    def nameless():
        raise KeyError

    monkeypatch.setattr("getpass.getuser", lambda: "login")
    given(submit()).when(decide("cancel", by=None)).then("cancelled", decided_by="login")
    monkeypatch.setattr("getpass.getuser", nameless)
    given(submit()).when(decide("cancel", by=None)).then("cancelled", decided_by="operator")


class TestApproving:
    def test_an_approval_covers_the_digest_that_was_read(self):
        story = given(*ASKING)
        story.turns_down(decide("approve", digest="other"), "not its digest")
        digest = story.action().digest
        result = story.when(decide("approve", digest=digest, note="fine"))
        result.then("approved", due_us=START, expires_us=0)
        assert (result.event.data["digest"], result.body) == (digest, {"note": "fine"})

    def test_nobody_approves_their_own_request(self):
        given(*ASKING).turns_down(decide("approve", by="agent"), "cannot approve", OwnAction)

    @pytest.mark.parametrize(("start_within", "seconds"), [("2s", 3), ("1h", 10)])
    def test_it_must_start_before_the_approval_or_its_own_limit_runs_out(
        self, start_within, seconds
    ):
        story = given(*ASKING, later(SECOND), approval_ttl="10s", start_within=start_within)
        story.when(decide("approve")).then("approved", expires_us=START + seconds * SECOND)

    def test_an_expired_request_is_cancelled_and_not_approved(self):
        story = given(*ASKING, later(SECOND), approval_ttl="1s")
        with pytest.raises(Conflict, match="had expired"):
            story.when(decide("approve"))
        story.turns_down(decide("approve"), r"is cancelled \(expired\)\.")

    @pytest.mark.parametrize(
        ("verb", "done"), [("approve", "approved"), ("deny", "denied"), ("cancel", "cancelled")]
    )
    def test_the_same_decision_twice_is_one_and_a_colleague_is_told_who_made_it(self, verb, done):
        story = given(*ASKING, decide(verb))
        story.when(decide(verb)).then_nothing()
        story.turns_down(decide(verb, "ben"), rf"\({done} by ana\)")

    @pytest.mark.parametrize(
        ("first", "second"), [("deny", "approve"), ("approve", "deny"), ("deny", "cancel")]
    )
    def test_ones_own_other_decision_is_no_repeat(self, first, second):
        given(*ASKING, decide(first)).turns_down(decide(second), "Only an action")

    @pytest.mark.parametrize(
        ("verb", "reason"), [("deny", "approval_denied"), ("cancel", "cancelled")]
    )
    @pytest.mark.parametrize("note", [None, "x" * 10_000])
    def test_turning_an_action_down_releases_its_hold_and_says_who_and_why(
        self, verb, reason, note
    ):
        story = given(*ASKING)
        result = story.when(decide(verb, note=note)).then("cancelled", reason=reason)
        assert result.answer.detail.endswith(f"by ana: {note}" if note else "by ana.")
        assert (result.body.get("note"), story.count(HELD)) == (note, 0)


class TestRetrying:
    def test_a_retry_holds_its_cost_again_and_gets_a_fresh_count_of_attempts(self):
        story = given(*FAILED, retry={"attempts": 2})
        story.when(decide("retry")).then("retried", due_us=START, key_number=0)
        assert story.count(HELD) == 10 * USD
        story.when(dispatch()).then("dispatched", attempts=2, backoff_us=SECOND)

    @pytest.mark.parametrize(
        ("step", "match"),
        [
            (webhook("happened"), "happened after all"),
            (erase(), "erased"),
            (lambda story: story.config.by_id.clear(), "not declared"),
            (submit("b", {"amount": 91}), "has 9 usd left"),
        ],
    )
    def test_a_retry_that_is_not_safe_or_not_covered_is_turned_down(self, step, match):
        given(*FAILED, step).turns_down(decide("retry"), match)

    def test_a_retry_is_held_against_its_runs_limits_on_what_it_costs(self):
        failed = (submit(run="t"), dispatch(), report("failed"))
        story = given(*failed, later(9 * SECOND), runs={"limits": {"usd": 15, "wall_seconds": 5}})
        assert story.after(decide("retry")).count("held:@t:usd") == 10 * USD
        story = given(*failed, submit("b", run="t"), runs={"limits": {"usd": 15}})
        story.turns_down(decide("retry"), "Run 't' has used 10 usd of 15")

    def test_each_new_key_is_another_and_is_remembered_from_when_it_was_made(self):
        story = given(*FAILED, effect="idempotent", key_ttl="1h")
        for number in (1, 2):
            result = story.after(later(SECOND)).when(decide("retry", new_key=True))
            expires = story.now + 3_600 * SECOND
            result.then("rekeyed retried", key_number=number, key_expires_us=expires)
            story.after(dispatch(), report("failed"))

    @pytest.mark.parametrize("effect", ["none", "idempotent", "once"])
    @pytest.mark.parametrize(
        ("reason", "effects"),
        [
            ("http_error", "idempotent once"),
            ("webhook_failed", "idempotent once"),
            ("handler_failed", "idempotent"),
            ("resolved_failed", ""),
        ],
    )
    def test_a_new_key_is_suggested_only_where_the_receiver_said_no(self, reason, effects, effect):
        history = (*RUNNING, report("failed", reason=reason))
        answer = given(*history, effect=effect).when(decide("retry")).answer
        assert ["--new-key" in text for text in answer.warnings] == [True] * (effect in effects)
        assert (
            not given(*history, effect=effect).when(decide("retry", new_key=True)).answer.warnings
        )


class TestResolving:
    def test_it_happened_counts_at_once(self):
        story = given(*UNKNOWN)
        result = story.when(resolve("succeeded", receipt="re_1"))
        result.then("succeeded", origin="operator", receipt_id="re_1")
        assert (result.body, story.count(SPENT)) == ({"note": "checked"}, 10 * USD)
        given(*UNKNOWN).when(resolve("succeeded")).then("succeeded", receipt_id="")

    @pytest.mark.parametrize(
        "ending", [report("unclear"), report("unclear", ended=False), lose_lease()]
    )
    def test_it_did_not_happen_counts_only_after_the_deadline_and_grace(self, ending):
        story = given(*RUNNING, ending, later(QUIET - 3 * SECOND - 1))
        story.turns_down(resolve("failed"), "could still take effect until 2030-01-15.12:00:33")
        result = story.after(later(1)).when(resolve("failed"))  # It waits out the last 3 seconds.
        result.then("failed", reason="resolved_failed", origin="operator")
        assert (story.now, result.body["note"]) == (START + QUIET, "checked")

    def test_a_resolve_gives_up_waiting_if_the_stores_clock_stands_still(self):
        waits = []

        def stand_still(story):
            waits.append(story.now)
            story.now -= SECOND

        story = given(*UNKNOWN, later(QUIET - SECOND))
        story.turns_down(resolve("failed", meanwhile=[stand_still]), "could still take effect")
        assert len(waits) == 8

    def test_a_resolve_that_comes_second_is_told_of_the_first(self):
        story = given(*UNKNOWN, resolve("succeeded", by="ben"))
        story.turns_down(resolve("failed"), "resolved as succeeded by ben. Only an")
        story.turns_down(resolve("failed", if_revision=4), "is succeeded. Only an")

    def test_a_resolve_that_waits_is_judged_by_what_was_known_before_the_wait(self):
        colleague = (resolve("failed", by="ben"), decide("retry"), dispatch(), report("unclear"))
        story = given(*UNKNOWN, later(QUIET - SECOND))
        with pytest.raises(Conflict, match="changed since revision 3"):
            story.when(resolve("failed", meanwhile=(*colleague, later(QUIET))))
        assert story.action().status == "unknown"

    @pytest.mark.parametrize("if_revision", [None, 3])
    def test_only_the_very_same_resolve_is_a_repeat(self, if_revision):
        same = {"outcome": "succeeded", "receipt": "re_1", "if_revision": if_revision}
        story = given(*UNKNOWN, resolve(**same))
        story.when(resolve(**same)).then_nothing()
        story.when(resolve(**same | {"receipt": None})).then_nothing()
        others = (
            {"by": "ben"},
            {"note": "n"},
            {"receipt": "re_2"},
            {"outcome": "failed", "receipt": None},
        )
        for other in others:
            story.turns_down(resolve(**same | other), "is succeeded")

    def test_a_resolve_from_before_a_retry_is_not_repeated_by_one_after_it(self):
        again = (decide("retry"), dispatch(), report("unclear"), later(QUIET))
        story = given(*UNKNOWN, later(QUIET), resolve("failed"), *again)
        story.after(resolve("succeeded", by="ben")).turns_down(resolve("failed"), "is succeeded")

    def test_nor_is_one_from_between_two_retries(self):
        again = (decide("retry"), dispatch(), report("unclear"), later(QUIET))
        story = given(*FAILED, *again, resolve("failed"), *again, resolve("failed", by="ben"))
        story.turns_down(resolve("failed"), "is failed")


class TestRevisions:
    def test_a_decision_on_the_latest_revision_applies(self):
        given(*ASKING).when(decide("approve", if_revision=1)).then("approved")

    @pytest.mark.parametrize("revision", [0, 2, 4, 10**18 - 1])
    def test_a_revision_that_the_action_never_had_is_turned_down(self, revision):
        story = given(submit(), submit("b"), dispatch())
        story.turns_down(
            decide("cancel", if_revision=revision), "never had|changed since revision 0"
        )

    def test_a_refused_repeat_does_not_outdate_a_decision(self):
        story = given(*UNKNOWN, submit(args={"amount": 11}))
        story.when(resolve("succeeded", if_revision=3)).then("succeeded")

    @pytest.mark.parametrize("outcome", ["failed", "succeeded"])
    @pytest.mark.parametrize("who", ["ben", "ana"])
    def test_an_old_form_does_not_settle_a_later_attempt_and_is_told_what_changed(
        self, who, outcome
    ):
        meanwhile = (resolve("failed", by=who), decide("retry", who), dispatch())
        story = given(*UNKNOWN, later(QUIET), *meanwhile, report("unclear"), later(QUIET))
        told = f"it was resolved as failed by {who}, retried by {who}, dispatched as attempt 2. "
        story.turns_down(resolve(outcome, if_revision=3), told)
        story.when(resolve(outcome, if_revision=story.revision())).then(outcome)

    def test_a_cancel_from_before_an_attempt_is_turned_down(self):
        story = given(*RUNNING, report("retry"))
        story.turns_down(decide("cancel", if_revision=1), "dispatched as attempt 1")
        story.when(decide("cancel", if_revision=story.revision())).then("cancelled")

    def test_a_retry_that_is_sent_again_after_its_success_is_a_repeat(self):
        retry = decide("retry", if_revision=3, new_key=True)
        story = given(*FAILED, retry, dispatch(), report("happened"))
        assert story.when(retry).then_nothing().answer.status == "succeeded"
        story.turns_down(decide("retry", if_revision=3), "changed since|is succeeded")

    def test_a_decision_on_a_refusal_does_not_cover_the_request_that_was_admitted_later(self):
        story = given(submit(args={"amount": 101}), *ASKING)
        story.turns_down(decide("approve", if_revision=1), "it was admitted by agent. ")

    def test_a_long_history_is_told_by_its_last_six_steps(self):
        again = (decide("retry"), dispatch(), report("failed"))
        story = given(*FAILED, *again * 3)
        story.turns_down(decide("retry", if_revision=3), "it was retried by ana, .* attempt 4. ")
        story.turns_down(decide("retry", if_revision=1), r"it was \.\.\., retried by ana, .* 2,")

    def test_an_approval_that_is_sent_again_after_the_dispatch_is_a_repeat(self):
        story = given(*ASKING, decide("approve"), dispatch())
        story.when(decide("approve", if_revision=1)).then_nothing()
        story.when(decide("approve", if_revision=1, digest=story.action().digest)).then_nothing()
        story.turns_down(decide("approve", if_revision=1, digest="other"), "approved by ana, disp")

    @pytest.mark.parametrize("ending", ["failed", "unclear"])
    def test_an_approval_is_still_a_repeat_after_the_attempt_has_gone_wrong(self, ending):
        story = given(*ASKING, decide("approve"), dispatch(), report(ending))
        story.when(decide("approve", if_revision=1)).then_nothing()

    @pytest.mark.parametrize(("verb", "made"), [("approve", "cancel"), ("retry", "cancel")])
    def test_another_decision_of_the_same_person_is_not_taken_for_this_one(self, verb, made):
        given(*ASKING, decide(made)).turns_down(decide(verb, if_revision=1), "Only a")

    @pytest.mark.parametrize("new_key", [True, False])
    @pytest.mark.parametrize("ending", ["failed", "unclear"])
    def test_a_retry_that_is_sent_again_is_a_repeat_until_it_has_gone_wrong(self, new_key, ending):
        retry = decide("retry", if_revision=3, new_key=new_key)
        story = given(*FAILED, retry)
        story.when(retry).then_nothing()
        story.turns_down(decide("retry", if_revision=3, new_key=not new_key), "changed since")
        story.after(dispatch(), report(ending)).turns_down(retry, "changed since", RetryWentWrong)

    def test_a_retry_that_went_wrong_is_told_from_anothers_and_from_several(self):
        retry, failure = decide("retry", if_revision=3), (dispatch(), report("failed"))
        anothers = given(*FAILED, decide("retry", by="ben"), *failure)
        several = given(*FAILED, retry, *failure, decide("retry"), *failure)
        for story in (anothers, several):
            assert type(story.turns_down(retry, "changed since")) is Conflict
