import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.ledger import ConfigError, InputError, StoreUnavailable
from counterfoil.workers import Context, Failed, Pending, Retry, Toolbox
from support import eventually
from support.project import reaches


def test_callers_that_race_or_reword_have_one_effect(make_tools, server):
    tools, effects = make_tools(url=server.url), []

    @tools.tool(action_id="email-{args.order}")
    def email(order: int, text: str):
        effects.append(text)
        return {"sent": True}

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: email(7, "Hello"), range(16)))
    reworded = email(7, "Hi")

    assert [(a["status"], a["output"]) for a in answers] == [("succeeded", {"sent": True})] * 16
    assert reworded["status"] == "refused" and "other values for text" in reworded["message"]
    assert effects == ["Hello"]


def test_an_effect_with_no_run_and_no_template_is_refused_with_the_way_out(tools):
    answer = tools.tool(lambda: 1, id="act")()
    assert answer["status"] == "refused" and "with tools.run(" in answer["message"]
    with pytest.raises(InputError, match="run is empty"), tools.run(" "):
        pass


def test_each_thread_and_task_has_its_own_run_and_a_nested_tool_inherits_it(tools):
    @tools.tool
    def inner(ctx: Context):
        return ctx.run

    @tools.tool
    async def outer():
        return (await asyncio.to_thread(inner))["output"]

    together = threading.Barrier(2)

    def in_thread(run):
        with tools.run(run):
            together.wait()
            return inner()["output"]

    async def in_task(run):
        with tools.run(run):
            await asyncio.sleep(0)
            return (await asyncio.create_task(outer()))["output"]

    async def tasks():
        return await asyncio.gather(in_task("c"), in_task(4))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(in_thread, "ab")) == ["a", "b"]
    assert asyncio.run(tasks()) == ["c", "4"]


def test_an_async_tool_runs_on_the_programs_own_loop_now_or_after_approval(tools):
    loops = []

    @tools.tool(action_id="a-{args.n}", approval="args.n > 1")
    async def act(n: int):
        loops.append(asyncio.get_running_loop())

    async def main():
        await act(1)
        async with tools:
            assert (await act(2))["status"] == "awaiting_approval"
            tools.client.approve("a-2", by="manager")
            await asyncio.to_thread(tools.client.wait, "a-2")
        return asyncio.get_running_loop()

    assert [asyncio.run(main())] * 2 == loops


def test_an_async_tool_is_performed_when_its_callers_loop_has_gone(tools):
    @tools.tool(action_id="a", approval=True)
    async def act():
        return look()["output"]  # Blocks its loop, which must not be the worker's.

    @tools.tool(effect="none")
    def look():
        return "seen"

    asyncio.run(act())
    tools.client.approve("a", by="manager")
    assert tools.client.wait("a").receipt.output == "seen"


def test_a_caller_that_gives_up_does_not_interrupt_the_effect(tools):
    began, may_end = asyncio.Event(), asyncio.Event()

    @tools.tool(action_id="a")
    async def act():
        began.set()
        await may_end.wait()
        return "done"

    async def main():
        call = asyncio.create_task(act())
        await began.wait()
        call.cancel()
        await asyncio.wait([call])
        may_end.set()
        return await act()

    assert asyncio.run(main())["output"] == "done"


@pytest.mark.parametrize("is_async", [False, True])
def test_only_the_tools_own_word_makes_it_failed(tools, is_async):
    def sync(how: str):
        if how == "strange result":
            return object()
        raise {"declined": Failed("No."), "crash": OSError(), "exit": SystemExit()}[how]

    async def async_(how: str):
        return sync(how)

    act = tools.tool(async_ if is_async else sync, action_id="{args.how}")
    hows = ["declined", "strange result", "crash", "exit"]
    answers = [asyncio.run(act(how)) if is_async else act(how) for how in hows]
    assert [answer["status"] for answer in answers] == ["failed", "unknown", "unknown", "unknown"]


def test_an_async_tool_is_cancelled_at_its_timeout_and_is_unknown(tools):
    @tools.tool(action_id="a", timeout="500ms")
    async def hang():
        await asyncio.Event().wait()

    assert asyncio.run(hang())["status"] == "unknown"
    assert tools.client.action("a").reason == "timeout"


def test_a_call_waits_through_retries_but_no_longer_than_wait(tools):
    @tools.tool(action_id="a", retry={"backoff": "1ms"})
    def flaky(ctx):
        if ctx.attempt < 3:
            raise Retry("Busy.")
        return ctx.attempt

    slow = tools.tool(lambda: Pending(), id="slow", action_id="b", wait="50ms")
    assert flaky()["output"] == 3
    assert slow()["status"] in ("queued", "running")


def test_a_store_that_dies_after_the_effect_gives_unknown_and_no_error(make_tools, server):
    tools = make_tools(url=server.url, workers={"drain": 0})

    @tools.tool(action_id="a", wait="500ms")
    def act():
        server.kill()

    answer = eventually(lambda: (found := act())["status"] not in ("queued", "running") and found)
    assert answer["status"] == "unknown" and "may have happened" in answer["message"]


def test_a_store_that_was_never_reached_raises(make_tools, tmp_path):
    act = make_tools(url=f"unix://{tmp_path}/none").tool(lambda: 1, id="act", action_id="a")
    with pytest.raises(StoreUnavailable):
        act()


def test_a_tool_added_later_works_and_an_attempt_in_hand_goes_on(make_tools):
    tools, may_end = make_tools(workers={"drain": 0}), threading.Event()
    first = tools.tool(lambda: may_end.wait(), id="first", action_id="a")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(first)
        eventually(lambda: list(tools.client.actions(status="running")))
        try:
            assert tools.tool(lambda: 2, id="second", action_id="b")()["output"] == 2
        finally:
            may_end.set()
        assert waiting.result()["status"] == "succeeded"


def test_closing_records_what_is_in_hand_and_a_later_call_starts_again(make_tools, server):
    tools, may_end = make_tools(url=server.url), threading.Event()
    act = tools.tool(lambda: may_end.wait(), id="act", action_id="a", wait=0)
    act()
    reaches(tools.client, "a", "running")
    closing = threading.Thread(target=tools.close)
    closing.start()
    may_end.set()
    closing.join()
    assert act()["status"] == "succeeded"


def test_budgets_need_no_yaml(make_tools):
    tools = make_tools(budgets=[{"id": "all", "limits": {"usd": 30}}])
    pay = tools.tool(lambda n: n, id="pay", action_id="{args.n}", cost={"usd": "args.n"})
    assert [pay(n)["status"] for n in (20, 15, 10)] == ["succeeded", "refused", "succeeded"]
    assert tools.client.budget("all").spent["usd"] == 30
    with pytest.raises(ConfigError, match="Did you mean 'budgets'"):
        Toolbox(budget=[])


def test_a_file_and_tools_work_together_and_the_file_wins(make_tools, bare):
    bare.handlers("def echo(args): return args")
    bare.configure(
        {"id": "echo", "handler": "handlers:echo", "effect": "none"},
        {"id": "pay", "approval": "args.n > 5"},
        budgets=[{"id": "all", "limits": {"actions": 9}}],
    )
    tools = make_tools(config=bare.config, budgets=[{"id": "all", "limits": {"actions": 0}}])
    pay = tools.tool(lambda n: n, id="pay", action_id="pay-{args.n}", approval=False)

    assert [pay(n)["status"] for n in (1, 6)] == ["succeeded", "awaiting_approval"]
    tools.client.submit("echo", {"a": 1}, action_id="e")
    assert tools.client.wait("e").receipt.output == {"a": 1}
    with pytest.raises(ConfigError, match="with its own `handler`"):
        tools.tool(lambda: 1, id="echo")


def test_run_limits_and_rules_need_no_yaml(make_tools):
    rules = [
        {"id": "large", "priority": 1, "when": "args.n > 5", "action": "REJECT"},
        {"id": "rest", "priority": 2, "when": True, "action": "ACCEPT"},
    ]
    pack = {"rulepack": {"id": "PAY", "version": 1, "rules": rules}}
    tools = make_tools(runs={"limits": {"tool_calls": 2}}, rules=[pack])
    pay = tools.tool(lambda n: n, id="pay")
    with tools.run("r"):
        answers = [pay(n) for n in (9, 1, 2, 3)]
    assert [a["status"] for a in answers] == ["refused", "succeeded", "succeeded", "refused"]
    assert "large" in answers[0]["message"] and "tool_calls" in answers[3]["message"]


def test_a_tool_can_notify_from_when_it_is_declared(make_tools, caplog):
    notify = [{"when": ["awaiting_approval"], "capability": "tell", "args": {"link": "{link}"}}]
    tools, told = make_tools(notify=notify, console_url="https://ledger.example"), []
    pay = tools.tool(lambda n: n, id="pay", action_id="pay-{args.n}", approval=True)
    pay(1)
    assert "No one is notified through 'tell'" in caplog.text

    tools.tool(lambda link: told.append(link), id="tell")
    pay(2)
    assert eventually(lambda: told) == ["https://ledger.example/action?id=pay-2"]
