"""Statements in the layouts of Stripe's balance report and Twilio's message log."""

import asyncio
import csv
import shlex
from decimal import Decimal

import pytest

from counterfoil import AsyncClient, InputError
from support import eventually

HANDLERS = """
def refund(args):
    if args.get("then") == "lose":
        raise ConnectionError("The reply was lost.")
    if args.get("then") == "wait":
        return Pending(id=f"re_{args['order']}")
    return Receipt(id=f"re_{args['order']}")

def text(args):
    return Receipt(id=f"SM{args['n']:032x}", output={"price": args["price"]})
"""
CAPABILITIES = [
    {"id": "refund", "handler": "handlers:refund"},
    {"id": "other", "handler": "handlers:refund"},
    {"id": "text", "handler": "handlers:text"},
]
STRIPE = """\
balance_transaction_id,created_utc,currency,gross,fee,net,reporting_category,source_id,description
txn_0,2026-03-01 00:00:01,usd,-0.07,0.00,-0.07,refund,re_0,REFUND FOR CHARGE
txn_1,2026-03-02 09:00:00,usd,-19.99,0.00,-19.99,refund,re_1,"REFUND FOR CHARGE (Hat, red)"
txn_2,2026-03-02 09:00:00,usd,-25.00,0.00,-25.00,refund,re_2,REFUND FOR CHARGE
txn_4,2026-03-03 09:00:00,usd,-4.35,0.00,-4.35,refund,re_4,REFUND FOR CHARGE
txn_5,2026-03-04 09:00:00,usd,-5.00,0.00,-5.00,refund,re_5,REFUND FOR CHARGE
txn_6,2026-03-05 09:00:00,usd,19.99,0.00,19.99,refund_failure,re_1,REFUND FAILURE
txn_7,2026-03-31 23:59:59,usd,-7.00,0.00,-7.00,refund,re_7,REFUND FOR CHARGE
"""
TWILIO = (
    "From,To,Body,Status,SentDate,ApiVersion,NumSegments,ErrorCode,AccountSid,Sid,Direction,"
    "Price,PriceUnit\n"
) + "".join(
    f'+15550100,+15550101,"Hello,\nit is ""done"";",delivered,2026-03-02T09:00:00Z,2010-04-01,'
    f"{n},0,AC1,SM{n:032x},outbound-api,{price},USD\n"
    for n, price in [(1, "-0.0079"), (2, "-0.0158")]
)


def prepare(project, **sections):
    project.handlers(HANDLERS)
    project.configure(*CAPABILITIES, **sections)
    project.worker()
    return project.client()


def finds_all_in_stripes_report(project, client, evict):
    def refund(action_id, order, cents, **more):
        client.submit("refund", {"order": order, "cents": cents, **more}, action_id=action_id)
        return client.wait(action_id, stop_for_person=True).created_at.isoformat()

    # Another capability's receipt must not pass for a refund's.
    client.submit("other", {"order": 4}, action_id="other")
    client.wait("other")
    refund("before", 0, 7)
    refund("long before", 9, 7)
    since = refund("a", 1, 1999)
    client.submit("refund", {"order": 5, "cents": 500, "then": "wait"}, action_id="pending")
    refund("b", 2, 2000)
    refund("c", 3, 300)
    refund("-it's lost", 4, 435, then="lose")
    until = refund("after", 7, 700)
    eventually(lambda: client.action("pending").pending_id)
    evict()
    options = ["--capability", "refund", "--id", "source_id", "--amount", "gross=args.cents"]
    options += ["--scale", "100", "--since", since, "--until", until]
    result = project.cli("compare", project.write("stripe.csv", STRIPE), *options, "--json")
    assert result.code == 1
    assert [(r["id"], r["action_id"], r["finding"], r["may_be"]) for r in result.records] == [
        ("re_3", "c", "only_in_ledger", []),
        ("re_0", "before", "matched", []),
        ("re_1", "a", "matched", []),
        ("re_2", "b", "amount_differs", []),
        ("re_4", None, "only_in_statement", ["-it's lost"]),
        ("re_5", "pending", "only_in_statement", ["pending"]),
        ("re_1", "a", "twice_in_statement", []),
        ("re_7", "after", "matched", []),
    ]
    return options


def test_a_statement_is_compared_with_actions_that_have_left_redis(shop):
    client = prepare(shop.project, store={"history": shop.history_url})
    finds_all_in_stripes_report(shop.project, client, shop.evict)


def test_with_no_history_the_findings_are_the_same_and_their_commands_settle_the_actions(project):
    client = prepare(project)
    options = finds_all_in_stripes_report(project, client, evict=lambda: None)
    table = project.cli("compare", "stripe.csv", *options).out
    assert "The statement has -2500, and the ledger has 2000." in table
    sheet = project.cli("compare", "stripe.csv", *options, "--csv")
    rows = {row["id"]: row for row in csv.DictReader(sheet.out[1:].splitlines())}
    assert (sheet.code, rows["re_2"]["statement_amount"]) == (1, "-2500")
    wrong = ["--capability", "refund", "--id", "balance_transaction_id"]
    assert "No row has an action's receipt" in project.cli("compare", "stripe.csv", *wrong).err
    assert "No row has" not in sheet.err
    assert rows["re_5"]["commands"] == table.splitlines()[-1].strip()
    for line in table.splitlines()[-2:]:
        assert project.cli(*shlex.split(line)[1:]).code == 0
    found = client.compare(
        project.folder / "stripe.csv",
        capability="refund",
        id="source_id",
        amount="gross=args.cents",
        scale=-100,
    )
    matched = {one.action_id: one.ledger_amount for one in found if one.finding == "matched"}
    assert matched == {"before": 7, "a": 1999, "-it's lost": 435, "pending": 500, "after": 700}


def test_twilios_log_matches_the_prices_in_the_outputs(project):
    client = prepare(project)
    for n, price in [(1, "-0.00790"), (2, -0.0158)]:
        client.wait(client.submit("text", {"n": n, "price": price}, action_id=f"t{n}").action_id)
    file = project.write("twilio.csv", TWILIO)
    options = {"capability": "text", "id": "sid", "amount": "Price=output.price"}
    result = project.cli("compare", file, *(f"--{key}={value}" for key, value in options.items()))
    assert (result.code, result.out.splitlines()[-1]) == (0, "2 matched")

    async def amounts():
        async with AsyncClient(project.config, project.url) as other:
            return [one.statement_amount async for one in other.compare(file, **options)]

    assert asyncio.run(amounts()) == [Decimal("-0.0079"), Decimal("-0.0158")]
    with pytest.raises(InputError, match="Did you mean 'text'"):
        list(client.compare(file, capability="txt", id="sid"))
    with pytest.raises(InputError, match="period is empty"):
        list(client.compare(file, **options, since="1d", until="2d"))


def test_a_receipt_that_the_ledger_named_itself_can_be_matched_too(project):
    project.configure({"id": "note", "handler": "builtins:dict"})
    project.worker()
    client = project.client()
    first, second = (client.wait(client.submit("note", action_id=n).action_id) for n in "ab")
    project.write("ours.csv", f"id\n{first.receipt.id}\n")
    found = client.compare(project.folder / "ours.csv", capability="note", id="id")
    assert [(one.id, one.finding) for one in found] == [
        (second.receipt.id, "only_in_ledger"),
        (first.receipt.id, "matched"),
    ]
