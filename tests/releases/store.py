"""Saves a small store as the installed Counterfoil writes it, and loads such a file into Redis.

    PYTHONPATH=tests python tests/releases/store.py tests/releases/VERSION/store.jsonl

Run it once for each release. Each line is a Redis command, with its bytes read as Latin-1.
"""

import json
import sys
import tempfile
from pathlib import Path

import redis

from counterfoil.ops.bench.local_server import LocalServer
from counterfoil.producers import Client
from counterfoil.workers import Worker
from support import eventually
from support.project import Project, reaches
from support.signing import SECRET, URL, signed

HANDLERS = """
def pay(args, ctx):
    note(f"{ctx.action_id} {ctx.idempotency_key}")
    if args["then"] == "fail" and ctx.attempt == 1:
        raise Failed("No funds.")
    if args["then"] == "crash":
        raise OSError("lost")
    return Pending(id="re_2") if args["then"] == "pend" else Receipt(id="re_1", output=args)
"""
PAY = {
    "id": "pay",
    "handler": "handlers:pay",
    "approval": "args.then == ask",
    "cost": {"usd": "args.amount"},
    "circuit": {"failures": 50},
}
SECTIONS = {
    "budgets": [{"id": "all", "limits": {"usd": 1000}}],
    "sources": [{"id": "calls", "provider": "retell", "secrets": [SECRET]}],
}
STATUSES = {
    "pay": "succeeded",
    "fail": "failed",
    "crash": "unknown",
    "pend": "running",
    "ask": "awaiting_approval",
    "wait": "queued",
}
WEBHOOK = json.dumps(
    {"event": "call_started", "call": {"call_id": "c1", "pad": "é" * 999}}
).encode()


def set_up(project):
    project.handlers(HANDLERS)
    project.configure(PAY, **SECTIONS)


def submit(client, then):
    """It gives no id, so the id is a hash of the run, the capability and the args."""
    args = {"then": then, "amount": 10.5, "to": "Zoë", "big": 10**30}
    return client.submit("pay", args, run="r1", about="person-1")


def deliver(client):
    return client.receive("calls", url=URL, headers=signed("retell", SECRET, WEBHOOK), body=WEBHOOK)


def load(path, url):
    with redis.Redis.from_url(url) as store:
        for line in path.read_text().splitlines():
            store.execute_command(*(part.encode("latin-1") for part in json.loads(line)))


def commands_for(store, key):
    match store.type(key):
        case b"string":
            return [[b"SET", key, store.get(key)]]
        case b"list":
            return [[b"RPUSH", key, *store.lrange(key, 0, -1)]]
        case b"set":
            return [[b"SADD", key, *sorted(store.smembers(key))]]
        case b"zset":
            scored = store.zrange(key, 0, -1, withscores=True)
            return [[b"ZADD", key, b"%.17g" % score, member] for member, score in scored]
        case b"hash":
            return [[b"HSET", key, *pair] for pair in sorted(store.hgetall(key).items())]
    entries = store.xrange(key)
    return [[b"XADD", key, id_, *sum(fields.items(), ())] for id_, fields in entries]


def write(project):
    """Fills the project's store, and returns the commands that would restore its lasting keys."""
    set_up(project)
    with Client(project.config, project.url) as client:
        with Worker(project.config, project.url):
            # One action at a time, because the circuit's events depend on the order of results.
            for then in ("pay", "fail", "crash", "pend", "ask"):
                action_id = submit(client, then).action_id
                reaches(client, action_id, STATUSES[then])
                if then == "pend":
                    eventually(lambda waiting=action_id: client.action(waiting).pending_id)
        submit(client, "wait")
        deliver(client)
    return lasting(project.url)


def lasting(url):
    with redis.Redis.from_url(url) as store:
        keys = sorted(key for key in store.scan_iter() if store.ttl(key) < 0)
        commands = [command for key in keys for command in commands_for(store, key)]
    return [[part.decode("latin-1") for part in command] for command in commands]


def save(commands, target):
    target.write_text("".join(f"{json.dumps(command)}\n" for command in commands))


def main(target):
    with tempfile.TemporaryDirectory() as folder, LocalServer(Path(folder, "redis")) as server:
        project = Project(Path(folder, "project"), server.url)
        save(write(project), target)
        target.with_name("keys_sent.txt").write_text("\n".join(sorted(project.notes())) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
