"""An argument of the wrong type is named in an InputError, never met as a TypeError inside."""

import pytest

from counterfoil.ledger import InputError
from counterfoil.workers import Sandbox, Toolbox, Worker

WRONG = [object(), 1.5j, [object()], {1: 2}, b"bytes", {1}]


def fine(order: int): ...


def outside(make):
    def start(**sections):
        make(**sections).start()

    yield from (lambda v, name=name: Toolbox(**{name: v}) for name in ("config", "url", "tenant"))
    for name in ("actor", "budgets", "capabilities", "notify", "sources", "rules", "runs"):
        yield lambda v, name=name: start(**{name: v})
    for name in ("id", "wait", "reconcile", "cost", "approval", "action_id", "input_schema"):
        yield lambda v, name=name: make().tool(fine, **{name: v})
    yield lambda v: make().tool(v)
    yield lambda v: make().run(v).__enter__()
    yield lambda v: make().bind(v, "r")
    yield lambda v: make().bind(fine, v)
    yield lambda v: Sandbox(v)
    yield lambda v: Sandbox(make(), v)
    yield lambda v: Sandbox(make(), network=v)
    yield lambda v: Worker(v)


def test_toolbox_and_sandbox_turn_down_values_of_the_wrong_type(make_tools):
    tools = make_tools()
    tool = tools.tool(fine)
    with Sandbox(tools) as box:
        inside = [
            box.advance,
            box.lose_reply,
            lambda v: box.lose_reply(tool, v),
            lambda v: box.replace(v, fine),
            lambda v: box.replace(tool, v),
            lambda v: box.replace(tool, reconcile=v),
        ]
        for call in (*outside(make_tools), *inside):
            for value in WRONG:
                with pytest.raises(InputError):
                    call(value)


@pytest.mark.parametrize("sections", [{"notify": 5}, {"notify": [5]}, {"sources": "stripe"}])
def test_a_section_of_the_wrong_shape_is_named(make_tools, sections):
    with pytest.raises(InputError, match=next(iter(sections))):
        make_tools(**sections).start()


def test_a_stand_in_with_no_signature_is_turned_down(tools):
    tool = tools.tool(fine)
    with Sandbox(tools) as box, pytest.raises(InputError, match="function of your own"):
        box.replace(tool, dict)
