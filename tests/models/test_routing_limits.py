"""A question to the decider is a paid call too, whoever asks it."""

import re

import pytest

from support.api import Api
from support.receiver import Reply

DECISION_USD = 0.0001


@pytest.fixture
def routed(asking, small, decider):
    def configure(**sections):
        routing = {"endpoint": decider.url}
        twin = small | {"id": "twin"}
        return asking(small, twin, capability={"route": True}, routing=routing, **sections)

    return configure


def test_routing_spends_from_its_run_and_stops_at_the_runs_limit(routed, decider):
    ask = routed(runs={"limits": {"usd": DECISION_USD * 1.1}})
    routes = [ask("r1", prompt=f"{n}").receipt.output["routing"]["reason"] for n in range(3)]
    assert (routes, len(decider.seen)) == ([None, "budget_exceeded", "budget_exceeded"], 1)
    assert ask.client.run("r1").used["usd"] == DECISION_USD
    assert len(list(ask.client.actions(run="r1", capability="model.route"))) == 3


def test_the_consoles_search_within_a_run_finds_its_routing_calls(project, routed):
    ask = routed()
    ask("r1", prompt="x")
    (call,) = ask.client.actions(run="r1", capability="model.route")
    web = Api(project).caller("admin")
    (csrf,) = re.findall(r'name="csrf" value="(\w+)"', web.get("/").text)
    web.post("/sign-in", data={"csrf": csrf, "key": web.key})
    page = web.get("/actions", params={"run": "r1", "q": call.action_id[1:]})
    assert f">{call.action_id}</a>" in page.text


def test_routing_is_no_tool_call_no_loop_and_no_progress(routed, local, decider):
    watchdog = {"actions": 3, "enforce": True}
    ask = routed(runs={"loops": {"repeats": 1, "then": "refuse"}, "watchdog": watchdog})
    local.default = Reply(400, {"error": "no"})
    reasons = [ask("r1", prompt=f"{n}").reason for n in range(4)]
    assert (reasons, len(decider.seen)) == (["http_error"] * 3 + ["watchdog_stop"], 3)
    run = ask.client.run("r1")
    assert (run.used["tool_calls"], run.last_receipt_at) == (3, None)


def test_route_asks_nothing_in_a_run_that_is_at_a_limit(project, routed, decider):
    ask = routed(runs={"limits": {"tool_calls": 1, "usd": 1}})
    assert ask("spent").receipt.output["model"] == "twin"
    calls = [
        {"capability": "ask", "args": {"prompt": "x"}, "run": run} for run in ("spent", "fresh")
    ]
    result = project.cli("route", project.lines(calls), "--json")
    spent, fresh = result.records
    assert (result.code, spent["model"], fresh["model"], len(decider.seen)) == (1, None, "twin", 2)
    assert "tool_calls hard limit reached" in spent["passed_over"][0]["detail"]
    assert ask.client.run("fresh").used["usd"] == DECISION_USD


def test_a_probe_counts_against_a_budget_that_covers_routing(project, decider):
    project.configure(budgets=[{"id": "all", "limits": {"usd": DECISION_USD * 1.1}}])
    project.env["OPENROUTER_API_KEY"] = "sk-probe-0123456789"
    first, second = (project.cli("probe", "--endpoint", decider.url, "--json") for _ in range(2))
    assert (first.code, first.records[0]["verdict"]) == (0, "OK")
    assert (second.code, second.records[0]["verdict"]) == (1, "NOT SENT (budget_exceeded)")
    assert (len(decider.seen), project.client().budget("all").spent) == (1, {"usd": DECISION_USD})
