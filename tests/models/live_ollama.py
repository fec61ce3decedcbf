"""Round trips on a real Ollama. `make test-live` starts one and runs this file."""

import json
import os

import pytest

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.fixture(params=["ollama", "openai"])
def smol(request):
    path = "/v1" if request.param == "openai" else ""
    return {
        "id": "smol",
        "provider": request.param,
        "base_url": os.environ["LIVE_OLLAMA_URL"] + path,
        "model_tag": "smol",
        "roles": ["critic"],
        "privacy_classes": ["confidential"],
        "max_output_tokens": 32,
    }


@pytest.fixture
def ask(asking, smol):
    capability = {"privacy": "confidential", "timeout": "2m"}
    budgets = [{"id": "all", "limits": {"tokens": 100_000}}]
    return asking(smol, capability=capability, pool={}, budgets=budgets)


def test_a_real_model_answers_and_its_counts_settle_the_budget(ask):
    plain = ask(prompt="What is the capital of France?").receipt.output
    turns = [{"role": "user", "content": "What is the capital of France? Answer in JSON."}]
    shaped = ask(messages=turns, schema=CITY, temperature=0).receipt.output
    assert "Paris" in plain["text"] and shaped["json"] == {"city": "Paris"}
    used = sum(output["input_tokens"] + output["output_tokens"] for output in (plain, shaped))
    assert ask.client.budget("all").spent == {"tokens": used} and used > 40


def test_neither_a_long_prompt_nor_an_old_turn_is_cut_in_silence(ask):
    long = " ".join(map(str, range(400)))  # About 1,500 tokens; the server's window is 512.
    turns = [
        {"role": role, "content": content}
        for role, content in [("user", long), ("assistant", "Noted."), ("user", "Hello.")]
    ]
    assert [ask(prompt=long).reason, ask(messages=turns).reason] == ["context_overflow"] * 2


def test_a_model_that_is_not_there_is_named(asking, smol):
    ask = asking(smol | {"model_tag": "absent", "privacy_classes": ["internal"]}, pool={})
    assert ask().reason == "model_not_found"


def test_advice_from_a_real_model_is_a_valid_envelope(project, smol):
    project.configure(models=[smol])
    task = {
        "task_id": "live-1",
        "orchestrator": "other",
        "mode": "manual",
        "agent_role": "critic",
        "objective": "Name one risk of deploying on a Friday.",
        "privacy_classification": "confidential",
    }
    result = project.cli("advise", "-", "--json", stdin=json.dumps(task).encode())
    (envelope,) = result.records
    assert (result.code, envelope["task_id"], envelope["requires_review"]) == (0, "live-1", True)
    assert envelope["receipt"] and envelope["metrics"]["prompt_tokens"] > 100
