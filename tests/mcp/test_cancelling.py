"""What becomes of an action when the host cancels its call, or goes away."""

import asyncio
import json
import subprocess
from contextlib import suppress
from itertools import count

import pytest

from support import eventually
from support.mcp_hosts import talk
from support.project import COUNTERFOIL, reaches, story

HANDLERS = """
def act(args):
    note(args["n"])
    if args.get("hold"):
        until("go")
"""


@pytest.fixture
def shop(project):
    project.handlers(HANDLERS)
    project.configure(
        {
            "id": "pay",
            "handler": "handlers:act",
            "action_id": "{args.n}",
            "approval": 'args.n == "big"',
            "concurrency": 1,
            "cost": {"usd": 1},
        },
        budgets=[{"id": "all", "limits": {"usd": 100}, "per": "day"}],
    )
    return project


def status(client, action_id):
    return next((a.status for a in client.actions() if a.action_id == action_id), None)


class Host:
    def __init__(self, mcp, client):
        self.mcp, self.client, self.numbers = mcp, client, count()

    async def until(self, action_id, wanted):
        await asyncio.to_thread(eventually, lambda: status(self.client, action_id) == wanted)

    async def start(self, action_id, wanted="queued", **args):
        call = asyncio.create_task(self.mcp.call_tool("pay", {"n": action_id, **args}))
        await self.until(action_id, wanted)
        return call

    async def cancel(self, call):
        call.cancel()
        with suppress(asyncio.CancelledError):
            await call

    async def catch_up(self):
        """The server takes messages in order, so it has dealt with all that came before these."""
        await self.cancel(await self.start(marker := f"marker-{next(self.numbers)}"))
        await self.until(marker, "cancelled")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_cancelled_call_is_not_performed_unless_it_has_begun_or_is_wanted(shop, mode):
    client = shop.client()

    async def conversation(mcp):
        host = Host(mcp, client)
        # This one takes the only slot, so that the others stay queued.
        await host.cancel(await host.start("running", "running", hold=True))

        await host.cancel(await host.start("alone"))

        client.submit("pay", {"n": "asked-before"})
        call = await host.start("asked-before")
        await host.catch_up()
        await host.cancel(call)

        one, two = await host.start("one-of-two"), await host.start("one-of-two")
        both = [await host.start("both"), await host.start("both")]
        await host.catch_up()
        for call in (one, *both):
            await host.cancel(call)

        call = await host.start("other-args")
        assert (await mcp.call_tool("pay", {"n": "other-args", "more": 1})).is_error
        await host.cancel(call)

        await host.catch_up()
        shop.touch("go")
        assert (await two).structured_content["status"] == "succeeded"
        await host.until("asked-before", "succeeded")
        again = await mcp.call_tool("pay", {"n": "alone"})
        assert again.is_error and "The MCP host cancelled" in again.structured_content["message"]

    talk(shop, conversation, mode=mode)
    assert sorted(shop.notes()) == ["asked-before", "one-of-two", "running"]
    assert [status(client, each) for each in ("alone", "both", "other-args")] == ["cancelled"] * 3
    assert story(client, "running") == ["admitted", "dispatched", "succeeded"]
    assert client.budget("all").left["usd"] == 97


class Wire:
    """A host that writes the protocol itself, so that it can do things in an exact order."""

    def __init__(self, project, *options):
        command = (COUNTERFOIL, "mcp", "--no-worker", *options)
        self.server = project.spawn(*command, stdin=subprocess.PIPE)
        host = {"name": "test", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": host}
        self.send({"id": 0, "method": "initialize", "params": hello})

    def ready(self):
        assert "result" in self.reply()
        self.send({"method": "notifications/initialized"})
        return self

    def send(self, message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def reply(self):
        return json.loads(self.server.stdout.readline())

    def call(self, action_id):
        params = {"name": "pay", "arguments": {"n": action_id}}
        self.send({"id": action_id, "method": "tools/call", "params": params})

    def cancel(self, action_id):
        self.send({"method": "notifications/cancelled", "params": {"requestId": action_id}})

    def leave(self):
        self.server.stdin.close()
        assert self.server.wait() == 0


def queue(wire, client, *action_ids):
    for action_id in action_ids:
        wire.call(action_id)
    eventually(lambda: all(status(client, each) == "queued" for each in action_ids))


def test_a_host_that_leaves_withdraws_only_what_it_cancelled_and_no_one_else_asked_for(shop):
    wire, other, client = Wire(shop), Wire(shop, "--wait", "0s"), shop.client()
    queue(wire.ready(), client, "left", "cancelled", "shared")
    other.ready().call("shared")
    assert other.reply()["result"]["structuredContent"]["status"] == "queued"
    other.cancel("shared")  # Too late: it has had its answer.
    other.call("answered")
    other.reply()
    other.cancel("answered")
    other.cancel("never-sent")
    other.leave()
    wire.cancel("shared")
    wire.cancel("cancelled")
    wire.leave()
    assert {action.action_id: action.status for action in client.actions()} == {
        "left": "queued",
        "cancelled": "cancelled",
        "shared": "queued",
        "answered": "queued",
    }


def test_a_call_that_is_cancelled_during_admission_is_not_left_for_a_person_to_approve(
    shop, server
):
    wire, client = Wire(shop).ready(), shop.client()
    client.budget("all")
    server.redis.client_pause(60_000, all=False)  # Writes wait.
    try:
        wire.call("big")
        eventually(lambda: server.redis.info("clients")["blocked_clients"])
        wire.cancel("big")
        wire.send({"id": 1, "method": "ping"})
        assert wire.reply()["id"] == 1
    finally:
        server.redis.client_unpause()
    wire.leave()
    assert story(client, "big") == ["admitted", "cancelled"]
    assert reaches(client, "big", "cancelled").decided_by == "mcp"
