"""Sheets through the command line and the clients, to a handler that notes each payment."""

import asyncio

import pytest

from counterfoil import AsyncClient

SCHEMA = {"properties": {"order": {"type": "integer"}, "amount": {"type": "number"}}}


@pytest.fixture
def shop(project):
    project.handlers("def pay(args): note(json.dumps(args, sort_keys=True))")
    project.configure({"id": "pay", "handler": "handlers:pay", "input_schema": SCHEMA})
    return project


@pytest.mark.parametrize(("column", "ids"), [("action_id", "ab"), ("run", "mm")])
def test_a_sheet_pays_once_although_it_was_sorted_and_saved_again(shop, column, ids):
    shop.write("a.csv", f"{column},order,amount\n{ids[0]},7,1234.5\n{ids[1]},8,1000\n")
    again = f"March\r\nAmount;Order;{column}\r\n1.000,00;8;{ids[1]}\r\n1.234,50;7;{ids[0]}\r\n"
    first = shop.cli("execute", "a.csv", "--capability", "pay", "--json")
    second = shop.cli("execute", "-", "--capability", "pay", "--json", stdin=again.encode())
    assert (first.code, second.code) == (0, 0)
    assert [record["replayed"] for record in first.records + second.records] == [0, 0, 1, 1]
    assert sorted(shop.notes()) == [
        '{"amount": 1000, "order": 8}',
        '{"amount": 1234.5, "order": 7}',
    ]


def test_one_doubtful_row_exits_2_and_nothing_is_submitted(shop):
    shop.write("a.csv", 'action_id,amount\na,5\nb,"1,000"\n')
    result = shop.cli("submit", "a.csv", "--capability", "pay")
    assert result.code == 2
    assert "a.csv, row 3, column 'amount': '1,000' could be 1000 or 1" in result.err
    assert list(shop.client().actions()) == []


def test_a_sheet_needs_a_declared_capability_and_other_files_take_none(shop):
    shop.write("a.csv", "action_id,amount\na,5\n")
    for arguments, message in [
        (["a.csv"], "say with --capability"),
        (["a.csv", "--capability", "pai"], "Did you mean 'pay'"),
        (["a.jsonl", "--capability", "pay"], "--capability is for CSV"),
    ]:
        result = shop.cli("submit", *arguments)
        assert (result.code, message in result.err) == (2, True), result.err


def test_both_clients_submit_a_sheet_and_an_id_on_two_equal_rows_is_one_action(shop):
    file = shop.write("a.csv", "action_id,amount\na,5\na,5.00\n")
    answers = shop.client().submit_sheet(file, capability="pay")
    assert [(a.args, a.replayed) for a in answers] == [
        ({"amount": 5}, False),
        ({"amount": 5}, True),
    ]

    async def again():
        async with AsyncClient(shop.config, shop.url) as client:
            return await client.submit_sheet(file, capability="pay")

    assert [action.replayed for action in asyncio.run(again())] == [True, True]
