"""A notebook cell that is run again: the newest definition in the process takes the calls."""

import pytest

from counterfoil.producers import Client
from counterfoil.workers import Sandbox
from support.project import reaches

CELL = """
@tools.tool(action_id="a-{{args.n}}", approval="args.n >= {asks_from}")
def act(n: int):
    return {version}
"""


@pytest.fixture
def notebook(server, make_tools):
    names = {"__name__": "__main__"}

    def run_cell(version, *, new_toolbox, asks_from=100, **arguments):
        if new_toolbox:
            names["tools"] = make_tools(**{"url": server.url, **arguments})
        exec(CELL.format(version=version, asks_from=asks_from), names)
        return names["tools"], names["act"]

    return run_cell


@pytest.mark.parametrize("new_toolbox", [False, True])
def test_the_newest_function_takes_every_call_even_of_a_tool_kept_from_before(
    notebook, new_toolbox, caplog
):
    _, kept = notebook(1, new_toolbox=True)
    assert kept(0)["output"] == 1
    _, act = notebook(2, new_toolbox=new_toolbox, asks_from=50)

    assert kept(1)["output"] == 2
    assert [call(n)["output"] for n in range(2, 8) for call in (act, kept)] == [2] * 12
    assert kept(50)["status"] == "awaiting_approval"
    assert not caplog.messages


@pytest.mark.parametrize("new_toolbox", [False, True])
def test_an_approval_that_comes_before_any_call_runs_the_newest_function(
    notebook, server, new_toolbox
):
    assert notebook(1, new_toolbox=True)[1](100)["status"] == "awaiting_approval"
    notebook(2, new_toolbox=new_toolbox)
    with Client(url=server.url) as client:
        client.approve("a-100", by="manager")
        assert reaches(client, "a-100", "succeeded").receipt.output == 2


@pytest.mark.parametrize("elsewhere", [{"tenant": "bolt"}, {"url": "memory://other"}])
def test_a_toolbox_of_another_tenant_or_store_replaces_nothing(notebook, elsewhere):
    _, first = notebook(1, new_toolbox=True, tenant="acme")
    _, second = notebook(2, new_toolbox=True, **{"tenant": "acme", **elsewhere})
    assert [first(1)["output"], second(1)["output"], first(2)["output"]] == [1, 2, 1]


def test_a_sandbox_runs_its_own_toolboxs_function(notebook):
    tools, act = notebook(1, new_toolbox=True)
    notebook(2, new_toolbox=True)
    with Sandbox(tools):
        assert act(1)["output"] == 1


def test_of_two_closures_the_newer_performs_only_while_it_is_at_work(server, make_tools, caplog):
    def make(key, **options):
        tools = make_tools(url=server.url)
        return tools, tools.tool(lambda n: key, id="act", action_id="a-{args.n}", **options)

    (_, older), (tools, newer) = make("older", approval="args.n == 99"), make("newer")
    assert older(0)["output"] == "older"
    assert [call(n)["output"] for n in range(1, 7) for call in (newer, older)] == ["newer"] * 12
    assert older(99)["status"] == "awaiting_approval"  # It keeps its own terms.
    (warning,) = caplog.messages
    assert "Two Toolboxes" in warning and "`tenant`" in warning
    tools.close()
    assert older(7)["output"] == "older"


def test_a_method_whose_class_is_defined_again_replaces_the_earlier_one(tools):
    for version in (1, 2):
        names = {"__name__": "__main__"}
        exec(f"class Shop:\n def sell(self): return {version}", names)
        assert tools.tool(names["Shop"]().sell, effect="none")()["output"] == version
