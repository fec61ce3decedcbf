import enum
import inspect
import socket
import typing
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from counterfoil.ledger import ConfigError
from counterfoil.workers import Context, Pending, Receipt, Sandbox
from counterfoil.workers.toolbox.toolbox import registry_of


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    city: str
    floor: int | None = None


class Card(BaseModel):
    kind: Literal["card"] = "card"


class Cash(BaseModel):
    kind: Literal["cash"] = "cash"


@pytest.fixture
def box(tools):
    with Sandbox(tools) as box, tools.run("r"):
        yield box


def test_the_function_gets_its_own_types_back_from_the_stored_args(tools, box):
    got = []

    @tools.tool(action_id="ship-{args.speed}", cost={"usd": "args.price"})
    def ship(to: Address, on: date, price: Decimal, tags: set[str], speed: Speed = Speed.SLOW):
        got.append((to, on, price, tags, speed, to.model_fields_set))

    answer = ship({"city": "Oslo"}, "2027-01-02", Decimal("19.99"), tags={"b", "c", "a"})

    assert answer["status"] == "succeeded"
    to, on = Address(city="Oslo"), date(2027, 1, 2)
    assert got == [(to, on, Decimal("19.99"), {"a", "b", "c"}, Speed.SLOW, {"city"})]
    assert box.client.action("ship-slow").args == {
        "to": {"city": "Oslo"},
        "on": "2027-01-02",
        "price": 19.99,
        "tags": ["a", "b", "c"],
        "speed": "slow",
    }


def test_one_call_spelled_in_several_ways_is_one_action(tools, box):
    effects = []

    @tools.tool
    def refund(order: int, amount: float = 5):
        effects.append(order)

    for answer in (refund(7), refund(order="7"), refund(amount=5.0, order=7)):
        assert answer["status"] == "succeeded"
    assert effects == [7]


def test_a_framework_sees_the_name_docstring_and_parameters_but_no_context(tools, box):
    @tools.tool(id="refund.issue")
    def refund(call: "Context", order: "Annotated[int, Field(gt=0)]", note: str = "") -> Receipt:
        """Refund ${amount}
        of an order.

        More.
        """
        return Receipt(id="re_1", output=[call.tenant, call.run, order])

    assert refund.__name__ == "refund" and refund.__doc__.startswith("Refund ${amount}")
    assert list(inspect.signature(refund).parameters) == ["order", "note"]
    assert typing.get_type_hints(refund) == {
        "order": int,
        "note": str,
        "return": dict[str, typing.Any],
    }
    assert refund(7)["output"] == ["default", "r", 7]
    capability = registry_of(tools).plan().config.by_id["refund.issue"]
    assert capability.description == "Refund ${amount} of an order."
    assert list(capability.input_schema.document["properties"]) == ["order", "note"]
    assert capability.input_schema.document["required"] == ["order"]


def test_every_kind_of_parameter_and_callable_works(tools, box):
    class Shop:
        def sell(self, schema, /, _json: int = Field(3), *, model_id="m", **more):
            return [schema, _json, model_id, more]

        async def __call__(self, what: str):
            return what

    def pay(key, by: Annotated[Card | Cash, Field(discriminator="kind")]) -> Receipt | Pending:
        return [key, by.kind]

    assert tools.tool(Shop().sell)((1, 2), p0=4)["output"] == [[1, 2], 3, "m", {"p0": 4}]
    assert tools.tool(partial(pay, "k"), id="pay")(Cash())["output"] == ["k", "cash"]
    assert inspect.iscoroutinefunction(tools.tool(Shop()))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "args.on: Field required"),
        ({"on": "private words"}, "args.on: Input should be a valid date"),
        ({"on": "2027-01-02", "of": 1}, "args.of: Extra inputs"),
        ({"on": "2027-01-02", "more": object()}, "cannot be stored as JSON"),
        ({"on": "2027-01-02", "more": date.max}, "args.more would not reach"),
        ({"on": "2027-01-02", "more": "x" * 2**21}, "limit of 1 MiB"),
        ({"on": "2027-01-02", "more": float("nan")}, "args.more"),
        ({"on": "2027-01-02", "cents": 3}, "args.cents would not reach"),
        ({"on": "2027-01-02", "pin": "private words"}, "args.pin would not reach"),
    ],
)
def test_args_that_do_not_fit_are_refused_and_logged(tools, box, given, cause):
    @tools.tool
    def book(
        on: date,
        more=None,
        cents: Annotated[int, AfterValidator(lambda usd: usd * 100)] = 0,
        pin: SecretStr | None = None,
    ):
        raise AssertionError

    answer = book(**given)

    assert answer["status"] == "refused" and cause in answer["message"]
    assert "private words" not in answer["message"]
    (action,) = box.client.actions()
    assert (action.reason, action.attempts) == ("arguments_invalid", 0)


def test_stored_args_that_the_function_cannot_take_fail_without_calling_it(tools, box):
    @tools.tool
    def book(on: date):
        raise AssertionError

    box.client.submit("book", {"on": "soon"}, action_id="a")
    box.drain()
    action = box.client.action("a")
    assert action.status == "failed" and "was not called" in action.detail


def takes_socket(link: socket.socket): ...
def takes_function(then: Callable[[], None]): ...
def returns_socket() -> list[socket.socket]: ...
def takes_many(*orders): ...
def unbound(self, order): ...
def names_nothing(order: "Absent"): ...  # noqa: F821
def fine(order: int): ...
def generates():
    yield


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (takes_socket, {}, "parameter 'link' is a socket.socket, which JSON cannot hold"),
        (takes_function, {}, "parameter 'then'"),
        (returns_socket, {}, "it returns a list"),
        (takes_many, {}, "Take a list"),
        (unbound, {}, "bound method"),
        (names_nothing, {}, "the type of 'order' cannot be found"),
        (generates, {}, "generator"),
        ("refund.issue", {}, "`id=...`"),
        (fine, {"aproval": True}, "Did you mean 'approval'?"),
        (fine, {"timeout": "soon"}, "timeout: 'soon' is not a duration"),
        (fine, {"wait": "soon"}, "not a duration"),
        (fine, {"approval": lambda args: True}, "cannot be a function"),
        (fine, {"action_id": "a-{args.ordr}"}, "Did you mean 'order'?"),
        (fine, {"approval": "args.amount > 1"}, "args.amount is not a parameter"),
        (fine, {"cost": {"usd": "args.amount"}}, "args.amount is not a parameter"),
        (fine, {"handler": "a:b"}, "Remove `handler`"),
        (fine, {"reconcile": lambda ordr: None}, "Did you mean 'order'?"),
        (fine, {"isolation": "process"}, "top level of a file"),
        (lambda: 1, {}, "is not a name"),
    ],
)
def test_what_cannot_work_is_refused_at_decoration(tools, function, options, cause):
    with pytest.raises(ConfigError) as raised:
        tools.tool(function, **options)
    assert cause in str(raised.value)


def test_options_take_python_values(tools):
    tools.tool(fine, timeout=timedelta(minutes=2), cost={"usd": Decimal("0.5")})
    capability = registry_of(tools).plan().config.by_id["fine"]
    assert (capability.timeout_us, capability.cost) == (120_000_000, {"usd": 500_000})


def test_a_function_may_be_declared_again_but_a_second_closure_may_not(tools):
    tools.tool(fine)
    tools.tool(fine)

    def for_customer(customer):
        @tools.tool
        def greet():
            return customer

    for_customer("one")
    with pytest.raises(ConfigError, match="has a tool of that id"):
        for_customer("another")


@pytest.mark.filterwarnings("error")
def test_a_default_that_json_cannot_hold_is_left_to_python(tools, box):
    unset = object()

    @tools.tool
    def search(limit: int = None, after=unset, page: int = 1):  # noqa: RUF013
        return [limit, after is unset, page]

    assert search()["output"] == search(None, unset, 1)["output"] == [None, True, 1]
    assert [action.args for action in box.client.actions()] == [{"page": 1}]


def test_what_a_partial_fixes_is_neither_logged_nor_open_to_the_model(tools, box):
    def pay(amount: int, key: str, **more):
        return key == "a secret"

    tool = tools.tool(partial(pay, key="a secret"), id="pay")
    assert tool(1)["output"] is tool(1, key="the model's")["output"] is True
    assert "key" not in inspect.signature(tool).parameters
    assert "a secret" not in str([registry_of(tools).plan().document, *box.client.actions()])


def test_a_tools_pattern_takes_every_letter_that_pydantic_takes(tools):
    @tools.tool(effect="none")
    def greet(name: Annotated[str, Field(pattern=r"^\w+$")]) -> str:
        return name

    assert greet(name="Zoë")["output"] == "Zoë"
    assert greet(name="two words")["status"] == "refused"
