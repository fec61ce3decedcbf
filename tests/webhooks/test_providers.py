import json
from urllib.parse import parse_qsl, urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.ledger.errors import InputError
from counterfoil.producers.webhooks.deliveries import Delivery
from counterfoil.producers.webhooks.providers import PROVIDERS

URL = "https://ledger.example.com/hook"
NUMBER = "+12025550177"
JSON_PROVIDERS = [name for name in PROVIDERS if name != "twilio"]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def read(provider, body, headers=None, url=URL):
    if not isinstance(body, bytes):
        body = json.dumps(body, indent=1).encode()
    return PROVIDERS[provider].read(Delivery.of(url, headers or {}, body))


def backfilled(provider, record):
    return PROVIDERS[provider].read(PROVIDERS[provider].backfill(record))


def retell(event, call=None, **more):
    return read("retell", {"event": event, "call": {"call_id": "c1", **(call or {})}, **more})


def twilio(url=URL, **fields):
    return read("twilio", urlencode({"CallSid": "CA1", **fields}, doseq=True).encode(), url=url)


def vapi(kind, **more):
    return read("vapi", {"message": {"type": kind, "call": {"id": "c1"}, **more}})


def elevenlabs(kind, at=17, **data):
    payload = {"type": kind, "event_timestamp": at, "data": {"conversation_id": "c1", **data}}
    return read("elevenlabs", payload)


def distinct(*webhooks):
    return len({webhook.identity for webhook in webhooks})


@pytest.mark.parametrize(
    ("event", "reason", "phase", "transfer"),
    [
        ("call_started", None, "started", None),
        ("call_ended", "user_hangup", "ended", None),
        ("call_ended", "call_transfer", "ended", "started"),
        ("call_ended", "transfer_cancelled", "ended", "cancelled"),
        ("call_analyzed", "transfer_bridged", "analyzed", "bridged"),
        ("transcript_updated", None, "pending", None),
        ("transfer_started", None, "pending", "started"),
        ("transfer_ended", None, "pending", "started"),
        ("transfer_cancelled", None, "pending", "cancelled"),
        ("transfer_bridged", None, "pending", "bridged"),
    ],
)
def test_retell_events_give_the_calls_facts(event, reason, phase, transfer):
    webhook = retell(event, {"disconnection_reason": reason, "call_status": "registered"})
    assert (webhook.event, webhook.known, webhook.answer) == (event, True, None)
    assert webhook.call == ("c1", phase, (("", transfer),) if transfer else ())


def test_a_retell_call_ends_once_however_the_repeats_differ():
    first = retell("call_ended", event_timestamp=1)
    assert distinct(first, retell("call_ended", {"cost": 2}, event_timestamp=2)) == 1
    assert distinct(first, retell("call_analyzed"), retell("call_ended", {"call_id": "c2"})) == 3


def test_retell_transcript_updates_survive_while_their_retries_collapse():
    updates = [
        retell("transcript_updated", {"transcript": said}, event_timestamp=time)
        for time, said in enumerate(["Hi", "Hi", "Hi there"])
    ]
    assert (distinct(*updates[:2]), distinct(*updates)) == (1, 2)


def test_retell_attempts_at_one_number_are_told_apart_by_their_tool_calls():
    def transfer(event, *invocations, **call):
        call["transcript_with_tool_calls"] = [
            {"role": "tool_call_invocation", "type": "transfer_call", "tool_call_id": each}
            for each in invocations
        ]
        return retell(event, call, transfer_destination={"number": NUMBER})

    first, second = transfer("transfer_started", "t1"), transfer("transfer_started", "t1", "t2")
    assert distinct(first, transfer("transfer_started", "t1", transcript="longer")) == 1
    assert distinct(first, second) == 2
    assert transfer("transfer_bridged", "t1", "t2").call.transfers == (("t2", "bridged"),)


def test_retell_attempts_are_told_apart_by_their_own_start_but_not_by_the_calls():
    attempts = [
        retell("transfer_started", {"start_timestamp": 5}, start_timestamp=began).call.transfers
        for began in (5, 8)
    ]
    assert attempts == [(("", "started"),), (("8", "started"),)]


def test_retell_attempts_with_no_mark_survive_and_keep_the_number_out_of_their_ids():
    def transfer(number, said):
        destination = {"number": number}
        return retell("transfer_started", {"transcript": said}, transfer_destination=destination)

    webhooks = [transfer(NUMBER, "a"), transfer(NUMBER, "ab"), transfer("+12025550178", "ab")]
    first, again, other = (webhook.call.transfers[0][0] for webhook in webhooks)
    assert distinct(*webhooks) == 3
    assert first == again != other
    assert len(first) == len("to-0000")


def test_a_retell_chat_is_known_and_is_not_a_call():
    webhook = read("retell", {"event": "chat_ended", "chat": {"chat_id": "h1"}})
    assert (webhook.known, webhook.call) == (True, None)


@pytest.mark.parametrize(
    ("status", "phase", "transfer"),
    [
        ("queued", "pending", "started"),
        ("ringing", "pending", "started"),
        ("in-progress", "started", "started"),
        ("completed", "ended", "started"),
        ("busy", "ended", "cancelled"),
        ("no-answer", "ended", "cancelled"),
        ("failed", "ended", "cancelled"),
        ("canceled", "ended", "cancelled"),
    ],
)
def test_a_twilio_status_moves_a_call_but_a_child_leg_only_its_transfer(status, phase, transfer):
    own, child = twilio(CallStatus=status), twilio(CallStatus=status, ParentCallSid="CA0")
    assert (own.event, own.call) == (status, ("CA1", phase, ()))
    assert (child.event, child.call) == (
        f"child.{status}",
        ("CA0", "pending", (("CA1", transfer),)),
    )


@pytest.mark.parametrize(
    ("status", "bridged", "transfer"),
    [
        ("completed", "true", "bridged"),
        ("completed", "false", "cancelled"),
        ("completed", "", "started"),
        ("busy", "", "cancelled"),
    ],
)
def test_only_dial_bridged_proves_a_twilio_transfer(status, bridged, transfer):
    webhook = twilio(
        CallStatus="in-progress", DialCallSid="CA2", DialCallStatus=status, DialBridged=bridged
    )
    assert (webhook.event, webhook.call) == (
        f"dial.{status}",
        ("CA1", "started", (("CA2", transfer),)),
    )
    assert webhook.answer.content_type == "text/xml"
    assert webhook.answer.body.endswith(b"<Response/>")


def test_twilio_repeats_collapse_while_other_legs_and_requests_survive():
    ringing = {"CallStatus": "ringing", "SequenceNumber": "1"}
    assert distinct(twilio(**ringing, Timestamp="a"), twilio(**ringing, Timestamp="b")) == 1
    legs = [twilio(**ringing, CallSid=leg, ParentCallSid="CA1") for leg in ("CA2", "CA3")]
    dials = [twilio(DialCallSid=leg, DialCallStatus="busy") for leg in ("CA2", "CA3")]
    keypresses = [twilio(CallStatus="in-progress", Digits=digit) for digit in "12"]
    assert distinct(twilio(**ringing), *legs, *dials, *keypresses) == 7


def test_a_twilio_payload_holds_the_fields_and_the_query():
    webhook = twilio(f"{URL}?action=a+1#rc=2", To=NUMBER, Tag=["z", "a"], Note="é=📞")
    fields = {"CallSid": "CA1", "To": NUMBER, "Tag": ["a", "z"], "Note": "é=📞"}
    assert webhook.payload == fields | {"query": {"action": "a 1"}}
    assert read("twilio", b'{"a": 1}', url=f"{URL}?bodySHA256=x").payload["a"] == 1


def test_twilio_messages_and_recordings_have_names_of_their_own():
    message = read("twilio", b"MessageSid=SM1&MessageStatus=delivered")
    assert (message.event, message.known, message.call) == ("message.delivered", True, None)
    recording = twilio(RecordingSid="RE1", RecordingStatus="completed")
    assert (recording.event, recording.call.phase) == ("recording.completed", "pending")


@seeded
@given(st.dictionaries(st.text().filter(lambda name: name != "query"), st.text(), max_size=4))
def test_a_form_reads_as_the_standard_library_reads_it(fields):
    body = urlencode(fields, safe="\r\n _").replace("%3D", "%3d") + "&raw=a=b==\n"
    expected = dict(parse_qsl(body, keep_blank_values=True))
    assert read("twilio", body.encode()).payload == expected | {"query": {}}


@pytest.mark.parametrize(
    ("status", "reason", "phase", "transfer"),
    [
        ("ringing", None, "pending", None),
        ("in-progress", None, "started", None),
        ("forwarding", None, "pending", "started"),
        ("ended", "customer-ended-call", "ended", None),
        ("ended", "assistant-forwarded-call", "ended", "started"),
        ("ended", "call.in-progress.error-warm-transfer-max-duration", "ended", "cancelled"),
    ],
)
def test_vapi_never_proves_a_bridge(status, reason, phase, transfer):
    transfers = (("", transfer),) if transfer else ()
    assert vapi("status-update", status=status, endedReason=reason).call == ("c1", phase, transfers)
    if status == "ended":
        assert vapi("end-of-call-report", endedReason=reason).call == ("c1", "analyzed", transfers)


def test_a_vapi_status_happens_once_but_forwarding_and_speech_can_recur():
    def twice(kind, **more):
        return [vapi(kind, timestamp=time, **more) for time in (1, 2)]

    assert distinct(*twice("status-update", status="ended")) == 1
    assert distinct(*twice("end-of-call-report")) == 1
    assert distinct(*twice("transcript", transcript="yes")) == 2
    attempts = twice("status-update", status="forwarding", destination={"number": NUMBER})
    assert distinct(*attempts) == len({each.call.transfers for each in attempts}) == 2
    assert NUMBER[2:] not in repr(attempts[0].call)


def test_every_vapi_tool_call_gets_an_error_and_no_result():
    refund = {"id": "t1", "function": {"name": "refund"}}
    webhook = vapi(
        "tool-calls",
        toolCallList=[refund, {"id": "t2", "name": "book"}],
        toolWithToolCallList=[{"toolCall": refund}],
    )
    error = "This endpoint only records events and has no result to give."
    assert json.loads(webhook.answer.body)["results"] == [
        {"toolCallId": "t1", "name": "refund", "error": error},
        {"toolCallId": "t2", "name": "book", "error": error},
    ]


def test_vapi_requests_are_declined_and_reports_get_no_answer():
    for kind in ("assistant-request", "transfer-destination-request"):
        assert list(json.loads(vapi(kind).answer.body)) == ["error"]
    assert json.loads(vapi("knowledge-base-request").answer.body) == {"documents": []}
    assert vapi("end-of-call-report").answer is None
    assert vapi("transfer-update").call == ("c1", "pending", ())


def test_an_elevenlabs_transcript_lists_each_transfer_and_success_is_no_bridge():
    def turn(request_id, result):
        call = {"tool_name": "transfer_to_number", "request_id": request_id}
        return {"tool_results": [call | {"result": {"result_type": result}}], "tool_calls": [call]}

    transcript = [
        {"tool_calls": [{"tool_name": "look_up", "request_id": "r0"}]},
        turn("r1", "transfer_to_number_error"),
        turn("r2", "transfer_to_number_twilio_success"),
    ]
    webhook = elevenlabs("post_call_transcription", transcript=transcript)
    assert webhook.call == ("c1", "analyzed", (("r1", "cancelled"), ("r2", "started")))


def test_elevenlabs_events_are_one_per_type_call_and_time():
    audio = elevenlabs("post_call_audio")
    assert audio.call == elevenlabs("call_initiation_failure").call == ("c1", "ended", ())
    assert distinct(audio, elevenlabs("post_call_audio", at="17")) == 1
    assert distinct(audio, elevenlabs("post_call_audio", 18), elevenlabs("post_call_analysis")) == 3


def test_stripe_events_are_one_per_id():
    def event(id, pending):
        return read("stripe", {"id": id, "type": "refund.updated", "pending_webhooks": pending})

    assert (event("e1", 2).event, event("e1", 2).known) == ("refund.updated", True)
    assert distinct(event("e1", 2), event("e1", 1)) == 1
    assert distinct(event("e1", 2), event("e2", 2)) == 2


def test_a_github_event_is_named_by_header_and_action_in_either_encoding():
    headers = {"X-GitHub-Event": "issues", "X-GitHub-Delivery": "d1"}
    webhook = read("github", {"action": "opened"}, headers)
    assert (webhook.event, webhook.known) == ("issues.opened", True)
    assert read("github", b"payload=%7B%22action%22:+%22opened%22%7D", headers) == webhook
    assert read("github", {}, {"X-GitHub-Event": "push"}).event == "push"
    assert (
        distinct(webhook, read("github", webhook.payload, headers | {"X-GitHub-Delivery": "2"}))
        == 2
    )


def test_standard_events_are_one_per_message_id_under_either_name():
    payload = {"type": "invoice.paid"}
    webhook = read("standard", payload, {"webhook-id": "m1"})
    assert (webhook.event, webhook.known) == ("invoice.paid", True)
    assert distinct(webhook, read("standard", payload, {"svix-id": "m1"})) == 1
    assert distinct(webhook, read("standard", payload, {"webhook-id": "m2"})) == 2


def test_an_unfamiliar_event_is_marked_and_says_nothing_about_its_call():
    for webhook in (
        retell("call_teleported"),
        twilio(CallSid="c1", CallStatus="teleported"),
        vapi("status-update", status="teleported"),
        elevenlabs("post_call_teleport"),
    ):
        assert (webhook.known, webhook.call) == (False, ("c1", "pending", ()))


@pytest.mark.parametrize("provider", JSON_PROVIDERS)
def test_odd_shapes_are_marked_and_kept_apart(provider):
    shapes = [None, 7, "text", [], {}, {"event": [], "type": {}, "message": 1, "call": "x"}]
    webhooks = [read(provider, shape) for shape in shapes]
    assert [(each.payload, each.known, each.call) for each in webhooks] == [
        (shape, False, None) for shape in shapes
    ]
    assert distinct(*webhooks) == len(shapes)


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    "body", [b'a="\xff"', b"{", b"[NaN]", b"a=%zz", b"[" * 100_000], ids=lambda body: repr(body[:6])
)
def test_a_broken_body_is_an_input_error(provider, body):
    with pytest.raises(InputError, match="The body"):
        read(provider, body)


@pytest.mark.parametrize(
    ("body", "payload"),
    [
        (b"[18446744073709551617, -9223372036854775809]", [2**64 + 1, -(2**63) - 1]),
        (b'{"a": 1, "a": 2}', {"a": 2}),
        (rb'["\ud83d", "\ud83d\udcde"]', ["?", "📞"]),
        (b"\xef\xbb\xbf[1e999]", ["1e999"]),
        (b"9" * 5_000, "9" * 5_000),
    ],
    ids=["big integers", "repeated key", "half an emoji", "huge float", "huge integer"],
)
def test_awkward_json_is_still_read(body, payload):
    assert read("stripe", body).payload == payload


def test_deep_payloads_with_no_id_are_still_told_apart():
    assert distinct(*(read("retell", b"[" * 600 + leaf + b"]" * 600) for leaf in (b"1", b"2"))) == 2


@pytest.mark.parametrize("call_id", ["x" * 256, NUMBER, "sip:ann@example.com", "a\nb"])
def test_an_id_that_does_not_belong_in_the_log_is_hashed(call_id):
    started, ended = (retell(name, {"call_id": call_id}) for name in ("call_started", "call_ended"))
    assert started.call.call_id == ended.call.call_id
    assert started.call.call_id.startswith("sha256-")


def test_a_backfilled_payload_is_the_same_event_as_the_live_one():
    for provider, live in [
        ("retell", retell("transcript_updated", {"transcript": "é", "count": 2**70})),
        ("retell", retell("transfer_started", transfer_destination={"number": NUMBER})),
        ("twilio", twilio(f"{URL}?step=2", CallStatus="in-progress", Tag=["b", "a"])),
        ("twilio", read("twilio", b'{"a": {"b": 1}}', url=f"{URL}?bodySHA256=x")),
        ("vapi", vapi("transcript", transcript="yes")),
        ("elevenlabs", elevenlabs("post_call_audio")),
        ("stripe", read("stripe", {"id": "e1", "type": "invoice.paid"})),
    ]:
        assert backfilled(provider, dict(reversed(live.payload.items()))) == live


def test_a_twilio_record_may_hold_numbers_and_booleans_or_be_a_form():
    live = twilio(CallStatus="busy", SequenceNumber="2")
    assert (
        backfilled("twilio", {"CallSid": "CA1", "CallStatus": "busy", "SequenceNumber": 2}) == live
    )
    assert backfilled("twilio", "CallSid=CA1&CallStatus=busy&SequenceNumber=2") == live
    dial = backfilled("twilio", {"CallSid": "CA1", "DialCallSid": "CA2", "DialBridged": True})
    assert dial.call.transfers == (("CA2", "bridged"),)


@pytest.mark.parametrize("provider", ["github", "standard"])
def test_a_record_with_headers_keeps_its_live_identity(provider):
    headers = {"X-GitHub-Event": "push", "X-GitHub-Delivery": "d1", "Webhook-Id": "m1"}
    live = read(provider, {"type": "push"}, headers)
    assert backfilled(provider, {"headers": headers, "body": {"type": "push"}}) == live
    assert backfilled(provider, {"headers": headers, "body": '{"type": "push"}'}) == live


ODD = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5)
    | st.sampled_from(["\ud800", "x" * 300, NUMBER, 10**30]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)
TOOL = {"role": "tool_call_invocation", "type": "transfer_call", "tool_call_id": "t1"}
RESULT = {"tool_name": "transfer_to_number", "request_id": "r1", "result": {"result_type": "x"}}
CALL = {"id": "c1", "call_id": "c1", "transcript_with_tool_calls": [TOOL]}
SAMPLES = [
    (
        "retell",
        {"event": "transfer_bridged", "call": CALL, "transfer_destination": {"number": "1"}},
    ),
    (
        "retell",
        {"event": "call_ended", "call": {"call_id": "c1", "disconnection_reason": "call_transfer"}},
    ),
    (
        "twilio",
        {"CallSid": "CA1", "CallStatus": "busy", "ParentCallSid": "CA0", "query": {"a": "1"}},
    ),
    (
        "twilio",
        {"CallSid": "CA1", "DialCallSid": "CA2", "DialCallStatus": "busy", "DialBridged": "true"},
    ),
    (
        "vapi",
        {
            "message": {
                "type": "status-update",
                "status": "forwarding",
                "call": CALL,
                "timestamp": 1,
            }
        },
    ),
    ("vapi", {"message": {"type": "tool-calls", "toolCallList": [{"id": "t1", "name": "book"}]}}),
    (
        "elevenlabs",
        {
            "type": "post_call_transcription",
            "event_timestamp": 1,
            "data": {"conversation_id": "c1", "transcript": [{"tool_results": [RESULT]}]},
        },
    ),
    ("stripe", {"id": "e1", "type": "invoice.paid"}),
    ("github", {"headers": {"x-github-event": "issues"}, "body": {"action": "opened"}}),
    ("standard", {"headers": {"webhook-id": "m1"}, "body": {"type": "invoice.paid"}}),
]


def damaged(draw, value):
    """The value with one part, at any depth, replaced by arbitrary JSON."""
    if not isinstance(value, dict | list) or draw(st.integers(0, 7)) == 7:
        return draw(ODD)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = damaged(draw, value[key])
    return copy


@pytest.mark.parametrize(("provider", "sample"), SAMPLES, ids=[name for name, _ in SAMPLES])
@seeded
@given(data=st.data())
def test_any_json_in_any_field_gives_a_notice_that_can_be_logged(provider, sample, data):
    record = damaged(data.draw, sample)
    try:
        webhook = backfilled(provider, record)
    except InputError:
        assert not isinstance(record, dict) or isinstance(record.get("body"), str)
        return
    logged = [webhook.event]
    if webhook.call:
        logged += [webhook.call.call_id, *(attempt for attempt, _ in webhook.call.transfers)]
        assert NUMBER not in logged[1:]
    assert all(len(each.encode().decode()) <= 255 for each in logged)
    assert webhook.identity.isascii()
    original = backfilled(provider, sample)
    assert webhook.identity != original.identity or webhook.call == original.call
