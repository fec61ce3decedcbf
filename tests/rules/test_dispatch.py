"""When a worker may start an attempt, and on what terms."""

import pytest

from counterfoil.ledger.formats.units import SECOND
from rules.steps import configure, dispatch, erase, later, report, submit
from rules.story import GRACE, HELD, QUIET, START, TIMEOUT, given

IN_DOUBT = (submit(), dispatch(), report("unclear", reason="timeout"), later(SECOND))
TRIPPED = (submit("x"), dispatch("x"), report("unclear", "x"))
CIRCUIT = {"failures": 1, "cooldown": "10s"}


def test_a_dispatch_records_all_that_another_worker_needs_to_wind_the_attempt_up():
    result = given(submit()).when(dispatch()).then("dispatched", status="running", worker="w1")
    assert result.event.data == {
        "attempt": 1,
        "time": START,
        "deadline": START + TIMEOUT,
        "grace": GRACE,
        "backoff": SECOND,
    }


@pytest.mark.parametrize(
    "history",
    [
        (),
        (submit(args={"amount": 101}),),
        (submit(), dispatch()),
        (submit(), dispatch(), later(10 * QUIET)),
        (submit(), dispatch(), report("accepted")),
        (submit(), dispatch(), report("happened")),
        (submit(), dispatch(), report("failed")),
        (submit(), dispatch(), report("unclear"), later(10 * QUIET)),
    ],
    ids=["absent", "refused", "running", "overdue", "pending", "succeeded", "failed", "unknown"],
)
@pytest.mark.parametrize("enabled", [True, False])
def test_a_token_changes_nothing_for_an_action_that_is_not_waiting(history, enabled):
    given(*history, configure(enabled=enabled)).when(dispatch(worker="w2")).then_nothing()


def test_an_action_that_awaits_approval_is_not_dispatched():
    given(submit(), approval=True).when(dispatch()).then_nothing()
    given(submit(), erase(), approval=True).when(dispatch()).then_nothing()


def test_a_retry_is_not_dispatched_before_it_is_due():
    story = given(submit(), dispatch(), report("retry"), later(SECOND - 1))
    story.when(dispatch()).then_nothing()
    story.after(later(1)).when(dispatch()).then("dispatched", attempts=2)


def test_the_backoff_doubles_up_to_its_limit_and_the_last_attempt_has_none():
    story = given(submit(), retry={"attempts": 5, "backoff": "1s", "max_backoff": "5s"})
    for seconds in (1, 2, 4, 5):
        story.when(dispatch()).then("dispatched", backoff_us=seconds * SECOND)
        story.after(report("retry"), later(seconds * SECOND))
    story.when(dispatch()).then("dispatched", backoff_us=-1)


def test_the_backoff_is_spread_by_the_jitter():
    given(submit()).when(dispatch(jitter=1.25)).then("dispatched", backoff_us=1_250_000)


def test_an_action_that_missed_its_start_is_cancelled_and_its_hold_released():
    given(submit(), later(SECOND - 1), start_within="1s").when(dispatch()).then("dispatched")
    story = given(submit(), later(SECOND), start_within="1s")
    story.when(dispatch()).then("cancelled", reason="expired")
    assert story.count(HELD) == 0


@pytest.mark.parametrize("approval", [True, False])
def test_a_waiting_action_is_cancelled_once_its_capability_is_disabled(approval):
    story = given(submit(), configure(enabled=False), approval=approval)
    story.when(dispatch()).then("cancelled", reason="capability_disabled")


def test_an_action_is_never_performed_without_its_arguments():
    given(submit(), erase()).when(dispatch()).then("cancelled", reason="arguments_lost")


def test_an_idempotent_action_in_doubt_is_sent_again_and_stays_in_doubt():
    story = given(*IN_DOUBT, effect="idempotent", key_ttl="2s").after(later(SECOND - 1))
    story.when(dispatch()).then("dispatched", attempts=2, doubts=[1])


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (configure(enabled=False), "disabled"),
        (configure(effect="once"), "no longer declared idempotent"),
        (later(SECOND), "key_ttl"),
        (erase(), "arguments"),
    ],
)
def test_an_action_in_doubt_stays_unknown_when_sending_it_again_is_not_safe(change, why):
    story = given(*IN_DOUBT, change, effect="idempotent", key_ttl="2s")
    result = story.when(dispatch()).then("unknown", due_us=0, doubts=[1], reason="timeout")
    assert why in result.body["detail"]
    assert (result.event.data["time"], story.count(HELD)) == (story.now, 10_000_000)
    story.when(dispatch()).then_nothing()


@pytest.mark.parametrize("admitted", ["none", "idempotent", "once"])
@pytest.mark.parametrize("declared", ["none", "idempotent", "once"])
def test_a_later_config_can_make_an_action_less_repeatable_and_never_more(admitted, declared):
    order = ["none", "idempotent", "once"]
    effect = max(admitted, declared, key=order.index)
    story = given(submit(), configure(effect=declared), effect=admitted)
    result = story.when(dispatch()).then("dispatched", effect=effect)
    assert ("effect" in result.event.data) == (effect != admitted)


def test_no_more_attempts_run_at_once_than_the_concurrency_allows():
    story = given(submit("a"), submit("b"), submit(), dispatch("a"), dispatch("b"), concurrency=2)
    story.when(dispatch()).then_nothing()
    story.after(report("happened", "a")).when(dispatch()).then("dispatched")
    assert story.count("running:refund") == 2


def test_an_open_circuit_holds_actions_back_and_then_lets_one_probe_through():
    story = given(submit("a:1"), submit(), *TRIPPED, later(10 * SECOND - 1), circuit=CIRCUIT)
    story.when(dispatch("a:1")).then_nothing()
    story.after(later(1)).when(dispatch("a:1")).then("dispatched circuit.probed")
    circuit = story.memory.state("circuit:refund")
    assert (circuit.probe, circuit.until_us) == ("a:1", story.now + QUIET)
    story.when(dispatch()).then_nothing()


def test_a_closed_circuit_sends_no_probe_and_one_that_is_no_longer_declared_holds_nothing():
    given(submit(), circuit=CIRCUIT).when(dispatch()).then("dispatched")
    story = given(submit(), *TRIPPED, configure(circuit=None), circuit=CIRCUIT)
    story.when(dispatch()).then("dispatched")
