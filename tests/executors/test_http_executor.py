"""The HTTP executor: what it sends, and what each reply proves."""

import asyncio
from base64 import b64encode
from urllib.parse import parse_qsl

import httpx
import pytest

from counterfoil.ops.bench.local_server import free_port
from counterfoil.workers.executors.http.client import HttpClient
from counterfoil.workers.executors.http.replies import retry_after_us
from support import eventually
from support.project import reaches
from support.receiver import Reply


def client_for(project, http, **keys):
    project.configure({"id": "pay", "http": http, "retry": {"backoff": "1ms"}, **keys})
    project.worker()
    return project.client()


def outcome(client, args=None, action_id="a"):
    client.submit("pay", args, action_id=action_id)
    return client.wait(action_id, stop_for_person=True)


REPLIES = [
    (Reply(201), "succeeded", 1),
    (Reply(200, {"id": 7}), "succeeded", 1),
    (Reply(200, {"ok": True}), "unknown", 1),
    (Reply(200, {"id": ""}), "unknown", 1),
    (Reply(200, {"id": None}), "unknown", 1),
    (Reply(200, b"<html>"), "unknown", 1),
    (Reply(200, {"id": "r", "pad": "x" * 2**21}), "unknown", 1),
    (Reply(200, b"junk", {"content-encoding": "gzip"}), "unknown", 1),
    (Reply(hang_up=True), "unknown", 1),
    (Reply(307, headers={"location": "/elsewhere"}), "unknown", 1),
    (Reply(400), "failed", 1),
    (Reply(402), "failed", 1),
    (Reply(409), "unknown", 1),
    (Reply(429), "failed", 3),
    (Reply(400, headers={"stripe-should-retry": "true"}), "failed", 3),
    (Reply(500), "unknown", 1),
    (Reply(503), "unknown", 1),
]


def test_each_reply_proves_only_what_it_can_and_every_request_is_an_attempt(project, receiver):
    client = client_for(project, {"url": receiver.url, "receipt": "id"})
    for number, (reply, status, requests) in enumerate(REPLIES):
        receiver.seen, receiver.default = [], reply
        action = outcome(client, action_id=f"a{number}")
        assert (action.status, action.attempts, len(receiver.seen)) == (
            status,
            requests,
            requests,
        ), number


def test_an_idempotent_action_is_sent_as_often_as_allowed_and_no_more(project, receiver):
    receiver.default = Reply(503)
    action = outcome(client_for(project, {"url": receiver.url}, effect="idempotent"))
    assert (action.status, action.attempts, len(receiver.seen)) == ("unknown", 3, 3)


def test_a_request_that_never_left_is_retried_and_then_failed(project):
    action = outcome(client_for(project, {"url": f"http://127.0.0.1:{free_port()}"}))
    assert (action.status, action.reason, action.attempts) == ("failed", "receiver_unreachable", 3)


def test_a_reply_that_does_not_come_in_time_is_unknown(project, receiver):
    receiver.default = Reply(hold=True)
    action = outcome(client_for(project, {"url": receiver.url}, timeout="2s"))
    assert (action.status, action.reason, len(receiver.seen)) == ("unknown", "timeout", 1)


def test_retry_after_sets_the_next_attempt(project, receiver):
    receiver.default = Reply(429, headers={"retry-after": 120})
    client = client_for(project, {"url": receiver.url})
    client.submit("pay", action_id="a")
    eventually(lambda: client.action("a").attempts)
    wait = reaches(client, "a", "queued").next_attempt_at - client.history("a")[-1].at
    assert round(wait.total_seconds(), -1) == 120


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("1.5", 1.5),
        ("Thu, 01 Jan 1970 00:02:00 GMT", 20),
        ("Thu, 01 Jan 1970 00:00:01 GMT", 0),
        ("99999999999", 3600),
        *((junk, None) for junk in ("-5", "soon", "nan", "inf", "")),
    ],
)
def test_retry_after_is_read_within_bounds(header, seconds):
    assert retry_after_us(header, now=100) == (seconds and seconds * 1_000_000)


def test_a_pending_reply_keeps_it_running_and_an_unreadable_one_is_unknown(project, receiver):
    receiver.script = [Reply(body={"id": "p1", "status": "pending"}), Reply(body={"id": "p2"})]
    client = client_for(
        project, {"url": receiver.url, "receipt": "id", "pending": "status == pending"}
    )
    client.submit("pay", action_id="first")
    eventually(lambda: client.action("first").pending_id == "p1")
    assert (outcome(client).status, client.action("first").status) == ("unknown", "running")


def test_templates_fill_the_url_and_body_and_keep_types(project, receiver):
    body = {"sum": "{args.amount}", "memo": "for {action_id}", "braces": "{{args.x}}"}
    http = {"url": receiver.url + "/orders/{args.order}", "method": "put", "body": body}
    client = client_for(project, http)
    assert outcome(client, {"order": "7/../é?", "amount": 10**25}).status == "succeeded"
    (seen,) = receiver.seen
    assert (seen.method, seen.path) == ("PUT", "/orders/7%2F..%2F%C3%A9%3F")
    assert seen.json == {"sum": 10**25, "memo": "for a", "braces": "{args.x}"}
    for number, args in enumerate([{"order": 7}, {"order": "..", "amount": 1}]):
        assert outcome(client, args, f"bad{number}").reason == "request_invalid"
    assert len(receiver.seen) == 1


def test_an_empty_value_is_refused_in_the_path_and_sent_in_the_query(project, receiver):
    url = receiver.url + "/orders/{args.id}?q={args.q}#top"
    client = client_for(project, {"url": url, "method": "get", "body": {"page": 2}})
    assert outcome(client, {"id": "", "q": "a"}, "none").reason == "request_invalid"
    for query in ("", ".."):
        outcome(client, {"id": 7, "q": query}, f"with{query}")
    assert [seen.path for seen in receiver.seen] == ["/orders/7?q=&page=2", "/orders/7?q=..&page=2"]


def test_a_reply_that_is_not_strict_json_says_why_its_receipt_was_not_found(project, receiver):
    receiver.default = Reply(200, b'{"id": "r1", "fee": NaN}')
    action = outcome(client_for(project, {"url": receiver.url, "receipt": "id"}))
    assert (action.status, action.reason) == ("unknown", "receipt_missing")
    assert "It was read as text: NaN is not a finite number" in action.detail


def test_a_form_body_nests_with_brackets(project, receiver):
    client = client_for(project, {"url": receiver.url, "encoding": "form"})
    outcome(client, {"To": "+1 5", "metadata": {"ok": True}, "Event": ["a", "b"], "skip": None})
    assert parse_qsl(receiver.seen[0].body.decode()) == [
        ("To", "+1 5"),
        ("metadata[ok]", "true"),
        ("Event", "a"),
        ("Event", "b"),
    ]


def test_tenants_share_neither_idempotency_keys_nor_cookies(project, receiver):
    receiver.default = Reply(headers={"set-cookie": "session=first"})
    outcome(client_for(project, {"url": receiver.url}), action_id="é")
    outcome(project.client("other"), action_id="é")
    first, second = (seen.headers for seen in receiver.seen)
    assert first["idempotency-key"] != second["idempotency-key"]
    assert first["idempotency-key"].isascii() and "cookie" not in second


def test_a_secret_reaches_the_receiver_and_never_the_store(project, receiver, server):
    secret = "sk_live_0123456789"
    project.write(".env", f"PAY_KEY={secret}\n")
    receiver.script = [Reply(401, {"error": f"bad key {secret}"}), Reply(200, {"echo": secret})]
    client = client_for(
        project, {"url": receiver.url, "headers": {"Authorization": "Bearer ${PAY_KEY}"}}
    )
    assert "bad key ${PAY_KEY}" in outcome(client).detail
    assert outcome(client, action_id="b").receipt.output == {"echo": "${PAY_KEY}"}
    assert receiver.seen[0].headers["authorization"] == f"Bearer {secret}"
    stored = b"".join(path.read_bytes() for path in project.folder.parent.glob("redis/*/*.aof"))
    assert b"action.failed" in stored and secret.encode() not in stored


def test_a_login_in_the_url_is_sent_as_basic_authentication(project, receiver):
    outcome(client_for(project, {"url": receiver.url.replace("//", "//sid:p%40ss@") + "/calls"}))
    (seen,) = receiver.seen
    assert seen.headers["authorization"] == "Basic " + b64encode(b"sid:p@ss").decode()
    assert (seen.path, f"http://{seen.headers['host']}") == ("/calls", receiver.url)


@pytest.mark.parametrize("exempt", [False, True])
def test_the_environments_proxy_is_used_unless_the_host_is_exempt(receiver, monkeypatch, exempt):
    monkeypatch.setenv("http_proxy", receiver.url.removeprefix("http://"))
    monkeypatch.setenv("no_proxy", "127.0.0.1" if exempt else "other.invalid")
    send(f"{receiver.url}/pay")
    assert receiver.seen[0].path == ("/pay" if exempt else f"{receiver.url}/pay")


def test_no_url_reaches_the_programs_log(receiver, caplog):
    with caplog.at_level("INFO"):
        assert send(f"{receiver.url}/hook/a-secret").status == 200
    assert "a-secret" not in caplog.text


def send(url):
    async def sending():
        client = HttpClient()
        try:
            return await client.send(httpx.Request("POST", url), lambda: False)
        finally:
            await client.close()

    return asyncio.run(sending())
