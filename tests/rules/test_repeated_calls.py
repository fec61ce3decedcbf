"""A tool's call is a repeat if it differs only in what its caller did not choose."""

import hashlib

import pytest

from counterfoil.producers.actions.origins import CallArgs, Origins
from counterfoil.producers.actions.repeats import derived_id
from rules.steps import configure, erase, submit
from rules.story import given


def call(filled="", doubtful="", generated="", optional="", more=None, **args):
    """Each kind of origin lists places, such as `to.city`, with spaces between them."""

    def places(text):
        steps = (place.split(".") for place in text.split())
        return tuple(tuple(int(s) if s.isdigit() else s for s in place) for place in steps)

    contextual, generable = args.pop("contextual", ""), args.pop("generable", "")
    origins = Origins(
        *(frozenset(places(text)) for text in (filled, f"{doubtful} {contextual}", generated)),
        places(optional),
        contextual=frozenset(places(contextual)),
        generable=frozenset(places(generable)),
    )
    return submit(None, CallArgs({"amount": 10} | args, origins), **{"run": "t"} | (more or {}))


def plain(action_id=None, **args):
    """A request that names no origins. Its run leaves no fingerprint to find it by."""

    def step(story):
        story.configure(runs={"loops": {"then": "ignore"}})
        return submit(action_id, {"amount": 10} | args, run="t")(story)

    return step


def verdict(first, second, erased=False, **terms):
    story = given(**terms)
    earlier = story.when(first).answer
    if erased:
        story.after(erase(earlier.action_id))
    result = story.when(second)
    if not result.events:
        assert (result.answer.action_id, result.answer.replayed) == (earlier.action_id, True)
        return "repeat"
    return result.answer.reason or "new"


def test_a_derived_id_is_the_same_in_every_release():
    digest = hashlib.sha256(b'["t","refund",{"amount":10}]').hexdigest()[:32]
    result = given().when(call())
    assert (result.answer.action_id, result.body["unchosen"]) == (f"refund-{digest}", [])
    assert derived_id("t", "x" * 255, {}).rindex("-") == 200
    assert len(result.event.data["fingerprint"]) == 16


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (call(), call("fee", fee=1), "repeat"),
        (call(), call(doubtful="fee", fee=1), "repeat"),
        (call(), call(fee=1), "arguments_changed"),
        (call("fee", fee=1), call("fee", fee=2), "repeat"),
        (call("fee", fee=1), call(), "repeat"),
        (call("fee", fee=1), call(fee=2), "arguments_changed"),
        (call("fee", fee=1), call(doubtful="fee", fee=2), "arguments_changed"),
        (call(fee=1), call("fee", fee=2), "arguments_changed"),
        (call(fee=1), call(), "arguments_changed"),
        (call(key=1), call("key", generated="key", key=2), "arguments_changed"),
        (plain(key=1), call("key", generated="key", key=2), "repeat"),
        (plain(key=1), call("key", key=2), "arguments_changed"),
        (plain(key=1), call(doubtful="key", generated="key", key=2), "arguments_changed"),
    ],
)
def test_under_one_id_only_a_value_that_may_have_been_chosen_is_a_change(first, second, expected):
    assert verdict(first, second, action_id="r") == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (call("fee", fee=1), call("fee", fee=2), "repeat"),
        (call("fee", fee=1), call(doubtful="fee", fee=2), "arguments_changed"),
        (call("fee", fee=1), call(fee=2), "new"),
        (call("fee", fee=1), call("fee", fee=1, amount=11), "new"),
        (call("fee", fee=1), call("fee", fee=2, more={"run": "u"}), "new"),
        (call("fee", fee=1), call("fee", fee=2, more={"capability": "payout"}), "new"),
        (call(doubtful="fee", fee=1), call("tip", optional="fee", fee=1, tip=0), "repeat"),
        (call(doubtful="fee", fee=1), call("tip", optional="fee", fee=2, tip=0), "new"),
        (call("key", generated="key", key=1), call("key", generated="key", key=2), "repeat"),
        (plain(key=1), call(doubtful="key", generated="key", key=1), "repeat"),
        (plain(a=1), call("a b c", a=1, b=1, c=1), "repeat"),
        (plain(b=1), call("a b c", a=1, b=1, c=1), "repeat"),
        (plain(), call("a key", generated="key", a=1, key=1), "repeat"),
        (plain(items=[{}, {}]), call("items.0.n items.1.n", items=[{"n": 1}] * 2), "repeat"),
    ],
)
def test_with_a_derived_id_the_earlier_action_is_found_although_the_id_has_changed(
    first, second, expected
):
    assert verdict(first, second) == expected


@pytest.mark.parametrize("added", ["z", "q", "srq", "zy", "zyxwvutsrq"])
def test_among_many_defaults_any_one_the_last_few_and_an_early_pair_may_be_new(added):
    defaults = dict.fromkeys("zyxwvutsrq", 0)
    before = {name: 0 for name in defaults if name not in added}
    assert verdict(plain(**before), call(" ".join(defaults), **defaults)) == "repeat"


def test_a_field_of_every_item_of_a_long_list_counts_as_one_parameter():
    filled = " ".join(f"items.{number}.{field}" for number in range(12) for field in "ab")
    first, second = plain(items=[{"b": 1}] * 12), call(filled, items=[{"a": 1, "b": 1}] * 12)
    assert verdict(first, second) == "repeat"


def test_an_id_from_a_template_that_reads_a_default_is_found_by_its_fingerprint():
    first, second = call("fee", fee=1), call("fee", fee=2)
    assert verdict(first, second, action_id="r-{args.fee}") == "repeat"


def test_a_passed_value_that_once_equalled_its_default_does_not_hide_the_earlier_action():
    first = call("fee", doubtful="tip", fee=1, tip=5)
    second = call("fee", optional="tip", fee=2, tip=5)
    assert verdict(first, second, action_id="r-{args.fee}") == "repeat"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (call("fee", fee=1), call("fee", fee=2), "new"),
        (plain(), call("fee", fee=1), "repeat"),
        (call("fee", fee=1), call(optional="fee", fee=2), "new"),
        (call(contextual="user", user=1), call(contextual="user", user=1), "repeat"),
        (call(), call(contextual="user", user=1), "arguments_changed"),
        (call(), call(generable="key", key=1), "arguments_changed"),
        (call(), call(doubtful="key", generated="key", key=1), "arguments_changed"),
    ],
)
def test_an_erased_action_is_a_match_only_if_its_id_shows_it(first, second, expected):
    assert verdict(first, second, erased=True) == expected


def test_a_refused_call_is_not_the_earlier_action_and_does_not_hide_it():
    story = given(call(), enabled=False).after(configure(enabled=True))
    admitted = story.when(call("fee", fee=1)).then("admitted").answer
    assert story.when(call()).then_nothing().answer.action_id == admitted.action_id
    assert story.when(call("fee", fee=2)).then_nothing().answer.action_id == admitted.action_id


def test_another_capabilitys_action_under_such_an_id_is_not_the_earlier_action():
    taken = submit(derived_id("t", "refund", {"amount": 10}), capability="payout")
    assert verdict(taken, call("fee", fee=1)) == "new"


def test_finding_nothing_is_not_finding_an_action_that_is_named_none():
    assert verdict(submit("None"), call()) == "new"


def test_a_call_whose_own_id_is_taken_is_answered_with_that_action():
    story = given(plain())
    own = story.when(plain(fee=1)).answer.action_id
    assert story.when(call("fee", fee=1)).then_nothing().answer.action_id == own


def test_the_commit_is_told_to_check_that_no_such_call_was_admitted_meanwhile():
    story = given(runs={"loops": {"then": "ignore"}})
    result = story.when(call("fee", fee=1))
    counter = f"+alike:{story.action(result.answer.action_id).fingerprint}"
    assert ([counter], 0, 0, True) in result.decided.view.guards


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (call(contextual="user", user=1), call("user", user=2), "arguments_changed"),
        (call(to={}), call(contextual="to.user", to={"user": 1}), "arguments_changed"),
        (call(), call(contextual="user", user=1), "repeat"),
        (call(contextual="user", user=1), call(), "repeat"),
        (call(contextual="user", user=1), call(contextual="user", user=2), "arguments_changed"),
    ],
)
def test_a_value_from_the_callers_context_is_a_change_unless_its_parameter_came_or_went(
    first, second, expected
):
    assert verdict(first, second) == expected
