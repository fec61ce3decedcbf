import itertools

import pytest

from counterfoil.ledger.config.models import PRIVACY_CLASSES, Model, Pool
from counterfoil.producers.models.privacy import Work, privacy_refusal
from support.model_server import ollama, openai
from support.project import reaches

FORWARDED = [{"name": "small:1b", "remote_host": "https://ollama.com:443"}]


def allowed(privacy, cloud_calls=True, local_hosts=(), **keys):
    model = {"id": "m", "model_tag": "m", "privacy_classes": PRIVACY_CLASSES} | keys
    pool = Pool(cloud_calls=cloud_calls, local_hosts=local_hosts)
    return privacy_refusal(Model.model_validate(model), Work(privacy), pool) is None


def test_a_model_gets_only_the_classes_that_it_lists():
    for listed, asked in itertools.product(PRIVACY_CLASSES, repeat=2):
        assert allowed(asked, privacy_classes=[listed]) == (listed == asked)


@pytest.mark.parametrize(
    "keys",
    [
        {"execution": "cloud"},
        {"model_tag": "glm:cloud"},
        {"model_tag": "gpt-oss:120B-Cloud"},
        {"base_url": "https://ollama.com"},
        {"base_url": "http://192.168.1.9:11434"},
        {"base_url": "http://localhost.example.com"},
        {"base_url": "http://127.0.0.1.example.com"},
    ],
)
def test_the_cloud_is_off_until_switched_on_and_never_for_confidential_work(keys):
    assert [allowed(privacy, **keys) for privacy in PRIVACY_CLASSES] == [True, True, False, False]
    assert not allowed("public", cloud_calls=False, **keys)


def test_loopback_and_listed_hosts_are_local():
    for url in ("http://localhost:1", "http://[::1]:1", "http://127.0.0.2:1", "http://GPU.lan:1"):
        assert allowed("restricted", False, ["gpu.lan"], base_url=url, model_tag="cloud-notes:7b")


def test_a_caller_may_raise_the_class_and_never_lower_it(asking, small, large, hosted):
    ask = asking(large | {"privacy_classes": ["public"]}, large | {"id": "wide"}, small)
    assert ask(privacy="public").receipt.output["model"] == "wide"
    assert ask(privacy="restricted").receipt.output["model"] == "small"
    assert ask(local_only=True).receipt.output["model"] == "small"
    refused = ask(privacy="confidential", model="wide")
    assert (refused.status, refused.reason, len(hosted.seen)) == ("refused", "privacy_blocked", 1)


def test_confidential_work_fails_rather_than_pass_to_the_cloud(
    asking, small, large, hosted, nowhere
):
    ask = asking(small | {"base_url": nowhere}, large, capability={"privacy": "confidential"})
    assert (ask().reason, hosted.seen) == ("connection_failure", [])


@pytest.mark.parametrize("provider", ["ollama", "openai"])
def test_a_loopback_ollama_that_forwards_counts_as_cloud(asking, small, local, provider):
    local.lists["/api/tags"] = FORWARDED
    local.default = ollama() if provider == "ollama" else openai()
    ask = asking(small | {"provider": provider, "base_url": f"{local.url}/v1"})
    blocked = ask(privacy="confidential")
    assert (blocked.status, blocked.reason, local.seen) == ("failed", "privacy_blocked", [])
    assert "ollama.com" in blocked.detail
    assert ask().status == "succeeded"


def test_forwarding_is_found_under_a_models_short_name(asking, small, local):
    local.lists["/api/tags"] = [FORWARDED[0] | {"name": "Small:latest"}]
    action = asking(small | {"model_tag": "small"}, pool={})()
    assert (action.reason, local.seen) == ("cloud_disabled", [])


def test_a_model_that_cannot_be_shown_to_be_local_gets_no_confidential_work(asking, small, local):
    ask = asking(small)
    local.lists["/api/tags"] = []
    assert ask(privacy="confidential").reason == "model_not_found"
    local.lists.clear()
    for local.unlisted_status in (404, 500, 200):
        assert ask(privacy="confidential").reason == "locality_unverified"
    assert local.seen == []
    assert ask().status == "succeeded"
    assert local.seen[0].json["model"] == "small:1b:local"


def test_another_local_server_is_not_taken_for_an_ollama(asking, small, local):
    local.default, local.beside_lists = openai(), {"object": "list", "data": []}
    ask = asking(small | {"provider": "openai", "base_url": f"{local.url}/v1", "model_tag": "any"})
    assert ask(privacy="restricted").status == "succeeded"
    local.lists.clear()
    assert ask(privacy="restricted").status == "succeeded"
    assert [seen.json["model"] for seen in local.seen] == ["any", "any"]


def test_a_reply_that_admits_to_forwarding_is_reported_and_not_used(asking, small, local):
    local.default = ollama(remote_host="https://ollama.com:443")
    action = asking(small)(privacy="restricted")
    assert (action.status, action.reason) == ("failed", "privacy_breached")


def test_a_local_call_ignores_the_environments_proxy(asking, small, receiver, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", receiver.url)
    assert (asking(small)(privacy="restricted").status, receiver.seen) == ("succeeded", [])


def test_a_worker_applies_its_own_stricter_config_to_work_already_admitted(project, large, hosted):
    ask = {"id": "ask", "models": ["large"]}
    project.configure(ask, models=[large], pool={"cloud_calls": True})
    client = project.client()
    action = client.submit("ask", {"prompt": "x"})
    project.configure(ask, models=[large])
    project.worker()
    assert (reaches(client, action.action_id, "failed").reason, hosted.seen) == (
        "cloud_disabled",
        [],
    )
