"""The client takes the filters of `counterfoil get`, under the same names."""

import inspect
import json

import pytest

from counterfoil import Client, InputError, NotFound, StoredWebhook, Tenant
from counterfoil.projections.queries.registry import KINDS
from support.signing import SECRET, URL, signed


@pytest.fixture
def client(project):
    project.configure(
        {"id": "pay", "handler": "builtins:dict", "approval": "args.amount > 1"},
        sources=[{"id": "calls", "provider": "retell", "secrets": [SECRET]}],
    )
    made = project.client()
    made.submit("pay", {"amount": 1, "to": "Zoë"}, action_id="a", about="zoe")
    made.submit("pay", {"amount": 2, "to": "Bo"}, action_id="b")
    return made


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"config"}))
def test_each_list_has_every_filter_of_its_kind(kind):
    parameters = inspect.signature(getattr(Client, kind)).parameters.keys()
    assert parameters - {"self", "follow"} == {*KINDS[kind].listing.takes, "count_by", "at"}


def test_filters_and_counts_reach_the_ledger(client):
    for filters in ({"search": "ZOË"}, {"about": "zoe"}, {"where": "args.amount < 2"}):
        assert [action.action_id for action in client.actions(**filters)] == ["a"]
    assert list(client.actions(until="1h")) == []
    assert list(client.actions(count_by=["status"])) == [
        {"status": "awaiting_approval", "count": 1},
        {"status": "queued", "count": 1},
    ]
    assert list(client.events(action="a", count_by="subject")) == [
        {"subject": "action:a", "count": 1}
    ]


def test_a_stored_webhook_has_its_payload_only_when_asked(client):
    payload = {"event": "call_started", "call": {"call_id": "c1"}}
    body = json.dumps(payload).encode()
    taken = client.receive("calls", url=URL, headers=signed("retell", SECRET, body), body=body)
    (listed,) = client.webhooks(source="calls")
    assert isinstance(listed, StoredWebhook) and listed.payload is None
    assert client.webhook(taken.id) == listed
    assert client.webhook(taken.id, bodies=True).payload == payload
    with pytest.raises(NotFound):
        client.webhook("calls:none")


def test_tenants_are_listed_with_their_open_work(project, client):
    project.client("other").submit("pay", {"amount": 1}, action_id="a")
    first, second = client.tenants()
    assert isinstance(first, Tenant) and first.events == len(list(client.events()))
    assert (first.awaiting_approval, second.tenant, second.queued) == (1, "other", 1)
    assert [one.tenant for one in client.tenants(where="awaiting_approval > 0")] == ["default"]


def test_following_keeps_to_the_filters_and_ends_at_until(client):
    following = client.events(follow=True, search="action:c")
    client.submit("pay", {"amount": 1}, action_id="c")
    last = next(following)
    assert last.subject == "action:c"
    before = list(client.events(follow=True, until=last.at))
    assert [event.seq for event in before] == list(range(1, last.seq))
    with pytest.raises(InputError, match="count_by"):
        next(client.events(follow=True, count_by="type"))
