import asyncio
import json

import pytest

from counterfoil.ledger.audit.export_writer import export
from counterfoil.ledger.audit.findings import Expected
from counterfoil.ledger.audit.log_reader import verify_log
from counterfoil.ledger.audit.seals import seal
from counterfoil.ledger.config.file import load_config
from counterfoil.ops.bench.local_server import LocalServer
from counterfoil.projections.engine.rebuild import rebuild
from counterfoil.projections.ledger import Ledger
from support.project import Project
from support.signing import SECRET, URL, signed

HANDLERS = """
async def echo(args, ctx):
    note(ctx.action_id)
    if args.get("fail"):
        raise Failed(args["fail"])
    return {"echo": args}

def slow(args, ctx):
    note(ctx.action_id)
    until("go")

def unclear(args, ctx):
    note(ctx.action_id)
    raise OSError("lost")
"""
CAPABILITIES = [
    {"id": "do", "handler": "handlers:echo", "approval": "args.ask == true"},
    {"id": "send", "handler": "handlers:echo"},
    {"id": "read", "handler": "handlers:echo", "effect": "none", "cache": {"ttl": "1h"}},
    {"id": "slow", "handler": "handlers:slow", "concurrency": 5},
    {
        "id": "again",
        "handler": "handlers:unclear",
        "effect": "idempotent",
        "retry": {"backoff": "1m"},
    },
]
SOURCE = {
    "id": "calls",
    "provider": "retell",
    "secrets": [SECRET],
    "about": "call.from_number",
    "triggers": [
        {"event": "call_analyzed", "capability": "send", "args": {"to": "{call.transcript}"}}
    ],
}
STORE = {"seal_key": "seal.key", "archive": "archive"}


class Audited(Project):
    """A project whose audit can also be run in this process."""

    def set_up(self, **store):
        self.handlers(HANDLERS)
        self.configure(*CAPABILITIES, sources=[SOURCE], store=store)
        return self

    def within(self, work, tenant="default"):
        async def opened():
            ledger = await Ledger.open(load_config(self.config), self.url)
            try:
                return await work(ledger.tenant(tenant))
            finally:
                await ledger.close()

        return asyncio.run(opened())

    def seal(self, **options):
        return self.within(lambda t: seal(t.log, t.ledger.store.seal_key, **options))

    def verify(self, **expected):
        return self.within(lambda t: verify_log(t.log, Expected(**expected)))

    def export(self, name="export"):
        folder = self.folder / name
        findings = self.within(lambda t: export(t.log, folder, t.ledger.store.seal_key))
        assert findings.problems == []
        return folder

    def is_sound(self):
        rebuilt = self.within(lambda t: rebuild(t.log, check=True))
        return (self.verify().problems, rebuilt.differences) == ([], [])

    def queue(self, count, prefix="a"):
        """With the config's own event before them, action `a5` is event 5."""
        client = self.client()
        client.submit_many(
            {"action_id": f"{prefix}{n}", "capability": "send", "args": {"n": n, "text": "é"}}
            for n in range(2, count + 2)
        )
        client.close()

    @staticmethod
    def deliver(client, event, call_id, **call):
        body = json.dumps({"event": event, "call": {"call_id": call_id, **call}}).encode()
        return client.receive("calls", url=URL, headers=signed("retell", SECRET, body), body=body)


@pytest.fixture
def audited(tmp_path, server):
    made = Audited(tmp_path / "project", server.url).set_up(**STORE)
    with made.exits:
        yield made


@pytest.fixture
def elsewhere(tmp_path):
    """The same project on a second, empty store, with no copy of the key."""
    with LocalServer(tmp_path / "second") as second:
        made = Audited(tmp_path / "elsewhere", second.url).set_up(**STORE)
        made.redis = second.redis
        with made.exits:
            yield made


@pytest.fixture
def embedded(tmp_path):
    made = Audited(tmp_path / "embedded").set_up()
    with made.exits:
        yield made
