import socket
from contextlib import closing

import pytest

from support.model_server import ModelServer, choice, decision, ollama, openai

EVERY_CLASS = ["public", "internal", "confidential", "restricted"]


@pytest.fixture
def local():
    with closing(ModelServer(ollama(), "small:1b")) as running:
        yield running


@pytest.fixture
def hosted():
    with closing(ModelServer(openai())) as running:
        yield running


@pytest.fixture
def decider():
    with closing(ModelServer(decision(route=choice("m2"), effort=choice("high")))) as running:
        yield running


@pytest.fixture
def nowhere():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def small(local):
    return {
        "id": "small",
        "base_url": local.url,
        "model_tag": "small:1b",
        "roles": ["critic", "shadow-reviewer"],
        "privacy_classes": EVERY_CLASS,
    }


@pytest.fixture
def large(hosted):
    return {
        "id": "large",
        "provider": "openai",
        "base_url": f"{hosted.url}/v1",
        "model_tag": "maker/large",
        "api_key": "sk-large/0123456789",
        "execution": "cloud",
        "roles": ["critic"],
        "privacy_classes": EVERY_CLASS,
        "price": {"input": 1000, "output": 2000},
        "max_output_tokens": 100,
    }


class Asking:
    """A project with one capability, `ask`, and a worker."""

    def __init__(self, project, models, capability=None, **sections):
        ask = {"id": "ask", "models": [model["id"] for model in models], "retry": {"attempts": 1}}
        sections.setdefault("pool", {"cloud_calls": True})
        project.configure(ask | (capability or {}), models=models, **sections)
        self.client = project.client()
        project.worker()

    def __call__(self, run=None, **args):
        args = args if "messages" in args else {"prompt": "Capital of France?"} | args
        return self.client.wait(self.client.submit("ask", args, run=run).action_id)


@pytest.fixture
def asking(project):
    return lambda *models, **more: Asking(project, models, **more)
