"""`counterfoil get`."""

import json

import pytest

from support.project import COUNTERFOIL


@pytest.fixture
def client(project):
    project.configure(
        {"id": "do", "handler": "builtins:dict", "approval": True, "circuit": {}},
        budgets=[{"id": "b", "limits": {"actions": 100}}],
    )
    made = project.client()
    made.submit_many({"action_id": f"a{n}", "capability": "do"} for n in range(60))
    return made


def test_json_has_every_match_and_a_table_the_newest(project, client):
    client.deny("a1")
    assert len(project.cli("get", "actions", "--json").records) == 60
    table = project.cli("get", "actions").out
    assert "a59 " in table and "a9 " not in table and "newest 50" in table
    denied = project.cli("get", "actions", "a1", "--json")
    assert (denied.code, denied.records[0]["reason"]) == (0, "approval_denied")
    assert [e["seq"] for e in project.cli("get", "events", "a1", "--json").records] == [3, 62]
    assert [e["seq"] for e in project.cli("get", "events", "--limit", 2, "--json").records] == [
        61,
        62,
    ]
    assert project.cli("get", "circuits", "do", "--json").records[0]["state"] == "CLOSED"


def test_not_found_is_1_and_a_question_that_makes_no_sense_is_2(project, client):
    assert project.cli("get", "actions", "a1", "--tenant", "other").code == 1
    assert project.cli("get", "budgets", "nope").code == 1
    assert "Did you mean 'actions'" in project.cli("get", "acions").err
    assert project.cli("get", "budgets", "--status", "queued").code == 2


def test_all_tenants_covers_each_one(project, client):
    project.client("other").submit("do", action_id="x")
    budgets = project.cli("get", "budgets", "--all-tenants", "--json").records
    assert {b["tenant"]: b["held"]["actions"] for b in budgets} == {"default": 60, "other": 1}


def test_follow_shows_what_is_there_and_then_what_changes(project, client):
    client.deny("a1")
    process = project.spawn(COUNTERFOIL, "get", "actions", "--status", "cancelled", "-f", "--json")
    assert json.loads(process.stdout.readline())["action_id"] == "a1"
    client.approve("a2")
    client.deny("a3")
    assert json.loads(process.stdout.readline())["action_id"] == "a3"
    process.terminate()
    assert process.wait() == 0


def test_an_id_stays_text_in_a_table(project, client):
    client.submit("do", action_id="\x1b[2J[bold]x[/]\u202e")
    assert "\\x1b[2J[bold]x[/]\\u202e" in project.cli("get", "actions").out
