"""What a reply is counted as having cost, in each provider's words."""

import pytest

from counterfoil.ledger.config.models import Price
from counterfoil.ledger.formats.units import from_millionths
from counterfoil.producers.models.calls import TokenCounts
from counterfoil.workers.models.chat import _finish_reason
from counterfoil.workers.models.usage import UNCOUNTED, Usage, usage_in
from support.model_server import ollama, openai
from support.receiver import Reply

# A token costs a thousandth of a dollar going in, a tenth of that if cached, and two coming out.
PRICE = Price.model_validate({"input": 1000, "cached_input": 100, "output": 2000})
MOST = TokenCounts(40, 100)
COUNTS = {"prompt_tokens": 20, "completion_tokens": 5}


def counted(body):
    cost = (usage_in(body) or UNCOUNTED).cost(PRICE, MOST)
    return tuple(from_millionths(cost[name]) for name in ("input_tokens", "output_tokens", "usd"))


def upstream(dollars):
    return {"cost_details": {"upstream_inference_cost": dollars}}


def reasoning(tokens):
    return {"completion_tokens_details": {"reasoning_tokens": tokens}}


BILLS = {
    "own key, no fee": ({"cost": 0, "is_byok": True} | upstream(0.4), 0.4),
    "own key and a fee": ({"cost": 0.02, "is_byok": True} | upstream(0.4), 0.42),
    "own key, not flagged": ({"cost": 0.02} | upstream(0.4), 0.42),
    "own key, only the fee known": ({"cost": 0.02, "is_byok": True} | upstream(None), 0.05),
    "own key, only the parts known": (
        {
            "cost": 0,
            "is_byok": True,
            "cost_details": {
                "upstream_inference_prompt_cost": 0.1,
                "upstream_inference_completions_cost": 0.2,
            },
        },
        0.3,
    ),
    "credits, upstream repeated": ({"cost": 0.4, "is_byok": False} | upstream(0.4), 0.4),
    "credits, not flagged": ({"cost": 0.4} | upstream(0.4), 0.4),
    "credits, a free model": ({"cost": 0, "is_byok": False} | upstream(0.4), 0),
    "a bare zero": ({"cost": 0}, 0.03),
    "xAI's ticks": ({"cost_in_usd_ticks": 37_756_000}, 0.003776),
    "Perplexity's total": ({"cost": {"request_cost": 0.005, "total_cost": 0.006}}, 0.006),
    "a negative cost": ({"cost": -1}, 0.03),
    "a cost in words": ({"cost": "free", "cost_details": 7}, 0.03),
    "OpenAI's cache": ({"prompt_tokens_details": {"cached_tokens": 10}}, 0.021),
    "DeepSeek's cache": ({"prompt_cache_hit_tokens": 10}, 0.021),
    "more cached than sent": ({"prompt_cache_hit_tokens": 999}, 0.012),
}


@pytest.mark.parametrize(("reported", "usd"), BILLS.values(), ids=BILLS)
def test_the_bill_is_what_the_user_pays_to_gateway_and_provider_together(reported, usd):
    assert counted({"usage": COUNTS | reported}) == (20, 5, usd)


OUTPUTS = {
    "OpenAI and Groq: inside": ({"total_tokens": 25} | reasoning(3), 5),
    "inside, with no total": (reasoning(3), 5),
    "xAI: beside": ({"total_tokens": 28} | reasoning(3), 8),
    "xAI: beside and larger": ({"total_tokens": 625} | reasoning(600), 605),
    "beside, with no total": (reasoning(600), 605),
    "Gemini: only in the total": ({"total_tokens": 625}, 605),
    "Gemini: nothing but thinking": ({"completion_tokens": None, "total_tokens": 80}, 60),
    "a total that is too small": ({"total_tokens": 3}, 5),
}


@pytest.mark.parametrize(("reported", "output"), OUTPUTS.values(), ids=OUTPUTS)
def test_reasoning_tokens_are_counted_once_wherever_they_are_reported(reported, output):
    assert counted({"usage": COUNTS | reported})[:2] == (20, output)


@pytest.mark.parametrize(
    ("body", "cost"),
    [
        ({}, (40, 100, 0.24)),
        ({"usage": None}, (40, 100, 0.24)),
        ({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}, (40, 100, 0.24)),
        ({"usage": {"prompt_tokens": 20}}, (20, 100, 0.22)),
        ({"usage": {"prompt_tokens": True, "completion_tokens": 5.0}}, (40, 5, 0.05)),
        ({"usage": {"prompt_tokens": 20, "completion_tokens": -5}}, (20, 100, 0.22)),
        ({"usage": {"prompt_tokens": "20", "completion_tokens": 10**12}}, (40, 100, 0.24)),
        ({"usage": {"cost": 0.5}}, (40, 100, 0.5)),
        ({"eval_count": 5}, (0, 5, 0.01)),
        ({"prompt_eval_count": 20, "eval_count": -1}, (20, 100, 0.22)),
    ],
)
def test_a_count_that_is_missing_or_senseless_is_taken_at_its_most(body, cost):
    assert counted(body) == cost


def test_a_reply_that_breaks_off_is_no_receipt_and_is_paid_for(asking, large, hosted):
    ask = asking(large, budgets=[{"id": "all", "limits": {"usd": 10}}])

    def uncounted(reply):
        return Reply(body=reply.body | {"usage": None})

    for hosted.default, reason, usd in [
        (openai(finish="error"), "model_error", 0.03),
        (uncounted(openai(finish="error")), "model_error", 0.24),
        (openai(finish="insufficient_system_resource"), "model_error", 0.03),
        (openai(finish="abort"), "model_error", 0.03),
        (openai(finish=None), "malformed_response", 0.03),
        (Reply(body=openai().body | {"errors": [{"code": 7}]}), "model_error", 0.03),
        (uncounted(openai(finish="content_filter")), "model_declined", 0.24),
        (Reply(body={"error": {"code": 502}}), "model_error", 0.24),
        (Reply(body={"error": {"code": 429}}), "rate_limit", 0),
        (Reply(500, {"error": "crashed", "usage": COUNTS}), "http_error", 0.03),
        (Reply(503, b""), "http_error", 0),
        (Reply(504, b""), "http_error", 0.24),
        (openai(finish="length"), None, 0.03),
        (openai(completion_tokens=0), None, 0.22),
        (openai(cost=0, is_byok=True, **upstream(0.4)), None, 0.4),
    ]:
        before = ask.client.budget("all").spent["usd"]
        action = ask(prompt="12345678")
        assert (action.status, action.reason) == ("failed" if reason else "succeeded", reason)
        assert ask.client.budget("all").spent["usd"] - before == pytest.approx(usd), reason


def test_an_empty_reply_that_never_says_it_finished_is_no_receipt(asking, small, local):
    local.script = [Reply(body={"response": "", "done": True}), Reply(body={"response": "Paris"})]
    local.default = ollama("")
    ask = asking(small)
    assert [ask().reason for _ in range(3)] == ["malformed_response", None, None]


def test_every_answer_that_the_options_ask_for_is_held(project, large):
    project.configure(
        {"id": "ask", "models": ["large"]},
        models=[large | {"options": {"n": 3}}],
        pool={"cloud_calls": True},
        budgets=[{"id": "all", "limits": {"output_tokens": 1000}}],
    )
    client = project.client()
    client.submit("ask", {"prompt": "x"})
    assert client.budget("all").held == {"output_tokens": 300}


def test_an_empty_finish_reason_or_usage_is_read_as_one_that_was_left_out():
    assert _finish_reason({"finish_reason": ""}, "finish_reason", "Hi", Usage()) == "stop"
    assert usage_in({"usage": {}, "prompt_eval_count": 7, "eval_count": 2}) == Usage(7, 2)
