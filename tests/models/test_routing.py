import pytest
from openrouter import components

from support.model_server import choice, decision
from support.receiver import Reply

ROUTED = {"route": True}


@pytest.fixture
def routing(decider):
    return {"endpoint": f"{decider.url}/api/alpha/decisions", "api_key": "sk-route-0123456789"}


def routing_calls(client):
    return list(client.actions(capability="model.route"))


def test_the_deciders_choice_goes_first_with_its_effort(
    asking, small, large, hosted, decider, routing
):
    budgets = [{"id": "routing", "limits": {"usd": 1}, "capabilities": "model.route"}]
    workers = {"concurrency": 1}  # The routing call must not wait for the place of its own caller.
    ask = asking(
        small,
        large | {"effort": "low"},
        capability=ROUTED,
        routing=routing,
        budgets=budgets,
        workers=workers,
    )
    output = ask().receipt.output
    assert (output["model"], hosted.seen[0].json["reasoning_effort"]) == ("large", "high")
    (call,) = routing_calls(ask.client)
    assert (call.action_id, call.receipt.id) == (output["routing"]["action_id"], "dec-1")
    assert ask.client.budget("routing").spent == {"usd": 0.0001}
    request = components.DecisionsRequest.model_validate(decider.seen[0].json)
    assert list(request.questions["route"].criteria) == ["m1", "m2"]
    assert list(request.questions["effort"].criteria) == ["low", "medium", "high"]
    components.DecisionsResponse.model_validate(decider.default.body)
    ask(effort="medium")
    assert list(decider.seen[1].json["questions"]) == ["route"]
    assert hosted.seen[1].json["reasoning_effort"] == "medium"


def test_any_bad_answer_leaves_the_configured_order_and_logs_why(
    asking, small, large, decider, routing
):
    ask = asking(small, large, capability=ROUTED, routing=routing | {"timeout": "2s"})
    for decider.default, reason in [
        (decision(route=choice("m2", 0.2)), "low_confidence"),
        (decision(route=choice("m2", None) | {"probabilities": {"m2": 0.4}}), "low_confidence"),
        (decision(route=choice("m9")), "choice_outside_pool"),
        (decision(route=choice("m2", "high")), "no_choice"),
        (decision(route={"type": "score", "choice": "m2"}), "no_choice"),
        (decision(), "no_choice"),
        (Reply(200, {"answers": [choice("m2")]}), "invalid_response"),
        (Reply(200, b"<html>"), "invalid_response"),
        (Reply(200, {"error": {"code": 529}}), "http_error"),
        (Reply(500, b""), "http_error"),
        (Reply(hang_up=True), "unreachable"),
        (Reply(hold=True), "timeout"),
    ]:
        decider.seen.clear()
        output = ask().receipt.output
        assert (output["model"], output["routing"]["reason"]) == ("small", reason)
        assert ask.client.action(output["routing"]["action_id"]).reason == reason
        assert len(decider.seen) == 1


def test_each_answer_is_judged_on_its_own(asking, small, large, decider, routing):
    decider.default = decision(route=choice("m2"), effort=choice("heroic"))
    route = asking(small, large, capability=ROUTED, routing=routing)().receipt.output["routing"]
    assert (route["model"], route["effort"]) == ("large", None)
    assert route["effort_reason"] == "choice_outside_options"


@pytest.mark.parametrize(
    ("text_classes", "privacy", "sent"),
    [
        ([], "internal", False),
        (["public"], "internal", False),
        (["internal"], "internal", True),
        (["confidential"], "confidential", False),
    ],
)
def test_text_goes_to_the_decider_only_if_config_and_class_allow(
    asking, small, decider, routing, text_classes, privacy, sent
):
    routing |= {"text_classes": text_classes}
    ask = asking(small, small | {"id": "twin"}, capability=ROUTED, routing=routing)
    assert ask(privacy=privacy).receipt.output["model"] == "twin"
    assert (b"France" in decider.seen[0].body) == sent
    assert "France" not in routing_calls(ask.client)[0].model_dump_json()


def test_a_decider_that_quotes_the_prompt_leaves_no_copy_of_it(asking, small, decider, routing):
    routing |= {"text_classes": ["internal"]}
    ask = asking(small, small | {"id": "twin"}, capability=ROUTED, routing=routing)
    decider.script = [Reply(400, {"error": {"message": "Bad: France"}}), Reply(200, b"France")]
    reasons = [ask().receipt.output["routing"]["reason"] for _ in range(2)]
    assert reasons == ["http_error", "invalid_response"]
    assert "HTTP 400" in routing_calls(ask.client)[0].detail
    assert not any("France" in call.model_dump_json() for call in routing_calls(ask.client))


def test_only_models_that_pass_privacy_budget_and_circuit_are_offered(
    asking, small, large, hosted, decider, routing
):
    others = [
        small | {"id": "shy", "model_tag": "shy", "privacy_classes": ["public"]},
        large | {"id": "dear", "model_tag": "dear", "price": {"output": 10**6}},
        large | {"id": "ill", "model_tag": "ill", "circuit": {"failures": 1, "cooldown": "1h"}},
    ]
    budgets = [{"id": "all", "limits": {"usd": 5}}]
    ask = asking(*others, small, large, capability=ROUTED, routing=routing, budgets=budgets)
    hosted.script = [Reply(500, b"")]
    assert ask(model="ill").status == "failed"
    ask()
    (offered,) = (seen.json["questions"]["route"]["criteria"] for seen in decider.seen)
    assert [text.partition(": ")[0] for text in offered.values()] == ["small:1b", "maker/large"]


@pytest.mark.parametrize(
    ("sections", "reason"),
    [
        ({"pool": {}}, "cloud_disabled"),
        (
            {"budgets": [{"id": "none", "limits": {"usd": 0}, "capabilities": "model.*"}]},
            "budget_exceeded",
        ),
    ],
)
def test_a_refused_routing_call_does_not_fail_the_request(
    asking, small, decider, routing, sections, reason
):
    ask = asking(small, small | {"id": "twin"}, capability=ROUTED, routing=routing, **sections)
    assert (ask().receipt.output["model"], decider.seen) == ("small", [])
    assert [(call.status, call.reason) for call in routing_calls(ask.client)] == [
        ("refused", reason)
    ]


def test_a_failing_decider_is_spared_by_its_circuit(asking, small, large, decider, routing):
    routing |= {"circuit": {"failures": 1, "cooldown": "1h"}}
    decider.default = Reply(503, b"")
    ask = asking(small, large, capability=ROUTED, routing=routing)
    reasons = [ask().receipt.output["routing"]["reason"] for _ in range(2)]
    assert (reasons, len(decider.seen)) == (["http_error", "decider_unavailable"], 1)


def test_route_shows_where_each_call_would_go_and_calls_no_model(
    project, small, large, local, hosted, decider, routing
):
    project.configure(
        {"id": "dear", "models": ["large"]},
        {
            "id": "ill",
            "models": ["small"],
            "circuit": {"failures": 1, "cooldown": "1h"},
            "retry": {"attempts": 1},
        },
        models=[small, large],
        pool={"cloud_calls": True},
        routing=routing,
        budgets=[{"id": "tight", "limits": {"usd": 0.01}, "capabilities": "dear"}],
    )
    local.script, client = [Reply(500, b"")], project.client()
    project.worker()
    assert client.wait(client.submit("ill", {"prompt": "x"}).action_id).status == "failed"
    local.seen.clear()
    calls = [
        {"capability": "ill", "args": {"prompt": "Prove it."}},
        {"prompt": "Prove it."},
        {"prompt": "Prove it.", "privacy": "restricted"},
        {"capability": "dear", "args": {"prompt": "Prove it."}},
    ]
    result = project.cli("route", project.lines(calls), "--json")
    ill, chosen, private, spent = result.records
    assert (ill["model"], ill["passed_over"][0]["reason"]) == (None, "circuit_open")
    assert (chosen["order"], chosen["effort"], chosen["reason"]) == (
        ["large", "small"],
        "high",
        None,
    )
    assert (private["model"], private["reason"]) == ("small", "single_option")
    assert (spent["model"], spent["passed_over"][0]["reason"]) == (None, "budget_exceeded")
    assert (result.code, len(decider.seen), local.seen, hosted.seen) == (1, 1, [], [])
    assert project.cli("route", "--prompt", "Hi").out.startswith("large, effort high")
