"""`counterfoil get`."""

import csv
import json

import pytest

from counterfoil import InputError
from counterfoil.ops.cli.questions import Question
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


def test_counts_add_up_across_tenants_which_can_be_listed(project, client):
    project.client("other").submit("do", action_id="x")
    counted = project.cli("get", "actions", "--all-tenants", "--count-by", "status,run", "--json")
    assert counted.records == [{"status": "awaiting_approval", "run": None, "count": 61}]
    tenants = project.cli("get", "tenants", "--json").records
    assert {t["tenant"]: t["awaiting_approval"] for t in tenants} == {"default": 60, "other": 1}


def test_a_csv_has_every_match_with_args_as_columns(project, client):
    client.submit("do", {"to": {"name": "=1+1"}, "amount": -5}, action_id="last")
    text = project.cli("get", "actions", "--csv").out
    rows = list(csv.DictReader(text.removeprefix("\ufeff").splitlines()))
    assert text.startswith('\ufeff"action_id"') and len(rows) == 61
    assert (rows[-1]["args.to.name"], rows[-1]["args.amount"]) == ("'=1+1", "-5")


@pytest.mark.parametrize(
    ("id_", "flags", "cause"),
    [
        (None, {"csv": True, "json": True}, "either --csv or --json"),
        (None, {"csv": True, "follow": True}, "either --csv or --follow"),
        (None, {"count_by": ["day"], "limit": 3}, "either --count-by or --limit"),
        (None, {"until": "1h", "follow": True}, "either --until or --follow"),
        (None, {"source": "s"}, "--source does not apply to actions"),
        ("a1", {"search": "x"}, "--search is for a list"),
        ("a1", {"count_by": ["day"]}, "--count-by is for a list"),
    ],
)
def test_flags_that_make_no_sense_together_are_refused(id_, flags, cause):
    with pytest.raises(InputError, match=cause):
        Question.of("actions", id_, flags)


def test_a_released_filter_beside_an_id_gets_only_a_warning(capsys, monkeypatch):
    monkeypatch.setattr("counterfoil.ops.output.logs.begun", lambda: False)
    assert Question.of("actions", "a1", {"status": ["failed"]}).id == "a1"
    assert "--status" in capsys.readouterr().err
