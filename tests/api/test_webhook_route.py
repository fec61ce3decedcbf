import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from urllib.parse import urlencode

from support import eventually
from support.api import problem
from support.signing import SECRET, signed

STARTED = {"event": "call_started", "call": {"call_id": "c", "note": "😀"}}


def retell(api, event, call_id="c", **options):
    return api.deliver(
        "retell", "retell", {"event": event, "call": {"call_id": call_id}}, **options
    )


def test_each_provider_is_stored_once_and_one_changed_byte_is_refused(api):
    payloads = {
        "retell": STARTED,
        "vapi": {"message": {"type": "status-update", "status": "ended", "call": {"id": "v"}}},
        "elevenlabs": {"type": "post_call_transcription", "data": {"conversation_id": "e"}},
        "stripe": {"id": "evt_1", "type": "refund.updated", "data": {"object": {}}},
        "github": {"action": "opened", "issue": {"title": "😀"}},
        "standard": {"type": "a type from the future"},
    }
    for provider, payload in payloads.items():
        body = json.dumps(payload, ensure_ascii=False, indent=3).encode()
        path, before = f"/v1/webhooks/{provider}", api.head()
        headers = signed(provider, SECRET, body)
        problem(api.anonymous.post(path, content=body + b" ", headers=headers), 401)
        assert api.head() == before
        assert api.anonymous.post(path, content=body, headers=headers).status_code == 200
        assert (stored := api.head()) > before
        chunked = api.anonymous.post(path, content=iter([body[:9], body[9:]]), headers=headers)
        assert (chunked.status_code, api.head()) == (200, stored)


def test_concurrent_copies_give_one_event_and_one_follow_up(api, agent):
    def copy(number):
        event = "call_ended" if number < 5 else "call_analyzed"
        return retell(api, event, now=time.time() - number).status_code

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(copy, range(10))) == [200] * 10
    assert len(agent.get("/v1/events?call=c").json()["items"]) == 2
    assert agent.get("/v1/calls/c").json()["phase"] == "analyzed"
    assert [action["args"] for action in agent.get("/v1/actions").json()["items"]] == [
        {"order": "c"}
    ]


def test_a_call_ends_the_same_in_every_order_and_never_goes_back(api, agent):
    phases = ["pending", "started", "ended"]
    orders = permutations(["initiated", "ringing", "in-progress", "completed"])
    for number, order in enumerate(orders):
        seen = []
        for status in order:
            form = urlencode({"CallSid": f"CA{number}", "CallStatus": status}).encode()
            assert api.deliver("twilio", "twilio", form).status_code == 200
            seen.append(agent.get(f"/v1/calls/CA{number}").json()["phase"])
        assert seen == sorted(seen, key=phases.index) and seen[-1] == "ended"
    assert len(agent.get("/v1/calls?phase=ended,analyzed&since=1h").json()["items"]) == 24


def test_the_url_is_checked_as_it_was_sent_or_as_public_url_has_it(api):
    form, query = b"CallSid=CA1&CallStatus=completed", "?z=a+b&a=%2f%7E&empty"
    assert api.deliver(f"%74wilio{query}", "twilio", form).status_code == 200
    assert "public_url" in problem(api.deliver(f"proxied{query}", "twilio", form), 401)
    public = f"https://ledger.example.com/v1/webhooks/proxied{query}"
    headers = signed("twilio", SECRET, form, public)
    path = f"/v1/webhooks/proxied{query}"
    assert api.anonymous.post(path, content=form, headers=headers).status_code == 200


def test_a_sender_that_waits_for_an_answer_gets_it_on_a_repeat_too(api):
    form = b"CallSid=CA1&CallStatus=in-progress&DialCallStatus=busy&DialCallSid=CA2"
    for _ in range(2):
        response = api.deliver("twilio", "twilio", form)
        assert "xml" in response.headers["content-type"] and "<Response" in response.text


def test_a_bad_signature_or_body_is_4xx_and_does_not_use_up_the_event(api):
    body, head = json.dumps(STARTED).encode(), api.head()
    digest = "d=" + "0" * 64
    for value in (None, "", "v=1", "é", f"v=abc,{digest}", f"v={'9' * 5000},{digest}"):
        headers = {} if value is None else {"X-Retell-Signature": value.encode()}
        response = api.anonymous.post("/v1/webhooks/retell", content=body, headers=headers)
        assert "X-Retell-Signature" in problem(response, 401)
    for shift in (-3_600, 3_600):
        problem(api.deliver("retell", "retell", body, now=time.time() + shift), 401)
    for broken in (b"\xff\xfe", b"{", b""):
        problem(api.deliver("github", "github", broken), 400)
    assert api.head() == head
    assert api.deliver("retell", "retell", body).status_code == 200
    assert api.head() > head


def test_a_route_cannot_choose_a_fixed_sources_tenant(api):
    for route in ("nowhere", "", "retell/other", "retell/default/more", "retell/Not%20One"):
        problem(api.deliver(route, "retell", STARTED), 404)
    assert api.head("other") == 0
    assert api.anonymous.get("/v1/webhooks/retell").headers["allow"] == "POST"


def test_a_shared_source_takes_its_tenant_from_the_route(api, agent):
    payload = STARTED | {"tenant": "default"}
    assert api.deliver("shared/acme", "retell", payload).json()["tenant"] == "acme"
    assert api.caller(tenant="acme").get("/v1/calls/c").json()["phase"] == "started"
    problem(agent.get("/v1/calls/c"), 404)
    assert "TENANT" in problem(api.deliver("shared", "retell", payload), 404)


def test_a_call_whose_end_never_came_is_stale_until_it_does(api, agent):
    api.deliver("shared/default", "retell", STARTED)
    (call,) = eventually(lambda: agent.get("/v1/calls?stale=true").json()["items"])
    assert (call["phase"], call["stale"]) == ("started", True)
    api.deliver("shared/default", "retell", STARTED | {"event": "call_ended"})
    call = agent.get("/v1/calls/c").json()
    assert (call["phase"], call["stale"]) == ("ended", False)


def test_an_oversized_body_is_413_before_it_has_ended(api):
    head = api.head()
    declared = api.begin("POST /v1/webhooks/retell", "Content-Length: 26214401")
    assert declared.recv(1_000).startswith(b"HTTP/1.1 413")
    endless = api.begin("POST /v1/webhooks/retell", "Transfer-Encoding: chunked")
    for _ in range(26):
        endless.sendall(b"100000\r\n" + b" " * 2**20 + b"\r\n")
    assert endless.recv(1_000).startswith(b"HTTP/1.1 413")
    whole = api.anonymous.post("/v1/webhooks/retell", content=b" " * 27_000_000)
    assert "25 MB" in problem(whole, 413)
    assert api.head() == head
