"""Identity, refusals, approvals and the clients."""

import asyncio
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from counterfoil.ledger import Conflict, InputError, NotFound, StoreError
from counterfoil.producers import AsyncClient
from support.project import story


@pytest.fixture
def declare(project, receiver):
    def configure(**keys):
        capability = {"id": "pay", "http": {"url": receiver.url}, "cost": {"usd": "args.amount"}}
        project.configure(capability | keys, budgets=[{"id": "all", "limits": {"usd": 5000}}])
        return project.client()

    return configure


def test_key_order_and_whole_floats_make_no_difference_and_large_integers_do(declare):
    client = declare()
    first = client.submit("pay", {"amount": 1, "to": {"a": 2**70, "b": [1.0]}}, action_id="a")
    again = client.submit("pay", {"to": {"b": [1], "a": 2**70}, "amount": 1.0}, action_id="a")
    assert (again.replayed, again.digest, again.args) == (True, first.digest, first.args)
    for to in ({"a": 2**70 + 1, "b": [1]}, {"a": 2**70, "b": [True]}):
        assert client.submit("pay", {"amount": 1, "to": to}, action_id="a").status == "refused"


def test_other_arguments_under_one_id_are_refused_and_leave_the_original_alone(declare):
    client = declare(action_id="mail-{args.order}")
    original = client.submit("pay", {"order": 7, "amount": 1, "text": "Hello"})
    changed = client.submit("pay", {"order": 7.0, "amount": 1, "text": "Secret"})
    assert (changed.action_id, changed.reason) == ("mail-7", "arguments_changed")
    assert "(queued) with other values for text." in changed.detail
    assert "Secret" not in changed.detail
    assert client.action("mail-7") == original.model_copy(update={"revision": changed.revision})
    assert story(client, "mail-7") == ["admitted", "refused"]


def test_a_refusal_does_not_use_up_the_id(declare):
    client = declare()
    assert client.submit("pay", {"amount": 9000}, action_id="a").reason == "budget_exceeded"
    assert client.action("a").status == "refused"
    admitted = client.submit("pay", {"amount": 1}, action_id="a")
    assert (admitted.status, admitted.replayed, list(client.actions())) == (
        "queued",
        False,
        [admitted],
    )


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def test_what_cannot_be_stored_or_costed_is_a_logged_refusal_that_names_the_cause(declare):
    loop = []
    loop.append(loop)
    client = declare(input_schema={"properties": {"to": {"type": "string"}}})
    cases = [
        ({"x": "y" * 2**20}, "1 MiB"),
        ({"x": nested(64)}, "64 levels"),
        ({"x": loop}, "64 levels"),
        ({"x": float("nan")}, "NaN"),
        ({"x": {1, 2}}, "is a set"),
        ({"x": {1: 2}}, "not text"),
        ({"x": "\ud800"}, "surrogate"),
        ({"x": 10**5000}, "digits"),
        ({"to": 5}, "args.to must meet type"),
        *(({"amount": bad}, "args.amount") for bad in (-1, "5", True, None, 10**13)),
    ]
    for number, (args, cause) in enumerate(cases):
        action = client.submit("pay", {"amount": 1} | args, action_id=f"a{number}")
        assert (action.reason, cause in action.detail) == ("arguments_invalid", True), cause
        assert client.action(f"a{number}") == action
    assert "255 characters" in client.submit("pay", action_id="x" * 256).detail
    widest = client.submit("pay", {"amount": 0, "x": nested(63)}, action_id="x" * 255)
    assert widest.status == "queued"


def test_a_malformed_record_stops_the_whole_list_before_any_is_submitted(declare):
    client = declare()
    with pytest.raises(InputError, match=r"actions\[1\]: unknown key 'arg'. Did you mean 'args'"):
        client.submit_many([{"capability": "pay"}, {"capability": "pay", "arg": {}}])
    assert list(client.events()) == []


def test_any_text_is_an_id_and_listings_filter_and_keep_order(declare):
    client = declare()
    ids = ["z", "a b", "a\x00b", "%20", "{x}", "é\n", "#", "+", *map(str, range(2500))]
    runs = ["a b", "a%20b", "a"]
    client.submit_many(
        {"action_id": id_, "capability": "pay", "args": {"amount": 0}, "run": runs[n % 3]}
        for n, id_ in enumerate(ids)
    )
    client.cancel("a b")
    assert [action.action_id for action in client.actions()] == ids
    assert [action.action_id for action in client.actions(run="a")] == ids[2::3]
    assert [a.action_id for a in client.actions(status="cancelled,failed", capability="pay")] == [
        "a b"
    ]
    assert list(client.actions(since="2999-01-01")) == []
    with pytest.raises(InputError, match="Did you mean 'queued'"):
        list(client.actions(status="queud"))


def test_tenants_never_meet(declare, project):
    declare().submit("pay", {"amount": 5000, "tenant": "other"}, action_id="a")
    other = project.client("other")
    with pytest.raises(NotFound):
        other.action("a")
    assert other.submit("pay", {"amount": 4000}, action_id="a").status == "queued"
    with pytest.raises(InputError, match="not a tenant"):
        project.client("a}:log")


def test_an_approval_covers_only_the_arguments_that_were_shown(declare, project, receiver):
    client = declare(approval=True)
    shown = client.submit("pay", {"amount": 10}, action_id="a")
    raised = client.submit("pay", {"amount": 1000}, action_id="a")
    twin = project.client("other").submit("pay", {"amount": 10}, action_id="a")
    for digest in (raised.digest, twin.digest, ""):
        with pytest.raises(Conflict, match="not its digest"):
            client.approve("a", digest=digest)
    with pytest.raises(Conflict, match="cannot approve"):
        client.approve("a", by="client")
    client.approve("a", digest=shown.digest, by="ops")
    project.worker()
    assert client.wait("a").decided_by == "ops"
    assert client.approve("a", by="ops").status == "succeeded"
    assert [seen.json for seen in receiver.seen] == [{"amount": 10}]


def test_when_approve_races_deny_one_wins_and_the_loser_is_told_who(declare, project):
    approver, denier = declare(approval=True), project.client()
    with ThreadPoolExecutor(2) as pool:
        for name in map(str, range(20)):
            approver.submit("pay", {"amount": 1}, action_id=name)
            tries = [
                pool.submit(approver.approve, name, by="yes"),
                pool.submit(denier.deny, name, by="no"),
            ]
            (error,) = filter(None, (attempt.exception() for attempt in tries))
            won = approver.action(name).status == "queued"
            assert ("approved by yes" if won else "denied by no") in str(error)
            assert len(story(approver, name)) == 2


@pytest.mark.parametrize(
    ("before", "lapse", "after", "reason"),
    [
        ({}, 0, {"enabled": False}, "capability_disabled"),
        ({"approval_ttl": "2s"}, 2.1, {}, "expired"),
        ({"start_within": "100ms"}, 0.2, {}, "expired"),
    ],
)
def test_an_approval_does_not_outlive_its_time_or_its_capability(
    declare, project, receiver, before, lapse, after, reason
):
    client = declare(approval=True, **before)
    for name in ("approved", "asking"):
        client.submit("pay", {"amount": 10}, action_id=name)
    client.approve("approved")
    client.wait("approved", timeout=lapse)
    declare(**after)
    project.worker()
    assert client.wait("approved").reason == reason
    if "start_within" not in before:
        assert client.wait("asking").reason == reason
        assert client.budget("all").held == {"usd": 0}
    assert receiver.seen == []


def test_an_expired_request_cannot_be_approved_even_with_no_worker_to_expire_it(declare):
    client = declare(approval=True, approval_ttl="1ms")
    client.submit("pay", {"amount": 1}, action_id="a")
    client.wait("a", timeout=timedelta(milliseconds=50))
    with pytest.raises(Conflict, match="expired"):
        client.approve("a")
    assert client.action("a").status == "cancelled"


def test_the_async_client_has_the_same_methods(declare, project):
    client = declare()
    assert {n for n in dir(AsyncClient) if n[0] != "_"} == {
        n for n in dir(type(client)) if n[0] != "_"
    }
    project.worker()

    async def use():
        async with AsyncClient(project.config, project.url) as client:
            followed = client.events(follow=True)
            answers = await asyncio.gather(
                *(client.submit("pay", {"amount": 1}, action_id="a") for _ in range(50))
            )
            types = [(await anext(followed)).type for _ in range(4)][1:]
            return answers, types, [action async for action in client.actions()]

    answers, types, (done,) = asyncio.run(use())
    assert sum(not answer.replayed for answer in answers) == 1
    assert types == ["action.admitted", "action.dispatched", "action.succeeded"]
    assert done.for_model()["output"] == {"id": "re_1"}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_client_works_on_both_sides_of_a_fork_and_not_after_closing(declare):
    client = declare()
    client.submit("pay", {"amount": 1}, action_id="before")
    child = multiprocessing.get_context("fork").Process(
        target=lambda: client.submit("pay", {"amount": 1}, action_id="child")
    )
    child.start()
    child.join()
    client.submit("pay", {"amount": 1}, action_id="after")
    assert [action.action_id for action in client.actions()] == ["before", "child", "after"]
    client.close()
    with pytest.raises(StoreError, match="closed"):
        client.action("after")
