"""A small project with a history, whose handler notes each effect."""

import json
import sqlite3
from contextlib import closing

import psycopg

from support import eventually
from support.signing import SECRET, URL, signed

HANDLERS = """
def pay(args, ctx):
    if args.get("then") == "fail" and ctx.attempt == 1:
        raise Failed("No funds.")
    if args.get("then") == "hang":
        note("started")
        until("go")
    note(ctx.action_id)
    return Receipt(id=f"re_{ctx.action_id}", output={"paid": args["amount"]})
"""
PAY = {
    "id": "pay",
    "handler": "handlers:pay",
    "approval": "args.amount == 7",
    "cost": {"usd": "args.amount"},
}
SECTIONS = {
    "budgets": [{"id": "all", "limits": {"usd": 10_000}}],
    "sources": [{"id": "calls", "provider": "retell", "secrets": [SECRET]}],
}


class Shop:
    def __init__(self, project, server, history_url):
        self.project, self.redis, self.history_url = project, server.redis, history_url
        self.cli, self.client = project.cli, project.client
        project.handlers(HANDLERS)
        self.configure()

    def configure(self, **store):
        """A key that is None is left out."""
        store = {"history": self.history_url, "seal_key": "seal.key"} | store
        self.project.configure(PAY, store={k: v for k, v in store.items() if v}, **SECTIONS)

    def execute(self, *ids, run=None, about=None, **args):
        more = {"run": run, "about": about}
        actions = [
            {"capability": "pay", "action_id": id_, "args": {"amount": 1} | args}
            | {name: value for name, value in more.items() if value}
            for id_ in ids
        ]
        return self.cli("execute", self.project.lines(actions), "--json").records

    def evict(self):
        result = self.cli("archive", "--before", "0s", "--json")
        assert result.code == 0, result.err
        return result.records[0]

    def effects(self):
        return sorted(self.project.notes())

    def in_redis(self):
        """Lists the subjects and counters that Redis holds."""
        names = (name.decode() for name in self.redis.hkeys("cf:{default}:state"))
        return sorted(name for name in names if not name.startswith(("#", "config:", "history:")))

    def is_sound(self):
        for command in (["verify"], ["rebuild", "--check"]):
            result = self.cli(*command)
            assert result.code == 0, result.out + result.err
        return True

    def connect(self):
        if self.history_url.startswith("sqlite"):
            path = self.history_url.removeprefix("sqlite:///")
            return sqlite3.connect(path, isolation_level=None)
        return psycopg.connect(
            self.history_url, autocommit=True, options="-c search_path=counterfoil"
        )

    def sql(self, statement):
        with closing(self.connect()) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def caught_up(self):
        def position():
            head = int(self.redis.xrevrange("cf:{default}:log", count=1)[0][0][:-2])
            return self.sql("SELECT position FROM tenants") == [(head,)]

        return eventually(position)


def pay(client, action_id, amount=1, **more):
    return client.submit("pay", {"amount": amount}, action_id=action_id, **more)


def deliver(client, event, call_id="c1"):
    body = json.dumps({"event": event, "call": {"call_id": call_id}}).encode()
    return client.receive("calls", url=URL, headers=signed("retell", SECRET, body), body=body)
