"""What a reply proves, as a pure function of the capability's `http` section and the reply."""

import json
import re
from pathlib import Path

import pytest

from counterfoil.ledger import InputError
from counterfoil.ledger.config.capabilities import Http
from counterfoil.ledger.formats import strict_yaml
from counterfoil.ledger.formats.conditions import Condition
from counterfoil.workers.executors.http.replies import judge_reply

MANUAL = (Path(__file__).parents[2] / "docs/capabilities.md").read_text()


def judged(keys, status=200, body=None, headers=None, effect="once"):
    spec = Http.model_validate({"url": "https://receiver.invalid"} | keys)
    text = body if isinstance(body, str) else json.dumps(body)
    return judge_reply(spec, status, headers or {}, text, effect)


def from_the_manual(host):
    (block,) = [b for b in re.findall(r"```yaml\n(.*?)```", MANUAL, re.S) if host in b]
    return strict_yaml.parse(block)[0].value["capabilities"][0]["http"] | {"headers": {}}


@pytest.mark.parametrize(
    "body",
    [
        {"ok": False},
        {"ok": 0},
        {"Success": "False", "id": "r1"},
        {"error": "channel_not_found"},
        {"error": {"code": -32000}},
        {"data": None, "errors": [{"message": "no"}]},
        {"id": "re_1", "status": "failed"},
        {"status": "ERROR"},
        '{"ok": false, "fee": NaN}',
        '{"error": "two\nlines", "a": 1, "a": 2}',
    ],
    ids=str,
)
def test_a_2xx_that_reports_an_error_is_no_receipt(body):
    for keys in ({}, {"receipt": "id"}, {"pending": "status == pending"}):
        evidence = judged(keys, body=body)
        assert (evidence.says, evidence.reason) == ("unclear", "reply_reports_error")
        assert "`http.failed`" in evidence.detail


@pytest.mark.parametrize(
    "body",
    [
        {"ok": True, "error": None},
        {"error": False, "errors": []},
        {"error": "", "errors": 0, "success": None},
        {"status": "queued", "last": {"status": "failed"}},
        [{"error": "a record in a list"}],
        "ok",
        "",
    ],
    ids=str,
)
def test_a_2xx_with_no_sign_of_an_error_is_a_receipt(body):
    assert judged({}, body=body).says == "happened"


def test_a_read_and_a_capability_that_says_what_success_is_may_return_an_error_field():
    body = {"status": "failed", "id": "job_1"}
    assert judged({}, body=body, effect="none").output == body
    assert judged({"succeeded": "id exists"}, body=body).says == "happened"
    assert judged({"failed": "id not exists"}, body=body).says == "happened"


@pytest.mark.parametrize(
    ("status", "body", "says"),
    [
        (200, {"id": "re_1", "status": "succeeded"}, "happened"),
        (200, {"id": "re_1", "status": "pending"}, "accepted"),
        (200, {"id": "re_1", "status": "requires_action"}, "accepted"),
        (200, {"id": "re_1", "status": "failed"}, "failed"),
        (200, {"id": "re_1", "status": "canceled"}, "failed"),
        (200, {"id": "re_1", "status": "a_new_status"}, "unclear"),
        (200, {"id": "re_1", "status": None}, "unclear"),
        (200, {"id": "re_1"}, "unclear"),
        (200, {"status": "succeeded"}, "unclear"),
        (200, "<html>", "unclear"),
        (400, {"error": {"code": "charge_already_refunded"}}, "failed"),
        (409, {"error": {"code": "idempotency_key_in_use"}}, "unclear"),
        (429, {"error": {"code": "rate_limit"}}, "retry"),
        (500, {"error": {"type": "api_error"}}, "unclear"),
        (504, {"status": "failed"}, "unclear"),
    ],
    ids=str,
)
def test_the_manuals_refund_reads_each_of_stripes_replies(status, body, says):
    assert judged(from_the_manual("api.stripe.com"), status, body).says == says


@pytest.mark.parametrize(
    ("status", "body", "says"),
    [
        (200, {"ok": True, "ts": "1.2", "warning": "missing_charset"}, "happened"),
        (200, {"ok": False, "error": "channel_not_found"}, "failed"),
        (200, {"ok": False, "error": "rate_limited"}, "retry"),
        (429, {"ok": False, "error": "ratelimited"}, "retry"),
        (200, {"ok": False, "error": "fatal_error"}, "unclear"),
        (200, {"ok": False, "error": "internal_error", "ts": "1.2"}, "unclear"),
        (200, {"ok": False}, "unclear"),
        (503, {"ok": False, "error": "invalid_auth"}, "unclear"),
    ],
    ids=str,
)
def test_the_manuals_message_reads_each_of_slacks_replies(status, body, says):
    assert judged(from_the_manual("slack.com"), status, body).says == says


@pytest.mark.parametrize("status", [302, 409, 500, 504])
@pytest.mark.parametrize("key", ["failed", "retry"])
def test_a_gateways_page_is_a_certain_failure_only_if_the_condition_names_the_status(key, status):
    body = {"error": "upstream timed out"}
    assert judged({key: "error exists"}, status, body).says == "unclear"
    assert judged({key: f"http.status == {status} and error exists"}, status, body).says == key
    assert judged({key: "http.status == 599"}, status, body).says == "unclear"


def test_retry_wins_over_failed_and_either_wins_over_one_that_cannot_be_decided():
    assert judged({"failed": "ok == false", "retry": "busy"}, body={"ok": False}).says == "failed"
    assert judged({"failed": "gone", "retry": "busy"}, body={"busy": True}).says == "retry"
    both = {"failed": "ok == false", "retry": "busy", "succeeded": "true"}
    evidence = judged(both, body={"ok": False, "busy": True}, headers={"retry-after": "2"})
    assert (evidence.says, evidence.after_us) == ("retry", 2_000_000)


@pytest.mark.parametrize("key", ["failed", "retry"])
def test_a_condition_that_cannot_be_decided_leaves_a_2xx_ambiguous_and_others_as_they_were(key):
    keys = {key: "code == 7", "succeeded": "ok == true"}
    says = [judged(keys, status, {"ok": True}).says for status in (200, 400, 429, 500)]
    assert says == ["unclear", "failed", "retry", "unclear"]


def test_a_reply_that_is_not_json_does_not_show_that_an_error_is_absent():
    keys = {"failed": "error exists"}
    assert judged(keys, body='{"error": "a", "error": "b"}').says == "unclear"
    assert judged(keys, 204, "").says == "happened"
    assert judged({"failed": "http.headers.x-error exists"}, body="OK").says == "happened"


def test_pending_is_asked_before_succeeded():
    keys = {"pending": "http.status == 202", "succeeded": "http.status < 300"}
    assert [judged(keys, status, {}).says for status in (202, 201)] == ["accepted", "happened"]


def test_a_4xx_that_says_when_to_come_back_is_retried_then_and_a_plain_one_is_final():
    evidence = judged({}, 403, {}, {"retry-after": "1"})
    assert (evidence.says, evidence.after_us) == ("retry", 1_000_000)
    assert judged({}, 403, {}, {"retry-after": "0"}).says == "retry"
    assert judged({}, 403, {}).says == "failed"
    assert judged({}, 403, {}, {"retry-after": "soon"}).says == "failed"
    assert (
        judged({}, 403, {}, {"retry-after": "1", "stripe-should-retry": "false"}).says == "failed"
    )
    assert judged({}, 409, {}, {"retry-after": "1"}).says == "unclear"


def test_conditions_and_the_receipt_read_headers_in_any_letter_case():
    keys = {
        "receipt": "http.headers.X-Message-Id",
        "retry": 'http.status == 403 and http.headers.x-ratelimit-remaining == "0"',
    }
    sent = judged(keys, 202, "", {"x-message-id": "m1"})
    assert (sent.says, sent.receipt_id, sent.output) == ("happened", "m1", None)
    assert judged(keys, 202, "").reason == "receipt_missing"
    assert judged(keys, 403, "", {"x-ratelimit-remaining": "0"}).says == "retry"
    assert judged(keys, 403, "", {"x-ratelimit-remaining": "9"}).says == "failed"


def test_receipt_and_pending_still_read_a_field_of_the_body_that_is_named_http():
    body = {"http": {"id": "h1", "status": "queued"}, "scheme": "http"}
    evidence = judged({"receipt": "http.id", "pending": "http.status == queued"}, body=body)
    assert (evidence.says, evidence.receipt_id, evidence.output) == ("accepted", "h1", body)
    assert judged({"pending": "scheme == http"}, body={"scheme": "http"}).says == "accepted"


def test_a_body_cannot_stand_in_for_the_status_in_a_condition_that_decides_a_failure():
    keys = {"failed": "http.status == 400"}
    assert judged(keys, 502, {"http": {"status": 400}}).says == "unclear"


@pytest.mark.parametrize(
    ("source", "truth"),
    [
        ("a.b exists", True),
        ("zero EXISTS and empty exists and off exists", True),
        ("a.c exists", False),
        ("nothing exists", False),
        ("a.c not exists and nothing not exists", True),
        ("a.b not exists", False),
        ("a.c exists and a.c > 1", False),
        ("exists == 1 and exists exists", True),
    ],
)
def test_exists_is_decided_where_a_value_is_missing_and_a_null_is_no_value(source, truth):
    context = {"a": {"b": 1}, "zero": 0, "empty": "", "off": False, "nothing": None, "exists": 1}
    assert Condition(source).test(context) is truth


def test_a_path_that_exists_looked_for_is_not_blamed_as_missing():
    assert Condition("a exists or b > 1").missing({}) == ["b"]


@pytest.mark.parametrize("source", ["7 exists", "'a' exists", "[a] exists", "null not exists"])
def test_exists_needs_a_path(source):
    with pytest.raises(InputError, match="must follow a path"):
        Condition(source)
