"""A mistake in a question gets a message, and never an answer that looks right."""

from datetime import UTC, date, datetime

import pytest

from counterfoil import InputError
from counterfoil.ledger.formats.units import SECOND, parse_period, parse_since, parse_time
from counterfoil.projections.queries import where

NOW = parse_time("2027-06-01")


@pytest.fixture
def client(project):
    project.configure(
        {"id": "pay", "handler": "builtins:dict", "approval": "args.amount > 1"},
        {"id": "unused", "handler": "builtins:dict"},
    )
    made = project.client()
    made.submit("pay", {"amount": 1, "currency": "usd"}, action_id="a")
    made.submit("pay", {"amount": 2, "currency": "eur"}, action_id="b")
    return made


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("args.amount = 20", "Write == to compare."),
        ("args.amount <> 20", "Write != for"),
        ("args.amount >= 19,99", "decimal point"),
        ("args.note == 'a = b' && attempts > 1", "`and` or `or`"),
        ("args.name == “Ada”", "straight quotes"),
        ("args.name == 'O'Brien'", "not closed"),
        ("run IS NULL", "PATH not exists"),
        ("args.email like '%ada%'", "use `search`"),
        ("args.email == ada@example.com", "Put quotes around text"),
    ],
)
def test_a_condition_that_cannot_be_read_says_what_to_write(source, advice):
    with pytest.raises(InputError, match="`where` cannot be read") as raised:
        where.read(source)
    assert advice in str(raised.value)


def test_a_bare_word_is_text_in_a_filter_as_in_any_other_condition(client):
    def ids(condition):
        return [action.action_id for action in client.actions(where=condition)]

    assert ids("status == queued") == ids("args.currency in [usd, gbp]") == ["a"]
    assert ids("action_id != capability") == ["a", "b"]
    for misspelt in ("stauts == queued", "stauts exists", "attempts < revison"):
        with pytest.raises(InputError, match="Did you mean"):
            ids(misspelt)


def test_every_spelling_of_a_date_is_its_first_moment():
    spellings = ["2026-12-31", "20261231", date(2026, 12, 31), datetime(2026, 12, 31, tzinfo=UTC)]
    assert {parse_since(day, NOW) for day in spellings} == {parse_time("2026-12-31T00:00:00Z")}
    for seconds in ("3600", "20736000", 20261231):
        assert parse_since(seconds, NOW) == NOW - int(seconds) * SECOND


def test_a_period_from_a_day_until_the_same_day_is_refused(client):
    with pytest.raises(InputError, match="give the next day"):
        list(client.actions(since="2026-12-31", until="2026-12-31"))
    assert parse_period(None, "1970-01-01", NOW) == (0, 0)


def test_an_empty_list_of_receipts_matches_nothing(client):
    assert list(client.actions(receipt=[])) == []
    assert list(client.actions(receipt=[], count_by="status")) == []


def test_a_repeated_option_or_an_unknown_name_gets_a_warning(project, client):
    twice = project.cli("get", "actions", "--search", "usd", "--search=eur", "--json")
    assert [record["action_id"] for record in twice.records] == ["b"]
    assert twice.err == "warning: --search was given 2 times. Only the last counts.\n"
    assert "Did you mean 'pay'?" in project.cli("get", "actions", "--capability", "pai").err
    assert "Did you mean 'default'?" in project.cli("get", "calls", "--tenant", "defualt").err
    sound = ["--capability", "unused", "--status", "queued", "--status", "failed"]
    assert project.cli("get", "actions", *sound).err == ""
