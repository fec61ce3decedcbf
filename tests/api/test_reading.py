from itertools import islice

from counterfoil.projections.queries.registry import KINDS
from support.api import problem, server_events

STREAM = {"Accept": "text/event-stream"}


def submit(client, *ids, capability="refund", run=None):
    client.submit_many({"action_id": id_, "capability": capability, "run": run} for id_ in ids)


def walk(caller, path, **query):
    while True:
        page = caller.get(path, params=query).json()
        yield from page["items"]
        if page["next"] is None:
            return
        query["cursor"] = page["next"]


def test_cursors_give_every_record_once_while_more_arrive(shop, agent):
    client, ids = shop.client(), [f"a/{number}" for number in range(25)]
    submit(client, *ids)
    pages = walk(agent, "/v1/actions", limit=10)
    seen = list(islice(pages, 10))
    submit(client, "late")
    assert [action["action_id"] for action in (*seen, *pages)] == [*ids, "late"]
    newest = walk(agent, "/v1/actions", limit=7, newest_first=True)
    assert [action["action_id"] for action in newest] == ["late", *ids[::-1]]
    seqs = [event["seq"] for event in walk(agent, "/v1/events", limit=4, after=3)]
    assert len(seqs) > 20 and seqs == list(range(4, 4 + len(seqs)))


def test_filters_narrow_a_list(shop, agent):
    client = shop.client()
    submit(client, "a", run="r 1"), submit(client, "b", capability="payout")
    submit(client, "c", capability="nothing")

    def ids(query):
        return "".join(a["action_id"] for a in agent.get(f"/v1/actions?{query}").json()["items"])

    assert ids("status=queued,refused") == ids("status=queued&status=refused") == "ac"
    assert (ids("capability=payout"), ids("run=r+1"), ids("contradicted=true")) == ("b", "a", "")
    assert (ids("since=1h"), ids("since=2999-01-01T00:00:00Z")) == ("abc", "")


def test_at_shows_the_past(shop, api, agent):
    client = shop.client()
    submit(client, "a", capability="payout")
    then = api.head()
    client.deny("a"), submit(client, "b")
    assert agent.get(f"/v1/actions/a?at={then}").json()["status"] == "awaiting_approval"
    problem(agent.get(f"/v1/actions/b?at={then}"), 404)
    assert agent.get(f"/v1/events?at={then}").json()["items"][-1]["seq"] == then
    (only,) = api.caller("auditor").get(f"/v1/actions?at={then}").json()["items"]
    assert only["status"] == "awaiting_approval"


def test_a_query_that_would_be_misread_is_400(agent):
    for query, cause in {
        "actions?stats=unknown": "Did you mean 'status'?",
        "actions?status=unkown": "Did you mean 'unknown'?",
        "actions?run=a&run=b": "twice",
        "actions?run=": "`run`",
        "actions?limit=0": "`limit`",
        "actions?limit=1001": "1000",
        "actions?cursor=%00": "not a cursor",
        "actions?since=yesterday": "neither a duration nor a time",
        "events?after=-1": "not a position",
        "events?follow=true&after=x": "not a position",
        "events?follow=true&at=1": "past does not change",
        "actions/a?wait=1&at=1": "past does not change",
        "actions/a?at=99999": "The log ends",
        "budgets?status=queued": "'status'",
    }.items():
        assert cause in problem(agent.get(f"/v1/{query}"), 400), query


def test_every_kind_has_a_list_and_a_404(api):
    admin = api.caller("admin")
    for kind in KINDS.keys() - {"config"}:
        assert set(admin.get(f"/v1/{kind}").json()) == {"items", "next"}
        problem(admin.get(f"/v1/{kind}/none-such"), 404)
    assert admin.get("/v1/budgets/all").json()["left"] == {"actions": 10_000}


def test_a_wrong_route_or_method_is_a_problem_too(agent):
    assert "Did you mean '/v1/actions'?" in problem(agent.get("/v1/action"), 404)
    response = agent.delete("/v1/actions")
    problem(response, 405)
    assert response.headers["allow"] == "GET, POST"


def test_an_unexpected_error_is_a_problem_that_gives_nothing_away(agent, monkeypatch):
    monkeypatch.setattr("counterfoil.producers.api.actions.validate", lambda *_: {}["private"])
    assert "private" not in problem(agent.post("/v1/actions", json={"capability": "refund"}), 500)


def test_a_stream_gives_the_past_then_what_comes_and_resumes_without_a_gap(shop, api, agent):
    client, start = shop.client(), api.head()
    submit(client, "a\n\ndata: b")
    with agent.stream("GET", f"/v1/events?after={start}", headers=STREAM) as stream:
        assert stream.headers["content-type"] == "text/event-stream"
        events = (e for e in server_events(stream) if e["data"]["type"] == "action.admitted")
        assert next(events)["data"]["subject"] == "action:a\n\ndata: b"
        submit(client, "live")
        last = next(events)
    assert (last["data"]["subject"], int(last["id"])) == ("action:live", last["data"]["seq"])
    submit(client, "missed")
    resuming = STREAM | {"Last-Event-ID": last["id"]}
    with agent.stream("GET", f"/v1/events?after={start}", headers=resuming) as stream:
        assert next(server_events(stream))["data"]["subject"] == "action:missed"


def test_a_stream_can_follow_one_action_and_ends_with_the_server(shop, api, agent):
    with agent.stream("GET", "/v1/events?follow=true&action=b") as stream:
        submit(shop.client(), "a", "b", "c")
        events = server_events(stream)
        assert next(events)["data"]["subject"] == "action:b"
        api.stop()
        assert list(events) == []
