"""No secret in the logged config, in error text or in an output, however it was written."""

import json
from base64 import b64encode

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from counterfoil.ledger.config.environment import Environment
from counterfoil.ledger.config.file import config_from, load_config
from counterfoil.ledger.config.handlers import Builds
from counterfoil.ledger.errors import ConfigError
from counterfoil.ledger.formats.redaction import without_secrets
from counterfoil.producers.webhooks.deliveries import Delivery
from counterfoil.producers.webhooks.providers import PROVIDERS

TOKEN = "q7Zk2LwX9vRt4NbY8mCd3FhJ"
SLACK = f"https://hooks.slack.com/services/T0AB12CD3/B0EF45GH6/{TOKEN}"


def logged(**http):
    return without_secrets({"capabilities": [{"http": http}]})["capabilities"][0]["http"]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (SLACK, "https://hooks.slack.com/services/[hidden]/[hidden]/[hidden]"),
        ("https://x.example/hooks/catch/12/abcde/", "https://x.example/hooks/#/#/#/"),
        ("https://ntfy.sh/mytopic", "https://ntfy.sh/#"),
        (f"https://x.example/bot123:{TOKEN}/sendMessage", "https://x.example/#/sendMessage"),
        ("https://x.example/1c0e5a7b-90aa-4b1e-8c55-0d3f7a9e21bc", "https://x.example/#"),
        (f"https://x.example/v1/{TOKEN}/{{args.id}}", "https://x.example/v1/#/{args.id}"),
        (f"https://x.example/run?code={TOKEN}==&n=1", "https://x.example/run?code=#&n=1"),
        (f"https://x.example/run?{TOKEN}", "https://x.example/run?#"),
        ("https://x.example/run?api_key=word", "https://x.example/run?api_key=#"),
        ("https://me:p@ss@x.example/a", "https://hidden@x.example/a"),
        ("https://me:p/ss@x.example/a", "https://hidden@x.example/a"),
        ("https://${ME}:${WORD:-pw}@x.example", "https://${ME}:${WORD:-hidden}@x.example"),
        (f"${{BASE}}/hooks/{TOKEN}", "${BASE}/hooks/#"),
        (f"${{URL:-https://x.example/{TOKEN}}}", "${URL:-https://x.example/#}"),
        ("https://x.example/${PATH_TOKEN:-word}", "https://x.example/${PATH_TOKEN:-hidden}"),
    ],
)
def test_a_secret_in_any_part_of_a_url_is_hidden(written, shown):
    assert logged(url=written)["url"] == shown.replace("#", "[hidden]")


@pytest.mark.parametrize(
    "url",
    [
        "https://api.stripe.com/v1/payment_intents/{args.id}/capture",
        "https://slack.com/api/chat.postMessage?pretty=1&channel={args.channel}",
        "https://api.twilio.com/2010-04-01/Accounts/${ACCOUNT}/Messages.json",
        "https://hooks.slack.com/services/${SLACK_PATH}",
        "http://${HOST:-127.0.0.1}:${PORT:-54321}/oauth2/token?api-version=2024-10-21",
        "http://[::1]:8080/refunds?by=${A}@${B}&key=${PAY_KEY}",
    ],
)
def test_an_ordinary_url_is_logged_as_it_was_written(url):
    assert logged(url=url)["url"] == url


def test_no_section_keeps_a_secret_and_the_logged_config_still_loads(tmp_path):
    http = {
        "url": SLACK,
        "headers": {"X-Odd": TOKEN, "X-Other": "Bearer SECRET", "Accept": "application/json"},
        "body": {
            "routing_key": "SECRET",
            "auth": {"user": "SECRET", "pin": 471147},
            "rules": {"password": "SECRET"},
            "callback": f"see {SLACK}.",
            "token": "{args.token}",
            "amount": 20,
        },
    }
    trigger = {"event": "*", "capability": "tell", "args": {"api_key": "SECRET"}}
    options = {"max_tokens": 5, "extra": {"x_token": "SECRET"}}
    model = {"base_url": f"https://gateway.example/v1/{TOKEN}", "api_key": "${NO:-SECRET}"}
    document = {
        "capabilities": [{"id": "tell", "http": http, "approval": 'args.key == "AB12-cd34"'}],
        "sources": [{"id": "s", "provider": "vapi", "secrets": 471147, "triggers": [trigger]}],
        "notify": [{"capability": "tell", "args": {"url": SLACK}}],
        "models": [{"id": "m", "model_tag": "m", "options": options, **model}],
        "routing": {"endpoint": f"https://gateway.example/{TOKEN}", "api_key": "SECRET"},
        "store": {"queue_url": "redis+sentinel://:SECRET@a,b/main?sentinel_password=SECRET"},
        "console_url": "https://me:SECRET@console.example",
    }
    hidden = without_secrets(document)
    assert not any(secret in json.dumps(hidden) for secret in (TOKEN, "SECRET", "471147"))
    assert without_secrets(hidden) == hidden
    config = config_from(hidden, tmp_path)
    (tell,) = config.capabilities
    assert tell.approval.source == 'args.key == "AB12-cd34"'
    assert (tell.http.body["token"], tell.http.body["amount"]) == ("{args.token}", 20)
    assert tell.http.headers["Accept"] == "application/json"
    assert config.models[0].options["max_tokens"] == 5


PIECES = ["https://", "${A}", "${B:-", "${KEY:-", "}", "{a.b}", "hooks", TOKEN, *"/?&=@:#%\0 "]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
@example("${B:-\0}")
def test_any_text_can_be_examined_and_keeps_its_variables(text):
    for shown in logged(url=text, body=text, receipt=text).values():
        assert shown.count("${A}") == text.count("${A}") or ":-" in text


@pytest.mark.parametrize("from_variables", [False, True])
def test_a_receivers_echo_of_any_credential_is_hidden(monkeypatch, from_variables):
    url, header = SLACK.replace("://", "://me:pass%2Fword@") + "?sig=signed-123", "Bearer tok-45678"
    if from_variables:  # Their names give no hint.
        monkeypatch.setenv("CHAT", url)
        monkeypatch.setenv("PAY", header.split()[1])
        url, header = "${CHAT}", "Bearer ${PAY}"
    environment = Environment()
    environment.expand({"http": {"url": url, "headers": {"Authorization": header}}})
    secrets = [TOKEN, "pass/word", b64encode(b"me:pass/word").decode(), "signed-123", "tok-45678"]
    for redact in (environment.redact, environment.redact_secrets):
        assert not any(secret in redact(" ".join(secrets)) for secret in secrets)


def test_a_guess_is_hidden_in_error_text_and_never_changes_an_output():
    environment = Environment()
    environment.expand({"http": {"url": f"https://sheets.example/v4/{TOKEN}/values"}})
    assert environment.redact(f"No sheet {TOKEN}.") == "No sheet [hidden]."
    assert environment.redact_secrets(TOKEN) == TOKEN


def test_plain_words_under_a_name_like_key_stay_in_an_output():
    environment = Environment()
    headers = {"Idempotency-Key": "purchase-{args.id}", "X-Partition-Key": "customers"}
    environment.expand({"url": "https://x.example/?sort_key=created_at", "headers": headers})
    reply = '{"id": "purchase-7", "customers": [], "created_at": 1}'
    assert environment.redact_secrets(reply) == reply


def test_error_text_loses_secrets_that_the_config_never_named(monkeypatch):
    monkeypatch.setenv("CRM_API_KEY", "crm-0123456789")
    help_page = "https://docs.example/errors/E1042x?request=req_8fK2"
    said = f"crm-0123456789 at '{SLACK}', postgres://me:pw@db/x?sslmode=on&password=pw: {help_page}"
    assert Environment().redact(said) == (
        f"${{CRM_API_KEY}} at '{SLACK.replace(TOKEN, '[hidden]')}', "
        f"postgres://hidden@db/x?sslmode=on&password=[hidden]: {help_page}"
    )


def test_printing_a_config_shows_no_webhook_secret(tmp_path):
    config = config_from({"sources": [{"id": "s", "provider": "vapi", "secrets": TOKEN}]}, tmp_path)
    assert config.sources[0].secrets == (TOKEN,) and TOKEN not in repr(config)


@pytest.mark.parametrize("slip", [f"secrets: old, {TOKEN}", f"secrets:{TOKEN}"])
def test_an_error_in_the_config_does_not_quote_a_misplaced_secret(bare, slip):
    bare.write("counterfoil.yaml", f"sources: [{{id: s, provider: vapi, {slip}}}]")
    with pytest.raises(ConfigError, match=r"line 1: .*\[hidden\]") as raised:
        load_config(bare.config)
    assert TOKEN not in str(raised.value)


def test_a_handler_that_fails_to_import_does_not_put_a_password_in_the_refusal(bare):
    bare.write("connects.py", "raise OSError('cannot reach postgres://me:hunter2@db/shop')")
    bare.configure({"id": "pay", "handler": "connects:pay"})
    build = Builds(bare.folder).of(load_config(bare.config).by_id["pay"])
    assert build.detail.endswith("cannot reach postgres://hidden@db/shop")


def test_the_token_that_a_vapi_message_repeats_is_not_stored():
    headers = {"Authorization": f"Bearer {TOKEN}", "X-Vapi-Secret": TOKEN}
    message = {"type": "hang", "assistant": {"server": {"headers": headers}}}
    body, vapi = json.dumps({"message": message}).encode(), PROVIDERS["vapi"]
    live = vapi.read(Delivery.of("", {"X-Vapi-Secret": TOKEN}, body))
    assert json.dumps(live.payload) == body.decode().replace(TOKEN, "[hidden]")
    assert live.identity == vapi.read(vapi.backfill({"message": message})).identity


@pytest.mark.parametrize(
    ("key", "written", "echoed"),
    [
        ("url", "https://api.invalid/v1/services/123456789012/bookings", "123456789012"),
        ("url", "https://api.invalid/webhooks/3f2b8c1e-9d4a-4b7e-8a21-5c6d7e8f9a0b", None),
        (
            "url",
            "https://api.invalid/services/srv-cq1a2b3c4d5e6f7g8h9i",
            "srv-cq1a2b3c4d5e6f7g8h9i",
        ),
        ("url", "https://api.invalid/services/data/Support_Ticket__c", "Support_Ticket__c"),
        ("body", {"token": "ethereum"}, "ethereum"),
        ("body", {"project": "${A_PROJECT_KEY:-PLATFORM}"}, "PLATFORM-123"),
    ],
)
def test_an_id_or_a_word_that_stands_where_a_secret_might_changes_no_output(key, written, echoed):
    environment = Environment()
    environment.expand(written, ("capabilities", 0, "http", key))
    reply = json.dumps({"id": echoed or written})
    assert environment.redact_secrets(reply) == reply
