import json

import pytest
from openrouter import components

from counterfoil.ledger.config.file import load_config
from counterfoil.ledger.errors import ConfigError
from support.model_server import ollama, openai
from support.project import reaches, story
from support.receiver import Reply

BUDGET = [{"id": "all", "limits": {"usd": 10, "tokens": 100_000}}]
CITY = {"type": "object", "required": ["city"]}


def test_a_model_call_is_an_ordinary_action_with_a_receipt(asking, small, local):
    ask = asking(small | {"context_window": 4096})
    action = ask(system="Be brief.", max_output_tokens=50)
    output = action.receipt.output
    assert (output["text"], output["model"], output["input_tokens"]) == ("Paris", "small", 20)
    assert story(ask.client, action.action_id) == ["admitted", "dispatched", "succeeded"]
    (seen,) = local.seen
    assert seen.path == "/api/generate"
    assert seen.json == {
        "model": "small:1b",
        "prompt": "Capital of France?",
        "system": "Be brief.",
        "options": {"num_predict": 50, "num_ctx": 4096},
        "stream": False,
        "truncate": False,
        "shift": False,
    }


def test_a_chat_request_has_the_official_shape(asking, large, hosted):
    hosted.default = openai('{"city": "Paris"}')
    turns = [{"role": "user", "content": "Capital?"}]
    action = asking(large | {"effort": "low"})(messages=turns, schema=CITY, temperature=0)
    assert (action.receipt.id, action.receipt.output["json"]) == ("gen-1", {"city": "Paris"})
    (seen,) = hosted.seen
    assert seen.path == "/v1/chat/completions"
    assert seen.headers["authorization"] == "Bearer sk-large/0123456789"
    read = components.ChatRequest.model_validate(seen.json)
    assert set(seen.json) <= read.model_fields_set
    assert (read.max_tokens, read.response_format.json_schema.schema_) == (100, CITY)


def test_the_most_it_could_cost_is_held_and_real_counts_settle_it(project, large, hosted):
    large["price"]["cached_input"] = 100
    project.configure(
        {"id": "ask", "models": ["large"]},
        models=[large],
        pool={"cloud_calls": True},
        budgets=BUDGET,
    )
    client = project.client()
    first = client.submit("ask", {"prompt": "12345678"})
    assert client.budget("all").held == {"usd": 0.24, "tokens": 140}
    hosted.script = [openai(prompt_tokens_details={"cached_tokens": 10}), openai(cost=0.5)]
    project.worker()
    reaches(client, first.action_id, "succeeded")
    assert client.budget("all").spent == {"usd": 0.021, "tokens": 25}
    reaches(client, client.submit("ask", {"prompt": "x"}).action_id, "succeeded")
    budget = client.budget("all")
    assert (budget.spent, budget.held) == ({"usd": 0.521, "tokens": 50}, {"usd": 0, "tokens": 0})


def test_a_free_answer_spends_nothing_of_what_was_held_for_a_dear_model(asking, small, large):
    ask = asking(small, large, budgets=BUDGET)
    assert ask().receipt.output["model"] == "small"
    assert ask.client.budget("all").spent["usd"] == 0


def test_a_spent_budget_rules_out_the_dear_model_and_not_the_free_one(asking, small, large, hosted):
    ask = asking(large, small, budgets=[{"id": "all", "limits": {"usd": 0.1}}])
    output = ask().receipt.output
    assert (output["model"], output["passed_over"][0]["reason"]) == ("small", "budget_exceeded")
    refused = ask(model="large")
    assert (refused.status, refused.reason, hosted.seen) == ("refused", "budget_exceeded", [])


def test_what_a_failed_call_cost_is_spent_too(asking, large, hosted):
    ask = asking(large, budgets=BUDGET)
    hosted.script = [openai("no JSON"), Reply(429, {"error": {}}), Reply(hang_up=True)]
    spent = []
    for _ in range(3):
        assert ask(prompt="12345678", schema={}).status == "failed"
        spent.append(ask.client.budget("all").spent["usd"])
    # Its counts; nothing; and, since no count came back, the most that it could have cost.
    assert spent == [0.03, 0.03, 0.27]
    assert ask.client.budget("all").held["usd"] == 0


def error(status, **fields):
    return Reply(status, {"error": {"message": "No."} | fields})


def test_each_failure_has_its_own_name_and_is_tried_again_only_if_that_can_help(
    asking, large, hosted
):
    ask = asking(large, capability={"retry": {"attempts": 2, "backoff": 0}})
    broke_off = openai(finish="error")
    for reply, reason, requests in [
        (error(429, code="rate_limit_exceeded"), "rate_limit", 2),
        (error(429, type="insufficient_quota"), "credit_exhausted", 1),
        (error(429, code="project_spend_limit_exceeded"), "credit_exhausted", 1),
        (error(402, code=402), "credit_exhausted", 1),
        (error(200, code=402), "credit_exhausted", 1),
        (error(200, code=429), "rate_limit", 2),
        (error(200, code=502), "model_error", 2),
        (Reply(200, {"error": "runner crashed"}), "model_error", 2),
        (broke_off, "model_error", 2),
        (error(401), "cloud_authentication_required", 1),
        (error(404), "model_not_found", 1),
        (error(413), "context_overflow", 1),
        (error(400, code="context_length_exceeded"), "context_overflow", 1),
        (error(400), "http_error", 1),
        (Reply(307, b"", {"location": f"{hosted.url}/elsewhere"}), "http_error", 1),
        (Reply(503, b"<html>"), "http_error", 2),
        (Reply(hang_up=True), "connection_failure", 2),
        (openai(finish="content_filter"), "model_declined", 1),
        (Reply(200, b"<html>"), "malformed_response", 1),
        (Reply(200, b'{"a": "\\ud800"}'), "malformed_response", 1),
        (Reply(200, b"[" * 5000), "malformed_response", 1),
        (Reply(200, [1]), "malformed_response", 1),
        (Reply(200, {"choices": []}), "malformed_response", 1),
        (openai(7), "malformed_response", 1),
        (openai("x" * 1_100_000), "malformed_response", 1),
    ]:
        hosted.seen.clear()
        hosted.default = reply
        action = ask()
        assert (action.status, action.reason, len(hosted.seen)) == ("failed", reason, requests)
        assert action.attempts == requests


def test_a_rate_limit_is_waited_out_for_as_long_as_the_provider_asks(asking, large, hosted):
    ask = asking(large, capability={"retry": {"attempts": 2, "backoff": "1h"}})
    hosted.script = [Reply(429, {"error": {}}, {"retry-after-ms": "20", "retry-after": "3000"})]
    assert (ask().status, len(hosted.seen)) == ("succeeded", 2)


def test_the_next_candidate_answers_when_one_is_down_or_slow(asking, small, large, hosted, nowhere):
    hosted.default = Reply(hold=True)
    down = small | {"id": "down", "base_url": nowhere}
    output = asking(down, large | {"timeout": "1s"}, small)().receipt.output
    reasons = [(failure["model"], failure["reason"]) for failure in output["passed_over"]]
    assert output["model"] == "small"
    assert reasons == [("down", "connection_failure"), ("large", "timeout")]


def test_a_models_open_circuit_spares_it_until_a_probe_succeeds(asking, small, large, hosted):
    resting = large | {"circuit": {"failures": 2, "cooldown": "1h"}}
    brief = large | {"id": "brief", "circuit": {"failures": 1, "cooldown": "1ms"}}
    ask = asking(resting, small, brief)
    hosted.script = [Reply(500, b"")] * 3
    reasons = [ask().receipt.output["passed_over"][0]["reason"] for _ in range(3)]
    assert (reasons, len(hosted.seen)) == (["http_error", "http_error", "circuit_open"], 2)
    assert ask.client.circuit("model:large").state == "OPEN"
    assert ask(model="brief").status == "failed"
    assert ask.client.circuit("model:brief").state == "OPEN"
    assert ask(model="brief").status == "succeeded"
    assert ask.client.circuit("model:brief").state == "CLOSED"


def test_a_prompt_that_does_not_fit_is_refused_and_never_cut(asking, small, large, local, hosted):
    ask = asking(small | {"context_window": 100}, large | {"context_window": 200})
    refused = ask(prompt="word " * 200)
    assert (refused.status, refused.reason) == ("refused", "context_overflow")
    assert ask(prompt="word " * 100).receipt.output["model"] == "large"
    assert (local.seen, hosted.seen[0].json["max_tokens"]) == ([], 75)
    hosted.default = openai(prompt_tokens=200)
    assert ask(model="large").reason == "context_overflow"


def test_turns_that_ollamas_openai_route_dropped_in_silence_are_noticed(asking, small, local):
    local.lists["/api/ps"] = [{"name": "small:1b", "context_length": 512}]
    local.script = [openai(), openai(), Reply(400, {"error": "input length exceeds the context"})]
    ask = asking(small | {"provider": "openai", "base_url": f"{local.url}/v1"})
    assert (ask().status, len(local.seen)) == ("succeeded", 1)
    assert ask(prompt="1 " * 400).reason == "context_overflow"
    assert local.seen[-1].json["truncate"] is False


def test_an_answer_must_fit_the_schema_that_was_asked_for(asking, small, local):
    local.default = ollama('{"town": "Par', done_reason="length")
    ask = asking(small)
    action = ask(schema=CITY)
    assert (action.status, action.reason) == ("failed", "output_invalid")
    assert "max_output_tokens" in action.detail
    assert ask(schema=CITY, strict=False).receipt.output["finish_reason"] == "length"
    assert local.seen[0].json["format"] == CITY


def test_a_key_that_the_server_echoes_is_not_stored(asking, large, hosted):
    escaped = b'{"error": {"message": "Bad key sk-large\\/01234\\u003556789"}}'
    hosted.script = [Reply(401, escaped.replace(b"556", b"56")), openai("sk-large/0123456789")]
    ask = asking(large)
    assert "Bad key [key]" in ask().detail
    assert ask().receipt.output["text"] == "[key]"
    logged = [e.body for e in ask.client.events(bodies=True) if e.type.startswith("action.")]
    assert "0123456789" not in json.dumps(logged)


def test_a_capability_can_write_the_prompt_itself(asking, small, local):
    ask = asking(small, capability={"prompt": "Review: {args.draft}", "system": "Be kind."})
    assert ask(draft="Hello").status == "succeeded"
    assert (local.seen[0].json["prompt"], local.seen[0].json["system"]) == (
        "Review: Hello",
        "Be kind.",
    )
    assert "args.draft" in ask().detail


def test_bad_args_are_refused_with_their_cause(asking, small, local):
    ask = asking(small)
    for args, cause in [
        ({"prompt": " "}, "args.prompt: must not be empty"),
        ({"prompt": None}, "either `prompt` or `messages`"),
        ({"promt": "x"}, "Did you mean 'prompt'?"),
        ({"messages": [{"role": "god", "content": "x"}]}, "args.messages[0].role"),
        ({"privacy": "secret"}, "args.privacy"),
        ({"max_output_tokens": 0}, "args.max_output_tokens"),
        ({"schema": {"type": "thing"}}, "not a valid JSON Schema"),
        ({"model": "smal"}, "Did you mean 'small'?"),
    ]:
        action = ask(**args)
        assert (action.status, action.reason) == ("refused", "arguments_invalid")
        assert cause in action.detail
    assert local.seen == []


def test_no_caller_can_ask_for_a_built_in_capability(asking, small):
    client = asking(small).client
    for capability in ("model.advise", "model.route"):
        assert client.submit(capability, {"prompt": "x"}).reason == "capability_undeclared"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("capabilities: [{id: a, models: [smal]}]", "line 2: capabilities[0].models[0]: 'smal'"),
        ("capabilities: [{id: a, models: [small], privacy: top}]", "capabilities[0].privacy"),
        ("capabilities: [{id: a, models: [small], route: true}]", "needs a `routing` section"),
        ("capabilities: [{id: a, privacy: restricted}]", "only beside `models`"),
        ("capabilities: [{id: model.advise}]", "is built in"),
        ("runs: {models: {primary: small, fallback: big}}", "runs.models.fallback"),
        ("runs: {models: {primary: small, fallback: small}}", "is the primary too"),
        ("routing: {endpoint: 'http://example.com/d'}", "https, or http on loopback"),
    ],
)
def test_a_slip_in_the_config_is_named(bare, text, cause):
    bare.write("counterfoil.yaml", f"models: [{{id: small, model_tag: s}}]\n{text}")
    with pytest.raises(ConfigError) as raised:
        load_config(bare.config)
    assert cause in str(raised.value)


def test_doctor_knows_what_model_calls_cost(project, small, large):
    project.configure(
        {"id": "free", "models": ["small"]},
        models=[small, large],
        budgets=[
            {"id": "tokens", "limits": {"tokens": 9}, "capabilities": "free"},
            {"id": "advice", "limits": {"usd": 9}, "capabilities": "model.advise"},
            {"id": "idle", "limits": {"usd": 9}, "capabilities": "free"},
        ],
    )
    (warning,) = (line for line in project.cli("doctor").out.splitlines() if "Budget '" in line)
    assert "'idle' limits usd" in warning
