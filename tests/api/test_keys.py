import pytest

from counterfoil.ledger import InputError, NotFound
from counterfoil.ledger.store.keys import Keys
from counterfoil.producers.api_keys import create_key, list_keys, revoke_key
from support.api import Api, problem, server_events

PAYOUT = {"action_id": "a", "capability": "payout", "args": {"order": 1}}
VERBS = ("approve", "deny", "cancel", "retry", "resolve")
ACTS = ("actions", "runs/r/usage", "runs/r/checkpoint", "runs/r/capsules", "cache/invalidate")
DECISIONS = ("runs/r/limits", *(f"actions/a/{verb}" for verb in VERBS))


def test_every_route_under_v1_but_the_webhooks_needs_a_key(api):
    paths = api.anonymous.get("/openapi.json").json()["paths"]
    keyed = [path for path in paths if path.startswith("/v1/") and "/webhooks/" not in path]
    assert len(keyed) > 10
    for path in keyed:
        for method in paths[path]:
            response = api.anonymous.request(method, path.replace("{id}", "1"))
            assert "no key" in problem(response, 401)
            assert response.headers["www-authenticate"] == "Bearer"


def test_a_bad_key_is_401_and_leaves_no_trace_of_the_tenant_it_names(api, agent, server):
    before = set(server.redis.keys())
    wrong_secret = agent.key[:-1] + ("0" if agent.key[-1] != "0" else "1")
    elsewhere = agent.key.replace("default", "nowhere")
    for key in (wrong_secret, elsewhere):
        assert "not known" in problem(api.using(key).get("/v1/actions"), 401)
    for header in (b"Bearer", b"Bearer x", b"Basic eDp5", b"Bearer \xe9", agent.key.encode()):
        problem(api.anonymous.get("/v1/actions", headers={"Authorization": header}), 401)
    assert set(server.redis.keys()) == before
    assert "nowhere" not in api.ledger._tenants


def test_each_role_may_do_its_own_part_only(api):
    requests = {
        "read": [("GET", "/v1/actions"), ("GET", "/v1/events"), ("POST", "/v1/claims")],
        "submit": [("POST", f"/v1/{path}") for path in ACTS],
        "decide": [("POST", f"/v1/{path}") for path in DECISIONS],
        "audit": [
            ("GET", "/v1/events?bodies=true"),
            ("GET", "/v1/events/1?bodies=true"),
            ("GET", "/v1/config"),
            ("GET", "/v1/config/current"),
            ("GET", "/v1/actions?at=1"),
            ("GET", "/v1/budgets/all?at=1"),
        ],
    }
    may = {
        "agent": {"read", "submit"},
        "approver": {"read", "decide"},
        "auditor": {"read", "audit"},
        "admin": set(requests),
    }
    for role, deeds in may.items():
        caller = api.caller(role)
        for deed, routes in requests.items():
            for method, path in routes:
                forbidden = caller.request(method, path).status_code == 403
                assert forbidden == (deed not in deeds), (role, path)
    problem(api.caller("agent").get("/v1/events?bodies=true&follow=true"), 403)


def test_no_key_approves_its_own_action_and_a_name_is_not_an_identity(api):
    first, namesake = api.caller("admin", name="ops"), api.caller("admin", name="ops")
    approval = {"digest": first.post("/v1/actions", json=PAYOUT).json()["digest"]}
    assert "cannot approve" in problem(first.post("/v1/actions/a/approve", json=approval), 403)
    assert namesake.post("/v1/actions/a/approve", json=approval).json()["status"] == "queued"
    assert not api.caller("admin", name=first.actor).actor.startswith(first.actor)


def test_another_tenants_id_looks_like_one_that_never_was(api):
    ours, theirs = api.caller("admin", "acme_eu"), api.caller("admin", "acme")

    def what_they_see():
        claim = {"claim": "pending", "action_id": "a"}
        answers = [
            *(theirs.get(f"/v1/{path}") for path in ("actions", "actions/a", "events?action=a")),
            *(theirs.get(f"/v1/{path}") for path in ("events", "events/2", "budgets")),
            theirs.post("/v1/actions/a/approve", json={"digest": "0"}),
            theirs.post("/v1/claims", json=claim),
            theirs.post("/v1/claims", json=claim | {"tenant": "acme_eu"}),
        ]
        return [(answer.status_code, answer.text) for answer in answers]

    before = what_they_see()
    assert ours.post("/v1/actions", json=PAYOUT).json()["tenant"] == "acme_eu"
    assert what_they_see() == before
    problem(theirs.get("/v1/actions/a"), 404)
    problem(theirs.get("/v1/actions?tenant=acme_eu"), 400)
    assert not theirs.post("/v1/actions", json=PAYOUT).json()["replayed"]


def test_a_revocation_holds_at_once_on_every_server_and_open_stream(shop, api, agent):
    elsewhere = Api(shop).using(agent.key)
    with elsewhere.stream("GET", "/v1/events", params={"follow": True}) as stream:
        events = server_events(stream)
        while int(next(events)["id"]) < api.head():
            pass
        api.revoke(agent)
        shop.client().submit("refund", action_id="later")
        (last,) = events
    assert (last["event"], last["data"]["code"]) == ("error", "bad_key")
    assert "revoked" in problem(elsewhere.get("/v1/actions"), 401)


def test_a_key_that_is_revoked_while_its_body_arrives_submits_nothing(api, agent):
    body = b'{"action_id": "a", "capability": "refund"}'
    head = (f"Authorization: Bearer {agent.key}", f"Content-Length: {len(body)}")
    link = api.begin("POST /v1/actions", *head, "Expect: 100-continue")
    assert b"100 Continue" in link.recv(1_000)
    api.revoke(agent)
    link.sendall(body)
    assert link.recv(1_000).startswith(b"HTTP/1.1 401")


def test_only_a_hash_is_stored_and_keys_outlive_the_projections(api, agent, server, tmp_path):
    revoked = api.caller()
    api.revoke(revoked)
    written = b"".join(p.read_bytes() for p in (tmp_path / "redis").rglob("*") if p.is_file())
    assert agent.actor.split(":")[1].encode() in written
    assert agent.key[-48:].encode() not in written
    server.redis.delete(Keys.of("default").state, Keys.of("default").index)
    assert agent.get("/v1/actions").is_success
    problem(revoked.get("/v1/actions"), 401)


def test_a_name_revokes_a_key_only_where_it_is_unambiguous(api):
    def revoke(which):
        return api.run(revoke_key(api.ledger, "default", which, "test"))

    api.caller(name="bot"), api.caller(name="bot")
    first, second = api.run(list_keys(api.ledger.tenant("default")))
    with pytest.raises(InputError, match=second.id):
        revoke("bot")
    with pytest.raises(NotFound):
        revoke("nobody")
    assert revoke(first.id) == revoke(first.id)
    assert revoke("bot").id == second.id
    for name in ("", " ", "a\nb", "x" * 65):
        with pytest.raises(InputError, match="name"):
            api.run(create_key(api.ledger.tenant("default"), "agent", name, "test"))


def test_the_command_line_creates_lists_and_revokes(shop, api):
    made = shop.cli("keys", "create", "--role", "agent", "--name", "bot", "--tenant", "acme")
    (record,) = made.records
    caller = api.using(record["key"])
    assert caller.post("/v1/actions", json=PAYOUT).json()["tenant"] == "acme"
    assert shop.cli("keys", "revoke", record["id"], "--tenant", "acme").code == 0
    problem(caller.get("/v1/actions"), 401)
    listed = shop.cli("keys", "list", "--all-tenants", "--json")
    assert listed.records[0]["revoked_at"] and record["key"] not in listed.out
