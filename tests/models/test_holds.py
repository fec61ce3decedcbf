"""A model action makes no call that it does not hold, and every call that it makes is counted."""

import signal

import pytest

from support import eventually
from support.model_server import openai
from support.project import reaches, story
from support.receiver import Reply

PROMPT = "12345678"
MOST = 0.24  # Dollars, for one call of `large` with that prompt.
LOST = Reply(hang_up=True)  # No count comes back, so the call is counted at its most.
THRICE = {"retry": {"attempts": 3, "backoff": 0}}


def capped(usd, scope="budget"):
    if scope == "run":
        return {"runs": {"limits": {"usd": usd}, "loops": {"then": "ignore"}}}
    return {"budgets": [{"id": "all", "limits": {"usd": usd}}]}


def books(client):
    budget = client.budget("all")
    return budget.spent["usd"], budget.held["usd"]


@pytest.mark.parametrize("scope", ["budget", "run"])
@pytest.mark.parametrize("calls_by", ["candidates", "attempts"])
def test_calls_stop_when_the_next_one_would_pass_the_limit(asking, large, hosted, scope, calls_by):
    hosted.default = LOST
    if calls_by == "candidates":
        ask = asking(*(large | {"id": name} for name in "abc"), **capped(0.5, scope))
    else:
        ask = asking(large, capability=THRICE, **capped(0.5, scope))
    action = ask("r1", prompt=PROMPT)
    assert (action.status, len(hosted.seen)) == ("failed", 2)
    assert f"{scope} '{'r1' if scope == 'run' else 'all'}' has too little left" in action.detail
    if scope == "run":
        assert ask.client.run("r1").used["usd"] == 2 * MOST
    else:
        assert books(ask.client) == (2 * MOST, 0)


def test_a_further_call_is_held_while_it_runs_and_takes_no_room_that_others_hold(
    asking, large, hosted
):
    hosted.script = [LOST, Reply(body=openai().body, hold=True)]
    client = asking(large, large | {"id": "twin"}, **capped(0.5)).client
    first = client.submit("ask", {"prompt": PROMPT})
    eventually(lambda: len(hosted.seen) == 2)
    assert books(client) == (0, 2 * MOST)
    assert client.submit("ask", {"prompt": PROMPT}).reason == "budget_exceeded"
    hosted.release()
    reaches(client, first.action_id, "succeeded")
    assert books(client) == (MOST + 0.03, 0)
    assert story(client, first.action_id) == ["admitted", "dispatched", "hold_changed", "succeeded"]


def test_a_second_candidate_is_not_called_with_room_that_another_action_holds(
    asking, large, small, hosted
):
    capability = {"approval": "args.temperature == 1"}
    ask = asking(large, large | {"id": "twin"}, small, capability=capability, **capped(0.5))
    waiting = ask.client.submit("ask", {"prompt": PROMPT, "temperature": 1})
    assert waiting.status == "awaiting_approval"
    hosted.default = LOST
    output = ask(prompt=PROMPT, temperature=0).receipt.output
    assert [failure["reason"] for failure in output["passed_over"]] == [
        "connection_failure",
        "budget_exceeded",
    ]
    assert (output["model"], books(ask.client)) == ("small", (MOST, MOST))


def test_a_call_that_was_not_billed_leaves_its_hold_to_the_next(asking, large, hosted):
    hosted.script = [Reply(503, b""), Reply(429, {"error": {}})]
    ask = asking(large, capability=THRICE, **capped(MOST))
    action = ask(prompt=PROMPT)
    assert (action.status, books(ask.client)) == ("succeeded", (0.03, 0))
    assert "hold_changed" not in story(ask.client, action.action_id)


def test_an_unknown_model_action_has_spent_what_it_was_billed(asking, large, hosted):
    hosted.default = openai(finish="error")
    client = asking(large, capability={"effect": "once"}, **capped(1)).client
    client.submit("ask", {"prompt": PROMPT}, action_id="a")
    reaches(client, "a", "unknown")
    assert books(client) == (0.03, 0.21)
    client.resolve("a", "succeeded", note="It is in the provider's log.")
    assert books(client) == (MOST, 0)


def configure(project, model, capability=None, **sections):
    ask = {"id": "ask", "models": ["large"], "retry": {"attempts": 1}} | (capability or {})
    project.configure(ask, models=[model], pool={"cloud_calls": True}, **sections)
    return project.client()


@pytest.mark.parametrize("fate", ["dies", "wakes"])
def test_a_silent_workers_call_is_counted_once_at_its_most(project, large, hosted, fate):
    hosted.default = Reply(body=openai(cost=0.3).body, hold=True)
    workers = {"lease": "1s", "grace": "200ms"}
    client = configure(project, large, workers=workers, **capped(1))
    worker = project.worker_process()
    client.submit("ask", {"prompt": PROMPT}, action_id="a", run="r1")
    eventually(lambda: hosted.seen)
    worker.send_signal(signal.SIGKILL if fate == "dies" else signal.SIGSTOP)
    project.worker()
    assert reaches(client, "a", "failed").reason == "worker_lost"
    assert (books(client), client.run("r1").used["output_tokens"]) == ((MOST, 0), 100)
    if fate == "wakes":
        hosted.release()
        worker.send_signal(signal.SIGCONT)
        eventually(lambda: story(client, "a")[-1] == "evidence_noted")
        assert books(client) == (0.3, 0)


@pytest.mark.parametrize("price", [None, {"input": 1, "output": 1}])
def test_admitted_calls_stop_once_real_bills_have_filled_the_budget(project, large, hosted, price):
    hosted.default = openai(cost=0, is_byok=True, cost_details={"upstream_inference_cost": 0.05})
    client = configure(project, large | {"price": price}, {"concurrency": 1}, **capped(0.1))
    admitted = client.submit_many([{"capability": "ask", "args": {"prompt": PROMPT}}] * 5)
    project.worker()
    done = client.wait_many(action.action_id for action in admitted)
    assert [action.reason for action in done] == [None] * 2 + ["budget_exceeded"] * 3
    assert (len(hosted.seen), books(client)) == (2, (0.1, 0))
    assert client.submit("ask", {"prompt": PROMPT}).status == "refused"


def test_doctor_names_a_paid_model_that_a_budget_cannot_hold(project, large, small):
    models = [large, large | {"id": "vague", "price": None}, small]
    project.configure({"id": "ask", "models": ["vague"]}, models=models, **capped(1))
    found = [row["detail"] for row in project.cli("doctor", "--json").records]
    (warning,) = (detail for detail in found if "has no price" in detail)
    assert "'vague'" in warning
