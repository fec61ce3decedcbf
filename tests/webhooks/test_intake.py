import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
import redis

from counterfoil.ledger import ConfigError, InputError, NotFound
from counterfoil.producers.webhooks import BadSignature
from support import eventually
from support.project import reaches, story
from support.signing import SECRET, URL, signed

HANDLERS = """
def sms(args):
    note(json.dumps(args))

def accept(args):
    note("sent")
    return Pending(id="re_1")

def slow(args):
    note("sent")
    until("go")
    return Pending(id="re_1")
"""
SMS = {"id": "sms", "handler": "handlers:sms"}
FOLLOW_UP = {"event": "call_analyzed", "capability": "sms", "args": {"to": "{call.from_number}"}}


def source(provider="retell", **more):
    return {"id": "calls", "provider": provider, "secrets": [SECRET], **more}


def retell(event, call_id="c1", call=None, **more):
    return {"event": event, "call": {"call_id": call_id, **(call or {})}, **more}


def deliver(client, payload, provider="retell", secret=SECRET, **options):
    body = json.dumps(payload).encode()
    headers = signed(provider, secret, body, **options)
    return client.receive("calls", url=URL, headers=headers, body=body)


def length(client):
    return len(list(client.events()))


@pytest.fixture
def declare(project):
    def made(*capabilities, **sections):
        project.handlers(HANDLERS)
        project.configure(*capabilities, **sections)
        return project.client()

    return made


def test_every_order_and_repetition_of_a_calls_events_gives_the_same_call(declare, project):
    client = declare(sources=[source()])
    first, second = ({"transfer_destination": {"number": f"+1555000{n}"}} for n in (1, 2))
    events = [
        ("call_started", {}),
        ("transfer_cancelled", first),
        ("transfer_started", first),
        ("transfer_bridged", second),
        ("call_analyzed", {}),
    ]

    def tell(numbered):
        number, order = numbered
        phases = []
        for event, more in (*order, *order[number % 5 :]):
            deliver(client, retell(event, f"c{number}", **more))
            phases.append(client.call(f"c{number}").phase)
        assert phases == sorted(phases, key=["pending", "started", "ended", "analyzed"].index)

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(tell, enumerate(itertools.permutations(events))))
    calls = list(client.calls())
    assert len(calls) == 120
    assert {(c.phase, c.transfer, *sorted(t.state for t in c.transfers)) for c in calls} == {
        ("analyzed", "bridged", "bridged", "cancelled")
    }
    assert sum(event.type == "webhook.received" for event in client.events()) == 120 * 5
    assert project.cli("rebuild", "--check").code == 0


def test_a_late_twilio_status_never_overwrites_a_final_one(declare):
    client = declare(sources=[source("twilio")])
    statuses = list(enumerate(["initiated", "ringing", "in-progress", "completed"]))
    for number, order in enumerate(itertools.permutations(statuses)):
        for sequence, status in order:
            form = {"CallSid": f"CA{number}", "CallStatus": status, "SequenceNumber": sequence}
            body = urlencode(form).encode()
            client.receive("calls", url=URL, headers=signed("twilio", SECRET, body), body=body)
    assert [call.phase for call in client.calls()] == ["ended"] * 24


def test_the_calls_that_were_never_put_through_can_be_listed(declare, project):
    client = declare(sources=[source()])
    for call_id, events in {
        "dropped": ["transfer_started", "call_ended"],
        "busy": ["transfer_cancelled", "call_analyzed"],
        "connected": ["transfer_started", "transfer_bridged", "call_ended"],
        "ringing": ["call_started", "transfer_started"],
        "unanswered": ["call_ended"],
    }.items():
        for event in events:
            deliver(client, retell(event, call_id))
    filters = ("--transfer", "started,cancelled", "--phase", "ended,analyzed", "--since", "24h")
    found = project.cli("get", "calls", *filters, "--json").records
    assert [call["call_id"] for call in found] == ["dropped", "busy"]
    assert "unanswered" in project.cli("get", "calls").out
    with pytest.raises(InputError, match="Did you mean 'ended'"):
        list(client.calls(phase="endd"))
    with pytest.raises(NotFound):
        client.call("other")


def test_a_call_whose_end_never_came_is_stale_until_it_comes(declare):
    client = declare(sources=[source(stale_after="50ms")])
    deliver(client, retell("call_started"))
    eventually(lambda: client.call("c1").stale)
    assert [(call.call_id, call.phase) for call in client.calls(stale=True)] == [("c1", "started")]
    deliver(client, retell("call_ended"))
    assert not client.call("c1").stale and not list(client.calls(stale=True))


def test_concurrent_copies_start_one_action_and_append_once(declare, project):
    client = declare(SMS, sources=[source(triggers=[FOLLOW_UP])])
    clients = [client, project.client(), project.client()]
    payload = retell("call_analyzed", call={"from_number": "+15550100"})
    with ThreadPoolExecutor(12) as pool:
        answers = list(
            pool.map(lambda n: deliver(clients[n % 3], payload, now=time.time() - n), range(12))
        )
    (first,) = [answer for answer in answers if not answer.duplicate]
    project.worker()
    assert client.wait(first.triggered[0]).requested_by == "source:calls"
    before = length(client)
    assert deliver(client, payload).duplicate and length(client) == before
    assert project.notes() == ['{"to": "+15550100"}']


def test_a_trigger_whose_condition_cannot_be_decided_starts_nothing(declare):
    trigger = {"event": "call_*", "when": "call.metadata.consent == true", "capability": "sms"}
    client = declare(SMS, sources=[source(triggers=[trigger])])
    assert deliver(client, retell("call_ended")).triggered == []
    payload = retell("call_analyzed", call={"metadata": {"consent": True}})
    (started,) = deliver(client, payload).triggered
    assert client.action(started).args == payload


def test_a_payload_that_lacks_a_triggers_field_is_stored_with_a_refusal(declare):
    client = declare(SMS, sources=[source(triggers=[FOLLOW_UP])])
    (refused,) = deliver(client, retell("call_analyzed")).triggered
    assert "call.from_number" in client.action(refused).detail
    assert client.action(refused).status == "refused" and client.call("c1").phase == "analyzed"


def test_the_triggers_of_one_webhook_share_a_budget_and_an_id(declare):
    plain = {"event": "call_ended", "capability": "sms"}
    named = plain | {"action_id": "thanks-{call.call_id}"}
    client = declare(
        SMS,
        sources=[source(triggers=[named, named, plain, plain])],
        budgets=[{"id": "two", "limits": {"actions": 2}}],
    )
    deliver(client, retell("call_ended"))
    assert sorted(action.status for action in client.actions()) == ["queued", "queued", "refused"]
    assert client.budget("two").held == {"actions": 2}


def refund_event(status="succeeded", event_id="evt_1", action_id="r1", **more):
    refund = {"id": "re_1", "status": status, "metadata": {"action_id": action_id}}
    return {"id": event_id, "type": "refund.updated", "data": {"object": refund}, **more}


@pytest.fixture
def refunds(declare):
    def made(handler="accept", **more):
        settles = [
            {
                "event": "refund.updated",
                "when": f'data.object.status == "{outcome}"',
                "capability": "refund",
                "action_id": "{data.object.metadata.action_id}",
                "as": outcome,
                "receipt": "data.object.id",
            }
            for outcome in ("succeeded", "failed")
        ]
        refund = {"id": "refund", "handler": f"handlers:{handler}", "cost": {"usd": 5}}
        budgets = [{"id": "b", "limits": {"usd": 100}}]
        sources = [source("stripe", settles=settles, **more)]
        return declare(refund, SMS, sources=sources, budgets=budgets)

    return made


def pending(client, action_id="r1"):
    return eventually(lambda: story(client, action_id)[-1] == "pending")


@pytest.mark.parametrize(("outcome", "spent"), [("succeeded", 5), ("failed", 0)])
def test_a_webhook_settles_an_action_even_in_mid_attempt(refunds, project, outcome, spent):
    client = refunds("slow")
    client.submit("refund", action_id="r1")
    project.worker()
    eventually(project.notes)
    assert deliver(client, refund_event(outcome, created=int(time.time())), "stripe").settled == [
        "r1"
    ]
    project.touch("go")
    eventually(lambda: story(client, "r1")[-1] == "evidence_noted")
    action, budget = client.action("r1"), client.budget("b")
    assert (action.status, action.contradicted) == (outcome, False)
    assert (budget.spent, budget.held) == ({"usd": spent}, {"usd": 0})
    assert outcome == "failed" or (action.receipt.id, action.receipt.origin) == ("re_1", "webhook")


def test_a_webhook_from_before_the_dispatch_never_settles_it(refunds, project):
    client = refunds()
    client.submit("refund", action_id="r1")
    assert deliver(client, refund_event(), "stripe").settled == []
    project.worker()
    pending(client)
    assert deliver(client, refund_event(), "stripe").duplicate
    delayed = refund_event(event_id="evt_2", created=int(time.time()) - 600)
    assert deliver(client, delayed, "stripe").settled == []
    assert client.action("r1").status == "running"


def test_an_earlier_attempts_failure_does_not_settle_a_retry(refunds, project):
    client = refunds()
    client.submit("refund", action_id="r1")
    project.worker()
    pending(client)
    then = int(time.time()) - 1
    deliver(client, refund_event("failed", created=then), "stripe")
    assert client.retry("r1").attempts >= 1
    eventually(lambda: client.action("r1").attempts == 2)
    assert deliver(client, refund_event("failed", "evt_2", created=then), "stripe").settled == []


def test_a_webhook_settles_only_its_own_capability_and_tenant(refunds, project):
    client = refunds(tenant="acme")
    project.worker()
    client.submit("refund", action_id="r1")
    acme = project.client("acme")
    acme.submit("sms", action_id="r1")
    pending(client)
    reaches(acme, "r1", "succeeded")
    answer = deliver(client, refund_event("failed"), "stripe")
    assert (answer.tenant, answer.settled) == ("acme", [])
    assert client.action("r1").status == "running" and not acme.action("r1").contradicted


def test_a_webhook_that_disputes_a_settled_action_is_shown(refunds, project):
    client = refunds()
    client.submit("refund", action_id="r1")
    project.worker()
    pending(client)
    deliver(client, refund_event(), "stripe")
    deliver(client, refund_event("failed", "evt_2"), "stripe")
    assert [(a.status, a.action_id) for a in client.actions(contradicted=True)] == [
        ("succeeded", "r1")
    ]


@pytest.mark.parametrize(
    "payload", [{"event": "brand_new"}, [1, 2], json.loads("[" * 500 + "]" * 500)], ids=range(3)
)
def test_a_genuine_event_of_an_unfamiliar_shape_is_stored_and_marked(declare, payload):
    client = declare(sources=[source()])
    assert deliver(client, payload).unfamiliar
    event = list(client.events(bodies=True))[-1]
    assert event.data["unfamiliar"] and event.model_dump_json()
    assert event.body in ({"payload": payload}, {"text": json.dumps(payload)})


def test_a_large_body_is_stored_compressed_and_read_back_whole(declare, server):
    client = declare(sources=[source()])
    payload = retell("call_ended", call={"transcript": "Hello, how can I help? " * 100_000})
    deliver(client, payload)
    stored = redis.from_url(server.url).hvals("cf:{default}:log:bodies")
    assert sum(map(len, stored)) < 100_000
    assert [e.body for e in client.events(bodies=True)][1] == {"payload": payload}


def test_what_is_refused_appends_nothing_and_does_not_use_up_the_event(declare):
    client = declare(sources=[source()])
    with pytest.raises(BadSignature):
        deliver(client, retell("call_ended"), secret="another")
    with pytest.raises(InputError, match="not valid JSON"):
        client.receive("calls", headers=signed("retell", SECRET, b"{"), body=b"{")
    with pytest.raises(InputError, match="25 MB"):
        client.receive("calls", headers={}, body=b" " * (26 << 20))
    with pytest.raises(ConfigError, match="Did you mean 'calls'"):
        client.receive("call", headers={}, body=b"")
    assert length(client) == 0 and not deliver(client, retell("call_ended")).duplicate


@pytest.mark.parametrize(
    ("public_url", "called"),
    [
        ("https://x.example", "https://x.example/v1/webhooks/calls/default"),
        ("https://x.example/in/", "https://x.example/in/v1/webhooks/calls/default"),
        ("https://x.example/v1/webhooks/calls", "https://x.example/v1/webhooks/calls/default"),
        ("https://{tenant}.example/twilio", "https://default.example/twilio"),
    ],
)
def test_a_signature_over_the_public_url_holds_behind_a_proxy(declare, public_url, called):
    client = declare(sources=[source("twilio", tenant="*", public_url=public_url)])
    body, query = b"CallSid=CA1&CallStatus=completed", "?z=a+b&a=%2F"
    local = "http://127.0.0.1:8450/v1/webhooks/calls/default"
    headers = signed("twilio", SECRET, body, called + query)
    assert client.receive("calls", url=local + query, headers=headers, body=body).call_id == "CA1"
    with pytest.raises(BadSignature):
        client.receive("calls", url=local + "?z=other", headers=headers, body=body)


def test_a_new_tenant_needs_no_restart_and_a_broken_file_changes_nothing(declare, project, caplog):
    def tenants(**secrets):
        own = {
            name: {"sources": {"calls": {"secrets": secret}}} for name, secret in secrets.items()
        }
        project.write("tenants.yaml", json.dumps({"tenants": own}))

    tenants(acme="for acme")
    declare(sources=[source(tenant="*", secrets=[])], tenants="tenants.yaml")
    acme, newcomer = project.client("acme"), project.client("newcomer")
    with pytest.raises(BadSignature) as unknown:
        deliver(newcomer, retell("call_ended"), secret="for acme")
    project.write(".env", "NEW_SECRET=for the newcomer")
    tenants(acme="for acme", newcomer="${NEW_SECRET}")
    assert deliver(newcomer, retell("call_ended"), secret="for the newcomer").tenant == "newcomer"
    with pytest.raises(BadSignature) as wrong:
        deliver(newcomer, retell("call_ended"), secret="for acme")
    assert str(unknown.value) == str(wrong.value) and not list(acme.calls())

    project.write("tenants.yaml", "tenants: {acme: {sorces: 1}}")
    eventually(lambda: deliver(acme, retell("call_ended"), secret="for acme") and caplog.text)
    assert "tenants.yaml, line 1" in caplog.text and "still hold" in caplog.text


def test_a_tenants_own_budget_replaces_the_general_one(declare, project):
    project.write("tenants.yaml", "tenants: {acme: {budgets: [{id: b, limits: {actions: 2}}]}}")
    default = declare(SMS, budgets=[{"id": "b", "limits": {"actions": 1}}], tenants="tenants.yaml")
    for client, admitted in ((default, 1), (project.client("acme"), 2)):
        answers = [client.submit("sms", action_id=f"a{n}").status for n in range(3)]
        assert answers.count("queued") == admitted
        assert client.logged_config().config["budgets"][0]["limits"] == {"actions": admitted}


def test_a_backfill_is_marked_and_acts_only_when_asked_and_once(declare, project):
    client = declare(SMS, sources=[source(triggers=[FOLLOW_UP])])
    payloads = [retell("call_analyzed", name, {"from_number": "+15550100"}) for name in "abc"]
    deliver(client, payloads[0])
    file = project.lines([*payloads, payloads[1]], "calls.jsonl")
    first = project.cli("ingest", "calls", file)
    assert "2 stored" in first.out and "2 already there" in first.out and "--act" in first.err
    marks = [e.data.get("backfilled") for e in client.events() if e.type == "webhook.received"]
    assert marks == [None, True, True] and len(list(client.actions())) == 1

    assert len(deliver(client, payloads[1]).triggered) == 1  # The provider's own retry.
    again = project.cli("ingest", "calls", file, "--act", "--json").records
    assert [len(record["triggered"]) for record in again] == [0, 0, 1, 0]
    assert len(list(client.actions())) == 3 and project.cli("rebuild", "--check").code == 0


def test_a_broken_backfill_names_its_line_and_stores_nothing(declare, project):
    client = declare(sources=[source()])
    result = project.cli("ingest", "calls", project.lines([retell("call_ended"), 7], "in.jsonl"))
    assert result.code == 2 and "in.jsonl, line 2" in result.err and length(client) == 0


def test_a_trigger_for_an_undeclared_capability_is_a_config_error(declare):
    with pytest.raises(
        ConfigError, match=r"line \d+: sources\[0\].triggers\[0\].capability.*'sms'"
    ):
        declare(SMS, sources=[source(triggers=[FOLLOW_UP | {"capability": "smss"}])])


def test_a_page_of_stripes_events_is_backfilled_as_its_events(declare, project):
    client = declare(sources=[source("stripe")])
    events = [{"id": f"evt_{n}", "type": "invoice.paid"} for n in (1, 2)]
    deliver(client, events[0], "stripe")
    page = project.lines([{"object": "list", "has_more": False, "data": events}], "in.json")
    stored = project.cli("ingest", "calls", page, "--json").records
    assert [(one["event"], one["duplicate"]) for one in stored] == [
        ("invoice.paid", True),
        ("invoice.paid", False),
    ]


def test_doctor_warns_of_source_settings_that_would_never_apply(declare, project):
    project.write("tenants.yaml", "tenants: {acme: {sources: {cals: {secrets: [own]}}}}")
    settle = {"event": "*", "capability": "sms", "action_id": "data.id"}
    declare(SMS, sources=[source(tenant="*", settles=[settle])], tenants="tenants.yaml")
    report = project.cli("doctor").out
    assert "Did you mean 'calls'?" in report and "only the action named 'data.id'" in report
