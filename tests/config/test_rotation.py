"""Changes to `.env` and to the tenants file, while a process runs."""

import json
import os
import time
from types import SimpleNamespace

import pytest

from counterfoil.ledger.config.file import load_config
from counterfoil.ledger.runtime import watched_file
from counterfoil.producers.webhooks import BadSignature
from support.project import reaches
from support.receiver import Reply
from support.signing import URL, signed

OWN = {"id": "own", "provider": "github", "secrets": ["${OLD}", "${OTHER}"]}
SHARED = {"id": "shared", "provider": "github", "tenant": "*", "secrets": ["for everyone"]}
GENERAL = {"id": "daily", "limits": {"actions": 100}}
ACME = {
    "sources": {"shared": {"secrets": "${OLD}"}},
    "budgets": [{"id": "daily", "limits": {"actions": 1}}],
}


@pytest.fixture
def clock(monkeypatch):
    """The time as the file watcher sees it. It stands still between calls of `passes`."""
    clock = SimpleNamespace(now=time.time())
    clock.time = clock.monotonic = lambda: clock.now
    monkeypatch.setattr(watched_file, "time", clock)

    def saves(path, text, then=1.0):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        os.utime(path, (clock.now, clock.now))
        clock.now += then

    clock.saves = saves
    return clock


@pytest.fixture
def load(bare, clock):
    def loaded(*capabilities, env="OLD=old\nOTHER=other\n", **sections):
        bare.write(".env", env)
        bare.write("tenants.yaml", json.dumps({"tenants": {"acme": ACME}}))
        defaults = {"sources": [OWN, SHARED], "budgets": [GENERAL], "tenants": "tenants.yaml"}
        bare.configure(*capabilities, **defaults | sections)
        return load_config(bare.config)

    return loaded


def secrets(config):
    """Those of the source in the config, and those of the tenant."""
    own = config.settings_of("acme").sources["shared"].secrets
    return config.sources[0].secrets, own


def limit(config):
    return config.budgets_of("acme")[0].limits["actions"] // 10**6


def test_a_rotated_secret_is_accepted_and_the_old_one_refused(project, clock):
    env = project.write(".env", "OLD=old\nOTHER=other\n")
    project.write("tenants.yaml", json.dumps({"tenants": {"default": ACME}}))
    project.configure(sources=[OWN, SHARED], tenants="tenants.yaml")
    client = project.client()

    def accepted(source, secret):
        try:
            client.receive(source, url=URL, headers=signed("github", secret, b"{}"), body=b"{}")
        except BadSignature:
            return False
        return True

    assert accepted("own", "old") and accepted("shared", "old")
    clock.saves(env, "OLD=new\nOTHER=other\n")
    for source in ("own", "shared"):
        assert not accepted(source, "old") and accepted(source, "new")

    clock.saves(env, "OTHER=other\n")
    assert not accepted("own", "new") and accepted("own", "other")
    assert not any(accepted("shared", secret) for secret in ("new", "", "for everyone"))


def test_a_running_worker_sends_the_rotated_key_and_hides_both(project, clock, receiver):
    env = project.write(".env", "PAY_KEY=first-key-1\n")
    http = {"url": f"{receiver.url}/pay", "headers": {"Authorization": "Bearer ${PAY_KEY}"}}
    project.configure({"id": "pay", "http": http})
    client = project.client()
    project.worker()
    client.submit("pay", action_id="a")
    reaches(client, "a", "succeeded")
    clock.saves(env, "PAY_KEY=second-key-2\n")
    receiver.default = Reply(400, b"not first-key-1 or second-key-2")
    client.submit("pay", action_id="b")
    assert reaches(client, "b", "failed").detail == "HTTP 400: not ${PAY_KEY} or ${PAY_KEY}"
    sent = [request.headers["authorization"] for request in receiver.seen]
    assert sent == ["Bearer first-key-1", "Bearer second-key-2"]


def test_model_keys_urls_and_bodies_are_renewed_and_nothing_else_is(load, bare, clock):
    http = {"url": "${HOOK}", "body": {"token": "${KEY}"}}
    model = {"id": "m", "model_tag": "m", "api_key": "${KEY}"}
    env = "OLD=o\nOTHER=o\nHOOK=https://chat.example/{0}\nKEY=key{0}\nWAIT={0}s\n"
    config = load(
        {"id": "tell", "http": http, "timeout": "${WAIT}"},
        env=env.format(1),
        models=[model],
        routing={"api_key": "${KEY}"},
    )
    clock.saves(bare.folder / ".env", env.format(2))
    config.settings_of("default")
    (tell,) = config.capabilities
    assert (tell.http.url, tell.http.body) == ("https://chat.example/2", {"token": "key2"})
    assert config.models[0].api_key == config.routing.api_key == "key2"
    assert tell.timeout_us == 1_000_000


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("HOST=live.example\nKEY=the-live-key", "another host"),
        ("HOST=test.example\nKEY=", "${KEY} is empty"),
        ("HOST=test.example", "${KEY} is not set"),
        ("HOST=test.example\nKEY=the-live-kéy", "ASCII"),
    ],
)
def test_an_outbound_key_that_cannot_be_renewed_holds_and_blocks_no_other(
    load, bare, clock, caplog, change, cause
):
    http = {"url": "https://${HOST}/pay", "headers": {"X-Key": "${KEY}"}}
    config = load({"id": "pay", "http": http}, env="OLD=o\nOTHER=o\nHOST=test.example\nKEY=k")
    clock.saves(bare.folder / ".env", f"OLD=new\nOTHER=o\n{change}")
    assert secrets(config) == (("new", "o"), ("new",))
    pay = config.capabilities[0].http
    assert (pay.url, pay.headers) == ("https://test.example/pay", {"X-Key": "k"})
    assert cause in caplog.text and "the-live" not in caplog.text


def test_a_file_that_is_being_written_changes_nothing_yet(load, bare, clock):
    config, env = load(), bare.folder / ".env"
    before = secrets(config)
    clock.now += 1
    clock.saves(env, "", then=3)
    assert secrets(config) == before
    clock.now += 1
    clock.saves(env, "OLD=n", then=0.1)
    clock.saves(bare.folder / "tenants.yaml", "tenants:\n  zeta: {}", then=0.1)
    assert secrets(config) == before and limit(config) == 1


@pytest.mark.parametrize("deleted", [False, True])
def test_a_file_that_stays_empty_or_gone_revokes_its_secrets(load, bare, clock, deleted):
    config, env = load(), bare.folder / ".env"
    clock.saves(env, "", then=0)
    if deleted:
        env.unlink()
    clock.now += 3_600
    assert secrets(config) == (("", ""), ("",))


def test_a_broken_line_keeps_its_own_variable_and_no_other(load, bare, clock, caplog):
    config = load()
    clock.saves(bare.folder / ".env", '\nOTHER="never closed\n')
    assert secrets(config) == (("", "other"), ("",))
    assert ".env, line 2 is not NAME=value" in caplog.text and "never closed" not in caplog.text


def test_a_file_that_cannot_be_decoded_is_reported_and_changes_nothing(load, bare, clock, caplog):
    config = load()
    clock.saves(bare.folder / ".env", b"OLD=\xff")
    assert secrets(config) == (("old", "other"), ("old",)) and "still hold" in caplog.text


def test_a_tenants_secret_is_rotated_while_the_tenants_file_is_broken(load, bare, clock):
    config = load()
    clock.saves(bare.folder / "tenants.yaml", "tenants: [")
    clock.saves(bare.folder / ".env", "OLD=new\nOTHER=other")
    assert secrets(config)[1] == ("new",) and limit(config) == 1


def test_a_change_that_the_environment_overrides_is_reported(
    load, bare, clock, caplog, monkeypatch
):
    monkeypatch.setenv("OLD", "old")
    config = load()
    clock.saves(bare.folder / ".env", "OLD=new\nOTHER=other")
    assert secrets(config)[1] == ("old",) and "OLD has changed in" in caplog.text


@pytest.mark.parametrize(
    ("tenants", "warning"),
    [
        ({}, "Tenant acme was removed from tenants.yaml, so its own settings for budget daily, s"),
        ({"acme": {}}, "Tenant acme no longer has its own budget daily"),
    ],
)
def test_a_limit_that_falls_back_to_the_general_one_is_announced_once(
    load, bare, clock, caplog, tenants, warning
):
    config = load()
    clock.saves(bare.folder / "tenants.yaml", json.dumps({"tenants": tenants}))
    assert limit(config) == 100
    clock.now += 1
    assert limit(config) == 100 and caplog.text.count(warning) == 1
