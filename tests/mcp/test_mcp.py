import json
import subprocess
import sys

import pytest

from support import eventually
from support.mcp_hosts import complaints, talk
from support.project import COUNTERFOIL

HANDLERS = """
print("noise at import")

def act(args):
    print("noise")
    note(json.dumps(args))
    if args.get("crash"):
        raise OSError
    if args.get("hold"):
        until("go")
    return {"said": "é\\n"}
"""
SCHEMA = {"required": ["amount"], "not": {"required": ["gift"]}}


@pytest.fixture
def shop(project):
    project.handlers(HANDLERS)
    act = {"handler": "handlers:act"}
    project.configure(
        {"id": "refund.issue", **act, "input_schema": SCHEMA, "approval": "args.amount > 100"},
        {"id": "look", **act, "effect": "none", "description": "Look it up"},
        {"id": "crm/put", **act, "effect": "idempotent"},
        {"id": "off", **act, "enabled": False},
        {"id": "unbuilt"},
    )
    return project


def test_a_model_can_ask_and_look_but_not_approve(shop):
    async def conversation(client):
        async def call(name, args, **more):
            result = await client.call_tool(name, args, **more)
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content | {"is_error": result.is_error}

        refund, look, put, status = (await client.list_tools()).tools
        names = [tool.name for tool in (refund, look, put, status)]
        assert names == ["refund_issue", "look", "crm_put", "counterfoil_status"]
        assert [complaints(tool) for tool in (refund, look, put, status)] == [[]] * 4
        assert (refund.input_schema["required"], look.description) == (["amount"], "Look it up")
        assert refund.description.startswith("Performs refund_issue.")
        hints = [
            (a.read_only_hint, a.destructive_hint, a.idempotent_hint)
            for a in (refund.annotations, look.annotations, put.annotations)
        ]
        assert hints == [(False, True, False), (True, False, True), (False, True, True)]

        done = await call("refund_issue", {"amount": 20})
        assert (done["status"], done["output"]) == ("succeeded", {"said": "é\n"})
        repeat = await call("refund.issue", {"amount": 20})
        assert repeat == done | {"replayed": True, "message": repeat["message"]}
        assert repeat["message"].startswith(f"{done['message']} This call repeats an earlier one")
        assert len(shop.notes()) == 1
        refused = await call("refund.issue", {})
        assert (refused["status"], refused["is_error"]) == ("refused", True)
        assert (await call("refund_issue", {"amount": 2, "gift": 1}))["status"] == "refused"
        assert "do not fit 'refund_issue'" in refused["message"]
        mistyped = await client.call_tool("refund.isue", {})
        assert "Did you mean 'refund_issue'?" in mistyped.content[0].text
        unknown = await call("refund.issue", {"amount": 1, "crash": True})
        assert (unknown["status"], unknown["is_error"]) == ("unknown", False)

        meta = {"counterfoil/action_id": "big", "counterfoil/run": "ticket-42"}
        big = await call("refund.issue", {"amount": 500, "approved": True}, meta=meta)
        assert (big["status"], big["action_id"]) == ("awaiting_approval", "big")
        for name, args in (("approve", big), (status.name, {}), (status.name, {"action_id": "x"})):
            assert (await client.call_tool(name, args)).is_error
        assert await call(status.name, {"action_id": "big"}) == big and len(shop.notes()) == 2

        operator = shop.client()
        assert operator.approve("big", by="manager").run == "ticket-42"
        operator.wait("big")
        assert (await call(status.name, {"action_id": "big"}))["status"] == "succeeded"

    talk(shop, conversation)


def test_a_toolbox_is_served_to_a_client_of_the_older_protocol(project):
    source = """
        from counterfoil.workers import Toolbox
        tools = Toolbox()

        @tools.tool(cost={"usd": "args.b"})
        async def add(a: int, b: int = 1):
            return a + b

        @tools.tool
        def hidden(): ...
    """
    project.write("sums.py", source)

    async def conversation(client):
        add, _ = (await client.list_tools()).tools
        assert add.input_schema["required"] == ["a"]
        assert (await client.call_tool("add", {"a": 2})).structured_content["output"] == 3
        assert (await client.call_tool("hidden", {})).is_error

    options = ("--tools", "sums:tools", "--only", "a*", "--run", "r1", "--tenant", "acme")
    talk(project, conversation, *options, mode="legacy")
    project.configure()
    assert [(a.run, a.args) for a in project.client("acme").actions()] == [("r1", {"a": 2, "b": 1})]


def test_sigterm_records_the_attempt_in_hand_and_ends_it(shop):
    server = shop.spawn(COUNTERFOIL, "mcp", stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    eventually(lambda: "Serving over MCP" in server.stderr.readline())
    client = shop.client()
    client.submit("look", {"hold": True}, action_id="a")
    eventually(shop.notes)
    server.terminate()
    shop.touch("go")
    assert server.wait() == 0 and server.stdout.read() == ""
    assert client.action("a").status == "succeeded"


def test_without_the_sdk_it_says_what_to_install(bare):
    source = "import sys; sys.modules['mcp'] = None; from counterfoil.ops.cli import main; main()"
    process = bare.spawn(sys.executable, "-c", source, "mcp", stderr=subprocess.PIPE)
    assert "with its `mcp` extra" in process.communicate()[1]
    assert process.returncode == 2
