"""Saves a small store that has a history, once on each database, and loads such a store again.

    PYTHONPATH=tests python tests/releases/with_history.py tests/releases/VERSION

Run it once for each release. It writes DATABASE/redis.jsonl, as `store.py` does, and
DATABASE/history.sql, which is a dump of the database.
"""

import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from releases import store

from counterfoil import Client, Worker
from counterfoil.ops.bench.environments import start_postgres
from counterfoil.ops.bench.local_server import LocalServer
from support import eventually, forwards
from support.project import Project, reaches
from support.receiver import Receiver

SQLITE = "sqlite:///"
FORWARD = "forward.pay.billing"
GATED = {"id": "sync", "in_order": "{args.to}", "rate": {"limit": 100, "per": "1s"}}
SEAL_KEY = Ed25519PrivateKey.from_private_bytes(b"a seal key that is only for test")


def set_up(project, history_url, receiver):
    project.handlers(store.HANDLERS)
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    project.write("seal.key", SEAL_KEY.private_bytes(pem, form, serialization.NoEncryption()))
    project.configure(
        store.PAY,
        store.PAY | GATED,
        budgets=store.SECTIONS["budgets"],
        sources=[forwards.source(forwards.to(receiver))],
        store={"history": history_url, "seal_key": "seal.key"},
    )


def submit(client, action_id, then="pay", capability="pay", **more):
    args = {"then": then, "amount": 10, "to": "Zoë", "memo": f"memo of {action_id}"}
    return client.submit(capability, args, action_id=action_id, run="r1", about=action_id, **more)


def succeeds(project, *command):
    result = project.cli(*command)
    assert result.code == 0, result.out + result.err
    return result


def write_what_is_evicted(project, client):
    for action_id in ("paid", "erased"):
        reaches(client, submit(client, action_id).action_id, "succeeded")
    submit(client, "amended", "ask")
    client.approve("amended", by="ana", args={"amount": 4})
    reaches(client, "amended", "succeeded")
    reaches(client, submit(client, "failed", "fail").action_id, "failed")
    submit(client, "refused", capability="undeclared")
    forwards.arrive(client, forwards.event(1))
    eventually(lambda: list(client.actions(capability=FORWARD, status="succeeded")))
    client.erase("action", "erased", by="dpo")
    succeeds(project, "seal")
    succeeds(project, "archive", "--before", "0s")


def write_what_stays(client):
    reaches(client, submit(client, "recent").action_id, "succeeded")
    reaches(client, submit(client, "unknown", "crash").action_id, "unknown")
    submit(client, "pending", "pend")
    eventually(lambda: client.action("pending").pending_id)
    submit(client, "first-in-line", "ask", "sync")
    submit(client, "second-in-line", "pay", "sync")
    submit(client, "follows", after=["unknown"], not_before="1ms")
    client.pause(capability=FORWARD, by="ana")
    forwards.arrive(client, forwards.event(2))


def write(project):
    with Client(project.config, project.url) as client:
        with Worker(project.config, project.url):
            write_what_is_evicted(project, client)
            write_what_stays(client)
        succeeds(project, "seal")
        submit(client, "queued")


def literal(value):
    """Bytes are written as text wherever they can be, so that the dump can be read."""
    if isinstance(value, bytes):
        runs = enumerate(re.split(rb"([ -~]{6,}|^[ -~]+\Z)", value))
        parts = [literal(run.decode()) if n % 2 else f"X'{run.hex()}'" for n, run in runs if run]
        return f"CAST({' || '.join(parts) or literal('')} AS BLOB)"
    if isinstance(value, str):
        return "'{}'".format(value.replace("'", "''"))
    return "NULL" if value is None else str(value)


def dump_sqlite(path):
    with closing(sqlite3.connect(path)) as database:
        kinds = {name: kind for _, name, kind, *_ in database.execute("PRAGMA table_list")}
        for name, definition in database.execute("SELECT name, sql FROM sqlite_master").fetchall():
            if definition and kinds.get(name) != "shadow":  # The search index makes its own tables.
                yield f"{definition};"
            if kinds.get(name) in ("table", "shadow"):
                for row in database.execute(f"SELECT * FROM {name}"):
                    yield f"REPLACE INTO {name} VALUES ({', '.join(map(literal, row))});"


def dump_postgres(url):
    command = ["pg_dump", "--schema", "counterfoil", "--inserts", "--no-owner", url]
    readable = os.environ | {"PGOPTIONS": "-c bytea_output=escape"}
    lines = subprocess.check_output(command, env=readable, text=True).splitlines()
    return [line for line in lines if line and not line.startswith(("--", "\\"))]


def load(folder, url, history_url):
    store.load(folder / "redis.jsonl", url)
    dump = (folder / "history.sql").read_text()
    if history_url.startswith(SQLITE):
        (path := Path(history_url.removeprefix(SQLITE))).parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(path)) as database:
            database.executescript(f"BEGIN; {dump} COMMIT;")
    else:
        with psycopg.connect(history_url) as database:
            database.execute(dump)


def save(target):
    with ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        server = exits.enter_context(LocalServer(folder / "redis"))
        receiver = exits.enter_context(closing(Receiver()))
        project, file = Project(folder / "project", server.url), folder / "project/history.db"
        url = start_postgres(exits) if target.name == "postgres" else None
        set_up(project, url or f"{SQLITE}history.db", receiver)
        write(project)
        target.mkdir(parents=True)
        store.save(store.lasting(server.url), target / "redis.jsonl")
        lines = dump_postgres(url) if url else dump_sqlite(file)
        (target / "history.sql").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    for name in ("sqlite", "postgres"):
        save(Path(sys.argv[1], name))
