"""A value reaches the tool as it was passed, or the call is refused."""

import enum
import uuid
from datetime import datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field, PlainSerializer

from counterfoil.workers import Pending, Receipt, Sandbox


class Rate(enum.Enum):
    LOW = 0.5


class Line(BaseModel):
    price: Decimal = Field(alias="unitPrice")


@pytest.fixture
def box(tools):
    with Sandbox(tools) as box, tools.run("r"):
        yield box


DECIMALS = ["10.50", "10", "10.0", "0.00", "-0.0", "1E+3", "1E-30", "1E+400", "1" * 30 + ".10"]
VALUES = [
    *((Decimal, Decimal(text)) for text in DECIMALS),
    (Annotated[Decimal, Field(gt=0, decimal_places=2)], Decimal("10.50")),
    (Decimal | None, Decimal("10.50")),
    (float | Decimal, Decimal("10.50")),
    (tuple[Decimal, int], (Decimal("1.10"), 2)),
    (set[Decimal], {Decimal("1.10")}),
    (dict[int, list[Line]], {1: [Line(unitPrice=Decimal("2.00"))]}),
    (dict[Decimal, Decimal], {Decimal("1.0"): Decimal("2.00")}),
    (Rate, Rate.LOW),
    (int, 10**30),
    (float, 0.1 + 0.2),
    (bytes, "é\0".encode()),
    (uuid.UUID, uuid.UUID(int=1)),
    (timedelta, timedelta(days=-400, microseconds=1)),
    (time, time(1, 2, 3, 4)),
    (datetime, datetime(2027, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=5, minutes=30)))),
]


def test_a_value_reaches_the_tool_as_it_was_passed(tools, box):
    got, calls = [], []
    for number, (kind, _) in enumerate(VALUES):

        def take(value: kind):
            got.append(value)

        calls.append(tools.tool(take, id=f"take{number}"))
    for call, (kind, value) in zip(calls, VALUES, strict=True):
        assert call(value)["status"] == "succeeded", kind
    assert [(type(v), str(v)) for v in got] == [(type(v), str(v)) for _, v in VALUES]


class Charge(BaseModel):
    cents: int
    pin: str = Field("", exclude=True)


class Refund(BaseModel):
    cents: int


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Charge | Refund, Refund(cents=1)),
        (list[Charge], [Charge(cents=1, pin="1234")]),
        (Annotated[float, PlainSerializer(round)], 1.4),
    ],
)
def test_a_value_that_would_arrive_as_another_is_refused(tools, box, kind, value):
    def take(value: kind): ...

    assert "args.value would not reach" in tools.tool(take)(value)["message"]


def test_a_time_in_the_hour_that_a_clock_repeats_keeps_its_instant(tools, box):
    @tools.tool
    def book(at: datetime):
        return at

    twice = datetime(2027, 10, 31, 2, 30, tzinfo=ZoneInfo("Europe/Oslo"))
    assert [book(twice.replace(fold=fold))["output"][-6:] for fold in (0, 1)] == [
        "+02:00",
        "+01:00",
    ]


def test_a_decimal_keeps_its_scale_as_a_default_after_approval_and_in_a_look_up(tools, box):
    seen = []

    def look_up(amount, fee):
        return Receipt(output=[amount, fee])

    @tools.tool(action_id="{args.amount}", approval="args.amount == 10.5", reconcile=look_up)
    def pay(amount: Decimal, fee: Decimal = Decimal("0.30")):
        seen.append(f"{amount} {fee}")
        return Pending()

    assert pay(Decimal("10.50"))["status"] == "awaiting_approval"
    assert box.client.approve("10.5", by="manager").args == {"amount": 10.5, "fee": 0.3}
    assert pay(Decimal("10.5"))["output"] == ["10.50", "0.30"]
    assert seen == ["10.50 0.30"]


def test_an_amount_is_one_request_however_it_is_written(tools, box):
    @tools.tool
    def pay(amount: Decimal):
        return amount

    box.client.submit("pay", {"amount": 7.5}, run="r")
    amounts = [Decimal("10.50"), Decimal("10.5"), 10.5, "10.500", Decimal("7.50")]
    assert [pay(amount)["output"] for amount in amounts] == ["10.50"] * 4 + ["7.5"]


def test_costs_conditions_and_rules_read_a_decimal_that_no_float_holds(make_tools):
    rule = {"id": "large", "priority": 1, "when": "args.amount > 200", "action": "REJECT"}
    pack = {"rulepack": {"id": "PAY", "version": 1, "rules": [rule]}}
    tools = make_tools(budgets=[{"id": "all", "limits": {"usd": 900}}], rules=[pack])

    @tools.tool(approval="args.amount > 100", cost={"usd": "args.amount"})
    def pay(amount: Decimal):
        return amount

    with Sandbox(tools) as box, tools.run("r"):
        assert pay(Decimal(10) / 3)["output"] == "3.333333333333333333333333333"
        assert box.client.budget("all").spent["usd"] == 3.333334
        assert pay(Decimal("100.00000000000000000001"))["status"] == "awaiting_approval"
        assert "large" in pay(Decimal("200.00000000000000000001"))["message"]
