"""A large payload is parsed in pieces, and means just what it would if it were parsed whole."""

import json
import tracemalloc

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.ledger import InputError
from counterfoil.ledger.config.sources import Source
from counterfoil.producers.webhooks import BadSignature, contents, large_json, payloads, verify
from counterfoil.producers.webhooks.deliveries import Delivery
from support.api import Api, problem
from support.signing import SECRET, URL, signed

SOURCE = Source(id="s", provider="standard")  # With no id in a header, its content is its id.
TEXTS = st.text('ab"\\,[]{}: \n/é😀', max_size=30) | st.text("ab", max_size=80)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | TEXTS,
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(st.text('k",', max_size=2), inner),
    max_leaves=40,
)
DOCUMENTS = st.builds(
    json.dumps, VALUES, indent=st.sampled_from([None, 0, 2]), ensure_ascii=st.booleans()
).map(str.encode)


def meaning(body, *, in_pieces):
    with pytest.MonkeyPatch.context() as patch:
        if in_pieces:
            patch.setattr(contents, "OFF_THE_LOOP_BYTES", 0)
            patch.setattr(large_json, "LARGE_BYTES", 60)
            patch.setattr(large_json, "_PIECE_BYTES", 40)
        try:
            webhook, stored = contents.read(SOURCE, Delivery("", {}, body))
        except InputError as error:
            return str(error)
        return webhook.identity, json.dumps(webhook.payload), json.dumps(stored.content())


@settings(max_examples=80, deadline=None, derandomize=True)
@given(DOCUMENTS, st.integers(0), st.sampled_from([b"", *(b"%c" % c for c in b',"[]{}:\\ \0\xff')]))
def test_pieces_give_the_identity_payload_and_errors_of_the_whole(body, place, damage):
    body = b'{"type": "t", "data": [%s, %s], "more": %s}' % (body, body, body)
    place %= len(body)
    for text in (body, body[:place] + damage + body[place + 1 :]):
        assert meaning(text, in_pieces=True) == meaning(text, in_pieces=False)


@pytest.mark.parametrize(
    "odd",
    [
        b"[1, , 2]",
        b"[ , %s]" % (b"1" * 50),
        b'{"a": 1, "b": "%s", "a": 2}' % (b"x" * 50),
        b'{ , "b": "%s"}' % (b"x" * 50),
        b'["%s",]' % (b"x" * 50),
        b'["%s"}' % (b"x" * 50),
        b'["%s\\ud83d", 1e999, 123456789012345678901234567890]' % (b"x" * 50),
        b"[NaN]",
        b"[%s]" % (b" " * 100),
        b"1] [2",
        *(b"[" * depth + b"1" + b"]" * depth for depth in (40, 100, 126, 128, 300)),
    ],
)
def test_odd_and_broken_text_is_judged_as_the_whole_would_be(odd):
    body = b'["%s", %s, 3]' % (b"y" * 70, odd)
    assert meaning(body, in_pieces=True) == meaning(body, in_pieces=False)


def test_a_large_payload_is_never_parsed_or_held_whole(monkeypatch):
    commits = [{"id": number, "author": {"name": "A, B"}, "added": []} for number in range(30_000)]
    body, sizes = json.dumps({"push": {"commits": commits}, "type": "t"}).encode(), []
    loads = orjson.loads
    monkeypatch.setattr(
        payloads.orjson, "loads", lambda text: sizes.append(len(text)) or loads(text)
    )
    tracemalloc.start()
    try:
        webhook, stored = contents.read(SOURCE, Delivery("", {}, body))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert max(sizes) < 70_000 and peak < 4 * len(body)  # Held whole, it takes ten times its size.
    assert webhook.event == "t" and stored.content()["payload"]["push"]["commits"] == commits


def test_triggers_and_calls_read_the_long_lists_of_a_large_webhook(project):
    turns = [{"message": f"Turn {number} " + "la" * 50} for number in range(10_000)]
    turns[7_000]["tool_calls"] = [{"tool_name": "transfer_to_number", "request_id": "t1"}]
    labels = [f"label-{number}" for number in range(10_000)]
    data = {"conversation_id": "c", "transcript": turns, "labels": labels}
    payload = {"type": "post_call_transcription", "data": data}
    triggers = {
        "plain": {
            "indexed": {"args": {"said": "{data.transcript.9999.message}"}},
            "listed": {"args": {"labels": "{data.labels}"}},
            "whole": {},
        },
        "picky": {
            "found": {"when": '"label-9999" in data.labels', "args": {}},
            "absent": {"when": '"other" in data.labels', "args": {}},
        },
    }
    sources = [
        {"id": source, "provider": "elevenlabs", "secrets": [SECRET]}
        | {
            "triggers": [
                {"event": "*", "capability": "do", "action_id": name, **rest}
                for name, rest in named.items()
            ]
        }
        for source, named in triggers.items()
    ]
    project.configure({"id": "do", "handler": "builtins:dict"}, sources=sources)
    api, client = Api(project), project.client()
    for source, duplicate in (("plain", False), ("picky", False), ("plain", True)):
        assert api.deliver(source, "elevenlabs", payload).json()["duplicate"] is duplicate
    admin = api.caller("admin")
    actions = {item["action_id"]: item for item in admin.get("/v1/actions").json()["items"]}
    assert actions.keys() == {"indexed", "listed", "whole", "found"}
    assert client.action("indexed").args == {"said": turns[9_999]["message"]}
    assert client.action("listed").args == {"labels": labels}
    assert "larger than the limit of 1 MiB" in actions["whole"]["detail"]
    assert admin.get("/v1/calls/c").json()["transfer"] == "started"
    events = admin.get("/v1/events?bodies=true").json()["items"]
    stored = next(event for event in events if event["type"] == "webhook.received")
    assert stored["body"] == {"payload": payload}
    broken = json.dumps(payload, indent=0).encode().replace(b'"Turn 9000', b"Turn")
    assert "line 27013" in problem(api.deliver("plain", "elevenlabs", broken), 400)


def test_a_large_form_is_refused_before_it_is_parsed_to_check_its_signature():
    def check(size):
        body = b"Body=" + b"a" * size
        verify("twilio", secrets=SECRET, url=URL, headers=signed("twilio", SECRET, body), body=body)

    check(1_000_000)
    with pytest.raises(BadSignature, match="limit of 1 MiB"):
        check(1_100_000)
