"""What an HTTP reply proves by its status and headers, and what the record keeps of it."""

import pytest

from counterfoil.ledger.config.capabilities import Http
from counterfoil.ledger.formats.units import SECOND
from counterfoil.workers.executors.http.replies import judge_reply, retry_after_us


def judged(status=200, text="{}", headers=None, **keys):
    spec = Http.model_validate({"url": "https://receiver.invalid"} | keys)
    return judge_reply(spec, status, headers or {}, text)


@pytest.mark.parametrize(
    ("says", "statuses"),
    [
        ("happened", [200, 299]),
        ("failed", [400, 410, 426, 430, 499]),
        ("retry", [408, 425, 429]),
        ("unclear", [199, 300, 399, 409, 500, 504]),
    ],
)
def test_only_a_4xx_that_is_no_conflict_proves_that_nothing_happened(says, statuses):
    for status in statuses:
        evidence = judged(status, " why ")
        assert (evidence.says, evidence.reason) == (
            says,
            "" if says == "happened" else "http_error",
        )
        if says != "happened":
            redirect = " (redirects are not followed)" * (300 <= status < 400)
            assert evidence.detail == f"HTTP {status}: why{redirect}"


def test_stripes_own_advice_overrules_a_4xx_and_nothing_else():
    assert judged(400, headers={"stripe-should-retry": "true"}).says == "retry"
    assert judged(429, headers={"stripe-should-retry": "false"}).says == "failed"
    assert judged(500, headers={"stripe-should-retry": "true"}).says == "unclear"


def test_a_patient_sender_may_try_again_after_any_refusal():
    spec = Http.model_validate({"url": "https://receiver.invalid"})
    assert judge_reply(spec, 404, {}, "{}", patient=True).says == "retry"


def test_an_ambiguous_reply_keeps_the_delay_that_it_asks_for():
    assert judged(503, headers={"retry-after": "7"}).after_us == 7 * SECOND


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("0.5", 0.5),
        ("9999", 3_600),
        ("-1", None),
        ("inf", None),
        ("Thu, 01 Jan 1970 00:01:40 GMT", 90),
        ("Thu, 01 Jan 1970 00:00:01 GMT", 0),
    ],
)
def test_a_delay_is_kept_between_zero_and_an_hour(header, seconds):
    assert retry_after_us(header, now=10) == (seconds and seconds * SECOND)


@pytest.mark.parametrize("key", ["failed", "retry"])
def test_a_condition_decides_a_refusal_too(key):
    evidence = judged(429 if key == "failed" else 400, '{"code": 7}', **{key: "code == 7"})
    assert (evidence.says, evidence.reason) == (key, "http_error")
    assert f"`{key}` holds" in evidence.detail


@pytest.mark.parametrize(
    ("text", "keys", "reason", "receipt"),
    [
        (None, {}, "output_invalid", ""),
        ('{"id": "a", "deep": ' + "[" * 100 + "]" * 100 + "}", {}, "output_invalid", ""),
        ('{"id": true}', {}, "receipt_missing", ""),
        ('{"id": " "}', {}, "receipt_missing", ""),
        ('{"id": 7}', {"pending": "state == queued"}, "output_invalid", "7"),
        ('{"id": 7}', {"pending": "state == queued", "succeeded": "ok"}, "output_invalid", "7"),
        ('{"id": 7, "ok": false}', {"succeeded": "ok"}, "success_unconfirmed", "7"),
        ('{"id": 7}', {"succeeded": "ok", "failed": "gone"}, "output_invalid", "7"),
        ('{"id": 7, "ok": false}', {}, "reply_reports_error", "7"),
        ('{"id": 7, "gone": false}', {"retry": "busy", "failed": "gone"}, "output_invalid", "7"),
        ('{"id": 7, "n": 0}', {"failed": "gone", "pending": "n > 0"}, "output_invalid", "7"),
    ],
)
def test_a_2xx_that_does_not_show_success_is_ambiguous_and_says_why(text, keys, reason, receipt):
    evidence = judged(text=text, receipt="id", **keys)
    assert (evidence.says, evidence.reason, evidence.receipt_id) == ("unclear", reason, receipt)


def test_a_success_gets_no_receipt_id_unless_one_is_declared():
    assert judged(text='{"id": "a"}').receipt_id == ""


def test_only_the_field_named_status_reports_an_error_by_its_word():
    assert judged(text='{"level": "error"}').says == "happened"


def test_a_reply_that_is_too_large_to_read_does_not_show_that_a_field_is_absent():
    assert judged(400, None, retry="id not exists").says == "failed"


def test_a_reply_that_is_not_json_is_kept_as_text_and_a_blank_one_as_nothing():
    assert (judged(text="OK").output, judged(text=" ").output) == ("OK", None)
    assert "read as text" in judged(text="OK", receipt="id").detail
    assert "read as text" not in judged(receipt="id").detail
    assert judged(400, "").detail == "HTTP 400"


def test_a_condition_sees_the_status_beside_the_bodys_own_field_named_http():
    condition = "http.status == 200 and http.code == 7"
    assert judged(text='{"http": {"code": 7}}', failed=condition).says == "failed"
    assert judged(text='{"http": 1}', failed="http.status == 200").says == "failed"
    assert judged(text='{"http": 1}', failed="http == 1").says == "failed"
