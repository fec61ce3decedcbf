"""The checker's rules for gates, windows, amendments and forwards, and what a loss excuses."""

import pytest

from chaos import memory
from chaos.record import Delivery, Pause
from chaos.tale import HELD, MILLION, SPENT, Tale


def in_line(customer="c"):
    return Tale().admit("a", "book").admit("b", "book", customer=customer)


def test_a_line_must_take_effect_in_order_and_other_keys_need_not():
    assert in_line().perform("a").perform("b").broken() == set()
    assert in_line().perform("b").perform("a").broken() == {"order"}
    assert in_line(customer="other").perform("b").perform("a").broken() == set()


def test_a_retry_joins_the_end_of_its_line_and_an_approvers_amendment_keeps_its_place():
    def retried():
        return in_line().end("failed").log("action.retried", due=0)

    assert retried().perform("b").perform("a").broken() == set()
    assert retried().perform("a").perform("b").broken() == {"order"}
    amended = in_line().amend(5).perform("b")
    assert amended.perform("a", args=amended.record.amendments["a"][0]).broken() == {"order"}


def test_only_a_lost_ending_excuses_an_action_that_was_overtaken():
    def after_a_loss(tale):
        tale.dispatch(name="b").arrive(receipt="r-b", ref="b").lose(after=2)
        return tale.perform("a").end(name="b", receipt="r-b").broken()

    assert after_a_loss(in_line().end("cancelled")) == set()
    assert after_a_loss(in_line()) == {"order"}


def quotes(seconds, customers="ccccc", lose_at=None):
    tale, names = Tale(), "abcde"
    for name, customer in zip(names, customers, strict=True):
        tale.admit(name, "quote", customer=customer)
    for number, (name, second) in enumerate(zip(names, seconds, strict=True)):
        if number == lose_at:
            tale.lose(after=6)
        tale.dispatch(name=name, time=int(second * MILLION))
    for name in names:
        tale.end("failed", name)
    return tale.broken()


def test_a_rate_is_exceeded_by_one_dispatch_too_many_in_any_span_for_one_key():
    assert quotes([0.3, 0.4, 0.6, 0.7, 0.79]) == {"rate"}
    assert quotes([0.3, 0.4, 0.6, 0.7, 0.81]) == set()
    assert quotes([0.3] * 5, "ccccd") == set()


def test_a_lost_dispatch_counts_against_its_rate_until_it_is_lost():
    assert quotes([0.3] * 5, lose_at=2) == set()
    tale = Tale()
    for name in "abcde":
        tale.admit(name, "quote").dispatch(name=name, time=0)
    assert tale.lose(after=0).broken() == {"rate"}


@pytest.mark.parametrize(
    ("pause", "broken"),
    [
        (Pause("", 0, 1.5, 2.5), {"paused"}),
        (Pause("send", 0, 1.5, 2.5), {"paused"}),
        (Pause("book", 0, 1.5, 2.5), set()),
        (Pause("", 0, 2.5, 9), set()),  # The attempt had started, and only arrives in the pause.
        (Pause("", 0, 0, 1.5), set()),
    ],
)
def test_no_attempt_may_start_between_the_answer_to_a_pause_and_its_resume(pause, broken):
    tale = Tale().admit().perform("a")
    tale.record.pauses.append(pause)
    assert tale.broken() == broken


def test_a_pause_that_was_lost_excuses_only_what_starts_after_the_loss():
    def paused(lost="send"):
        tale = Tale().admit().log("pause.started", "all", capability=lost)
        tale.record.pauses.append(Pause("send", 1.5, 2, 99))
        return tale

    assert paused().lose(after=1).perform("a").broken() == set()
    assert paused("book").lose(after=1).perform("a").broken() == {"paused"}
    assert paused().dispatch().lose(after=1).end("cancelled").broken() == {"paused"}


def test_an_attempt_before_its_time_or_its_dependency_is_early():
    def following(**terms):
        tale = Tale().admit("a").admit("b")
        tale.record.asked["b"] |= terms
        return tale

    assert following(after=["a"]).perform("a").perform("b").broken() == set()
    assert following(after=["a"]).perform("b").perform("a").broken() == {"early"}
    for seconds, broken in ((1.4, {"early"}), (1.5, set())):
        tale = following(not_before="500ms").dispatch(name="b", time=int(seconds * MILLION))
        assert tale.end("failed", "b").perform("a").broken() == broken


def test_only_the_latest_args_that_someone_asked_for_and_the_schema_allows_may_arrive():
    def arrives(admitted, sent, asked=True):
        tale = Tale().admit().amend(admitted, asked)
        return tale.perform("a", args=tale.record.asked["a"]["args"] | {"amount": sent}).broken()

    assert arrives(5, 5) == set()
    assert arrives(5, 60) == arrives(5, 5, asked=False) == arrives(150, 150) == {"args"}


def test_two_approvers_must_be_two_people_and_an_amendment_makes_approvals_lapse():
    def approved(by, amends=False):
        tale = Tale(capabilities=[]).admit(capability="refund", amount=95, approval=True)
        tale.record.events[0]["data"].pop("counts")
        tale.approve("ana", "action.approval_counted")
        if amends:
            tale.amend(96, approval=True)
        return tale.approve(by).dispatch().end("failed").broken()

    assert approved("bo") == set()
    assert approved("ana") == approved("bo", amends=True) == {"unauthorised"}


def overdraws(tale, wait=0, customer="c", lose=None):
    tale.admit("a", "payout").perform("a", charged=60)
    if lose is not None:
        tale.lose(after=lose)
    tale.now += wait
    tale.admit("b", "payout", customer=customer).perform("b", charged=60)
    return "window" in tale.broken()


def test_a_window_is_overdrawn_by_what_the_receiver_charged_one_key_in_any_span():
    rolling = {"within": 10, "capabilities": ["payout"]}
    each = rolling | {"key": "{args.customer}"}
    assert overdraws(Tale(**each), wait=5)
    assert overdraws(Tale(**rolling), customer="other")
    assert not overdraws(Tale(**each), wait=7)
    assert not overdraws(Tale(**each), customer="other")
    assert not overdraws(Tale(**each), lose=0)
    assert overdraws(Tale(**each), lose=1)  # Its hold was kept, and only its dispatch was lost.


class Gateway(Tale):
    def store(self, name, customer="c"):
        payload = {"id": name, "type": "payout.bounced", "ref": name, "customer": customer}
        self.record.webhooks.append(payload)
        self.log("webhook.received", name, {"payload": payload})
        data = {"capability": "forward.bank.books", "time": 0}
        return self.log("action.admitted", f"f{name}", {"args": {"webhook": name}}, **data)

    def forward(self, name, webhook_id=None, accepted=True, **changes):
        self.dispatch(name=f"f{name}")
        payload = next(each for each in self.record.webhooks if each["id"] == name) | changes
        delivery = Delivery("books", webhook_id or name, payload, self.now, accepted)
        self.record.deliveries.append(delivery)
        return self.end(name=f"f{name}")


def test_each_acknowledged_webhook_must_be_taken_by_its_destination_under_one_id():
    assert Gateway().store("x").forward("x").forward("x").broken() == set()
    assert Gateway().store("x").forward("x", accepted=False).broken() == {"forwarded"}
    assert Gateway().store("x").forward("x").forward("x", "new").broken() == {"forwarded"}
    both = Gateway().store("x").store("y")
    assert both.forward("x").forward("y", "x").broken() == {"forwarded"}
    assert Gateway().store("x").forward("x", ref="forged").broken() == {"unauthorised"}


def test_the_first_deliveries_of_one_key_must_be_in_the_order_in_which_they_were_stored():
    def stored(customer="c"):
        return Gateway().store("x").store("y", customer)

    assert stored().forward("x").forward("y").broken() == set()
    assert stored().forward("y").forward("x").broken() == {"order"}
    assert stored("other").forward("y").forward("x").broken() == set()


def test_a_forward_is_excused_only_if_its_webhook_is_gone_for_good():
    assert Gateway().store("x").lose(after=0).broken() == set()
    again = Gateway().store("x").lose(after=0).store("x")
    assert again.end("cancelled", "fx").broken() == {"forwarded"}


def test_memory_is_flat_unless_it_goes_on_growing_after_the_warm_up():
    def verdicts(count):
        found = memory.summary(
            [memory.Sample(n, min(n, 10) + 50, n, n, 500 + n) for n in range(count)]
        )
        return [found[name]["verdict"] for name in ("workers", "objects", "redis")]

    assert verdicts(100) == ["flat", "growing", "growing"]
    assert verdicts(0) == verdicts(49) == ["too short to tell"] * 3


def test_a_budget_may_miss_what_an_amendment_added_only_if_that_amendment_was_lost():
    def resolved(spent, amended=90, performed=90):
        tale = Tale().admit(capability="refund").amend(amended)
        args = tale.record.asked["a"]["args"] | {"amount": performed}
        tale.dispatch().arrive(args=args, charged=performed).lose(after=1).log("action.unknown")
        return tale.end(counts={HELD: -60 * MILLION, SPENT: spent * MILLION}, origin="operator")

    assert resolved(60).losses()["effects of a lost amendment"] == 1
    assert resolved(0).broken() == {"leaked"}
    assert "leaked" in resolved(60, performed=95).broken()
