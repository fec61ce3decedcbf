"""`cancel`, `deny` and `retry` with filters in place of an id."""

import asyncio
import signal

import pytest

from counterfoil import InputError
from counterfoil.ops.cli.command import load_command
from counterfoil.producers.actions import bulk, decisions
from support.project import reaches
from support.receiver import Reply


@pytest.fixture
def shop(project, receiver):
    pay = {"id": "pay", "http": {"url": receiver.url}, "retry": {"attempts": 1}}
    pay |= {"approval": "args.amount > 100", "cost": {"usd": "args.amount"}}
    project.configure(pay, budgets=[{"id": "all", "limits": {"usd": 1_000}}])
    return project


def pay(client, **amounts):
    for action_id, amount in amounts.items():
        client.submit("pay", {"amount": amount}, action_id=action_id, run=action_id[0])


def statuses(client):
    return {action.action_id: action.status for action in client.actions()}


def test_the_command_changes_nothing_until_it_is_told_to_and_can_be_run_again(shop):
    pay(client := shop.client(), a1=1, a2=200, b1=1)
    before = statuses(client)
    listed = shop.cli("cancel", "--run", "a", "--dry-run", "--json").records
    assert [record["action_id"] for record in listed] == ["a1", "a2"]
    unasked = shop.cli("cancel", "--run", "a")
    assert unasked.code == 2 and "2 action(s)" in unasked.err and "--yes" in unasked.err
    assert statuses(client) == before
    assert "2 cancelled, 0 turned down" in shop.cli("cancel", "--run", "a", "--yes").out
    assert statuses(client) == {"a1": "cancelled", "a2": "cancelled", "b1": "queued"}
    assert client.budget("all").held == {"usd": 1}
    again = shop.cli("cancel", "--run", "a", "--yes")
    assert again.code == 0 and "No action" in again.out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["cancel"], "at least one filter"),
        (["cancel", "--run", "", "--since", "1h"], "`run` is empty"),
        (["cancel", "a1", "--run", "a"], "either an action's id, or filters"),
        (["cancel", "a1", "--dry-run"], "goes with filters"),
        (["retry", "--status", "unknown"], "does not apply to an action that is unknown"),
    ],
)
def test_a_choice_that_could_be_wider_than_was_meant_is_refused(shop, words, cause):
    pay(client := shop.client(), a1=1)
    result = shop.cli(*words, "--yes")
    assert result.code == 2 and cause in result.err and statuses(client) == {"a1": "queued"}


def test_what_a_gate_holds_can_be_cancelled_from_each_surface(shop, api):
    pay(client := shop.client(), a1=1, a2=200, b1=1)
    client.pause(run="a")
    body = {"held_by": "pause", "dry_run": True}
    over_http = api.caller("approver").post("/v1/decisions/cancel", json=body).json()["revisions"]
    assert list(over_http) == list(client.cancel_many(**body).revisions) == ["a1"]
    assert shop.cli("cancel", "--held-by", "pause,rate", "--yes").code == 0
    assert statuses(client) == {"a1": "cancelled", "a2": "awaiting_approval", "b1": "queued"}


def test_a_command_that_is_cut_short_says_so_and_the_next_does_the_rest(shop, monkeypatch, capsys):
    pay(client := shop.client(), a1=1, a2=1)
    commit = decisions.commit

    async def interrupted(tenant, decision, config):
        if decision.action_id == "a2":
            signal.raise_signal(signal.SIGINT)
            await asyncio.sleep(40)  # The limit only bounds a failing test.
        return await commit(tenant, decision, config)

    with monkeypatch.context() as patch:
        patch.setattr(bulk, "_AT_ONCE", 1)
        patch.setattr(decisions, "commit", interrupted)
        words = ["--run", "a", "--yes", "--config", str(shop.config), "--url", shop.url]
        code = load_command("cancel", "decisions", "cancel").main(words, standalone_mode=False)
    said = " ".join(capsys.readouterr().err.split())
    assert code == 130 and "some of the 2 action(s) may have been cancelled" in said
    assert statuses(client) == {"a1": "cancelled", "a2": "queued"}
    assert "1 cancelled" in shop.cli("cancel", "--run", "a", "--yes").out


def test_only_what_was_counted_is_decided_and_only_as_it_was_then(shop):
    pay(client := shop.client(), a1=200, a2=200, a3=200, a4=200)
    counted = client.cancel_many(run="a", dry_run=True).revisions
    client.approve("a2", by="ana")
    client.deny("a3", by="ana")
    pay(client, a4=201, a5=1)  # A refused repeat must not protect an action from being cancelled.
    done = client.cancel_many(run="a", revisions=counted, by="ben")
    assert done.decided == ["a1", "a4"]
    assert "approved by ana" in done.turned_down["a2"] and "no longer" in done.turned_down["a3"]
    assert [id_ for id_, status in statuses(client).items() if status == "queued"] == ["a2", "a5"]
    with pytest.raises(InputError, match="those of a dry run"):
        client.cancel_many(run="a", revisions=["a5"])


def test_a_retry_passes_over_unknown_actions_and_reports_what_no_longer_fits(shop, receiver):
    receiver.script = [Reply(400), Reply(400), Reply(504)]
    shop.worker()
    client = shop.client()
    for action_id, status in (("a1", "failed"), ("a2", "failed"), ("a3", "unknown")):
        pay(client, **{action_id: 100})
        reaches(client, action_id, status)
    pay(client, b1=750)
    result = shop.cli("retry", "--run", "a", "--yes", "--json")
    assert result.code == 1
    assert [(r["action_id"], r["decided"]) for r in result.records] == [("a1", True), ("a2", False)]
    assert "Budget 'all'" in result.records[1]["detail"]
    reaches(client, "a1", "succeeded")
    assert len(receiver.seen) == 4 and client.action("a3").status == "unknown"


def test_over_http_an_approver_decides_for_their_own_tenant_alone(shop, api):
    pay(ours := shop.client(), a1=200)
    pay(theirs := shop.client("other"), a1=200)
    body, approver = {"status": "awaiting_approval", "note": "Too much."}, api.caller("approver")
    assert api.caller("agent").post("/v1/decisions/deny", json=body).status_code == 403
    assert approver.post("/v1/decisions/deny", json={}).status_code == 400
    assert approver.post("/v1/decisions/deny", json=body).json()["decided"] == ["a1"]
    assert ours.action("a1").decided_by == approver.actor
    assert statuses(theirs) == {"a1": "awaiting_approval"}
