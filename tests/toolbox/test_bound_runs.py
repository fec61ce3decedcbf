"""A framework may call tools on threads of its own, which `with tools.run` does not reach."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.ledger import InputError
from counterfoil.workers import Context

LIMITED = {"limits": {"tool_calls": 2}}


def on_another_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def pay(n: int, ctx: Context):
    """Pay a bill."""
    return ctx.run


def test_a_bound_tool_keeps_its_run_and_its_limits_on_any_thread(make_tools, caplog):
    tools = make_tools(runs=LIMITED)
    tool = tools.tool(pay, action_id="pay-{args.n}")
    with tools.run("ticket-1"):
        first, second = tools.bind(tool), tools.bind(tool, 2)

    with tools.run("another"):
        assert first(0)["output"] == "ticket-1"
    assert [on_another_thread(first, n)["status"] for n in (1, 2)] == ["succeeded", "refused"]
    assert on_another_thread(second, 3)["output"] == "2"
    assert (first.__name__, first.__doc__) == ("pay", "Pay a bill.")
    assert inspect.signature(first) == inspect.signature(tool)
    assert not caplog.messages


def test_an_async_tool_stays_async_when_it_is_bound(tools):
    @tools.tool
    async def where(ctx: Context):
        return ctx.run

    bound = tools.bind(where, "r")
    assert inspect.iscoroutinefunction(bound)
    assert on_another_thread(asyncio.run, bound())["output"] == "r"


def test_binding_needs_a_run(tools):
    with pytest.raises(InputError, match="bind needs a run"):
        tools.bind(tools.tool(pay))


@pytest.mark.parametrize("limits", ["in the config", "on the run", None])
def test_a_call_with_no_run_is_warned_of_once_where_runs_have_limits(make_tools, caplog, limits):
    tools = make_tools(runs=LIMITED if limits == "in the config" else {})
    tool = tools.tool(pay, action_id="pay-{args.n}")
    if limits == "on the run":
        tools.client.limit_run("r", {"tool_calls": 2})
    with tools.run("r"):
        tool(0)
        assert [on_another_thread(tool, n)["status"] for n in (1, 2)] == ["succeeded"] * 2
    assert len(caplog.messages) == bool(limits)
    assert all("threads" in text and "tools.bind" in text for text in caplog.messages)


def test_the_refusal_of_a_call_that_needs_its_run_names_threads(tools):
    with tools.run("r"):
        answer = on_another_thread(tools.tool(pay), 1)
    assert answer["status"] == "refused"
    assert "threads" in answer["message"] and "tools.bind" in answer["message"]
