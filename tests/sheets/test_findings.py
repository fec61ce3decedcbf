"""The rule of a comparison, and how a statement is read. No store is needed."""

import shlex
from decimal import Decimal

import pytest

from counterfoil import InputError
from counterfoil.ledger.events.idempotency import idempotency_key
from counterfoil.projections.actions.state import ActionState
from counterfoil.projections.comparison.findings import Entry, Matcher, Period
from counterfoil.projections.comparison.statement import Line, Statement, read_statement


def action(action_id, receipt="", amount=None, status="succeeded", created=150, **more):
    state = ActionState("pay", status, "", "", "", created, receipt_id=receipt, **more)
    return Entry(action_id, 9, state, amount and Decimal(amount))


def compare(rows, *entries, path="args.amount", **more):
    lines = [
        Line(n, id_, amount and Decimal(amount), tuple(cells))
        for n, (id_, amount, *cells) in enumerate(rows, 2)
    ]
    matcher = Matcher(Statement(lines, path, **more), Period(100, 200), "acme")
    lone = list(filter(None, map(matcher.see, entries)))
    for entry in entries:
        if entry.state.status == "unknown":
            matcher.suspect(entry)
    return [*matcher.rows(), *lone]


def words(found):
    return [one.finding for one in found]


def test_each_row_and_each_action_that_no_row_names_gets_a_finding():
    rows = [("r1", "20.10"), ("r2", "5"), ("r3", "1"), ("r1", "20.10"), ("", "2")]
    found = compare(rows, action("a", "r1", "20.1"), action("b", "r2", "5.01"), action("c", "r4"))
    assert [(one.id, one.action_id, one.finding) for one in found] == [
        ("r1", "a", "matched"),
        ("r2", "b", "amount_differs"),
        ("r3", None, "only_in_statement"),
        ("r1", "a", "twice_in_statement"),
        (None, None, "only_in_statement"),
        ("r4", "c", "only_in_ledger"),
    ]


@pytest.mark.parametrize(("row", "ledger"), [(None, "5"), ("5", None), (None, None)])
def test_a_missing_amount_is_never_a_match(row, ledger):
    assert words(compare([("r", row)], action("a", "r", ledger))) == ["amount_differs"]
    assert words(compare([("r", row)], action("a", "r", ledger), path=None)) == ["matched"]


def test_refunds_may_be_negative_but_a_row_against_the_others_differs():
    entries = [action(id_, id_, "5") for id_ in "abc"]
    rows = [("a", "-5"), ("b", "5"), ("c", "-5")]
    assert words(compare(rows, *entries)) == ["matched", "amount_differs", "matched"]
    strict = compare(rows, *entries, signs_must_agree=True)
    assert words(strict) == ["amount_differs", "matched", "amount_differs"]


def test_an_action_outside_the_period_matches_its_row_and_needs_none():
    entries = [action(f"a{time}", f"r{time}", "5", created=time) for time in (98, 99, 100, 200)]
    row, lone = compare([("r99", "5")], *entries)
    assert (row.finding, "outside the period" in row.detail) == ("matched", True)
    assert (lone.action_id, lone.finding) == ("a100", "only_in_ledger")


def test_an_action_that_is_missing_from_the_statement_says_why_it_may_be():
    nameless = action("nameless")
    found = compare([("r", "5")], action("a", "r", "5"), action("b", "r", "5"), nameless)
    assert words(found) == ["matched", *["only_in_ledger"] * 2]
    for one, cause in zip(found[1:], ["same receipt", "no id"], strict=True):
        assert cause in one.detail


def test_an_action_that_had_no_known_effect_needs_no_row():
    entries = [action(status, status, status=status) for status in ("failed", "unknown", "running")]
    assert compare([], *entries, action("copy", "r", origin="cache")) == []


@pytest.mark.parametrize(
    ("status", "word", "may_be"),
    [("running", "pending", ["a"]), ("unknown", "unknown", ["a"]), ("failed", "failed", [])],
)
def test_a_row_for_an_action_that_has_not_succeeded_is_no_match(status, word, may_be):
    (found,) = compare([("r", "5")], action("a", "r", "5", status, unsettled_us=1))
    assert (found.finding, found.action_id, found.may_be) == ("only_in_statement", "a", may_be)
    assert found.detail.endswith(f"it is {word}.")


def test_a_stray_row_points_to_the_unknown_actions_that_it_mentions_or_whose_amount_it_has():
    amounts = {"a": "5", "b": "5", "c": "5", "d": "5", "e": "6"}
    entries = [action(id_, "", amount, "unknown") for id_, amount in amounts.items()]
    entries.append(action("later", "", "5", "unknown", created=200))
    rows = [
        ("r1", "-5"),
        ("r2", "5", "c"),
        ("r3", "1", idempotency_key("acme", "d", 0)),
        ("r4", "7"),
    ]
    assert [one.may_be for one in compare(rows, *entries)] == [["b", "a"], ["c"], ["d"], []]


def test_only_the_newest_few_of_many_unknown_actions_are_named():
    (found,) = compare([("r", "5")], *(action(f"a{n}", "", "5", "unknown") for n in range(50)))
    assert found.may_be == ["a49", "a48", "a47", "a46", "a45"]
    assert "There are more" in found.detail


def test_ids_stay_text_in_a_command():
    (found,) = compare([("$(x) 'y'", "5")], action("-a; b", "", "5", "unknown"))
    command = shlex.split(found.commands[0])
    assert (command[2], command[-3:]) == ("--receipt=$(x) 'y'", ["--", "-a; b", "succeeded"])


@pytest.fixture
def read(tmp_path):
    def read(content, id_="id", amount="gross=args.amount", scale=None):
        (tmp_path / "s.csv").write_text(content)
        return read_statement(tmp_path / "s.csv", id_, amount, scale)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "id,gross\n007,-1234.57\nb,-1000\n",
        'March, 2026\n\nID, Gross ,Note,Note\n007,"($1,234.57)"\nb,"-$1,000"\nTotal,-2234.57\n',
        "\ufeffsep=;\r\n;gross;id\r\n1;-1.234,57 €;007\r\n2;-1.000 €;b\r\n",
    ],
)
def test_a_statement_gives_exact_scaled_amounts_however_it_was_saved(read, content):
    lines = read(content, scale=100).lines
    assert [(line.id, str(line.amount)) for line in lines] == [("007", "-123457"), ("b", "-100000")]


def test_a_row_that_has_an_id_is_never_taken_for_a_total(read):
    assert [line.id for line in read("shop,id,gross\nTotal,a,1\nTotal,,1\n").lines] == ["a"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('id,gross\na,"1,000"\n', {}, "row 2, column 'gross': '1,000' could be"),
        ("id,gross\n1.2E+15,1\n", {}, "row 2, column 'id': .*rounded"),
        ("Title\nsid;gross\na;1\n", {}, "row 2: no column is named 'id'. Did you mean 'sid'"),
        ("id,id,gross\na,b,1\n", {}, "2 columns are named 'id'"),
        ("id,gross\n", {"amount": "gross"}, "COLUMN=PATH"),
        ("id,gross\n", {"amount": "gross=amount"}, "starts with args"),
        ("id,gross\n", {"amount": None, "scale": 100}, "give `amount` too"),
        *(("id,gross\n", {"scale": bad}, "other than 0") for bad in (0, "x", "nan", "1e999")),
    ],
)
def test_a_doubtful_statement_or_option_is_refused(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)
