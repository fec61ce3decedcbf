"""The ACL lines as the manual gives them, and a tour of all that talks to the store."""

import re
from pathlib import Path

from support import eventually
from support.project import refund
from support.replication import ask

ROOT = Path(__file__).parent.parent.parent
PASSWORD = "p@ss/word"
IN_A_URL = "p%40ss%2Fword"


def documented(page):
    """The words of the page's `user` line, from the user's name on."""
    (line,) = re.findall(r"^user (.*)", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    return line.replace("PASSWORD", PASSWORD).split()


def restrict(*servers, evicting=True):
    """The default user stays, for the tests and for replication, but is no use to Counterfoil."""
    for server in servers:
        ask(server, "ACL", "SETUSER", *documented("deployment.md"))
        if not evicting:
            ask(server, "ACL", "SETUSER", "counterfoil", "-xtrim", "-ltrim")
        ask(server, "ACL", "SETUSER", "default", "-eval", "-evalsha", "-blmpop")


def denied(*servers):
    return {entry["object"] for server in servers for entry in server.redis.acl_log(128)}


def tour(project, receiver, tenant, servers, **store):
    def cli(*arguments):
        result = project.cli(*arguments)
        assert result.code == 0, result
        return result

    project.env["COUNTERFOIL_TENANT"] = tenant
    project.configure(
        {"id": "refund", "http": {"url": receiver.url}},
        store={"durability": "relaxed", "seal_key": "seal.key", "archive": "archive", **store},
    )
    worker, client = project.worker_process(), project.client(tenant)
    for order in (1, 2):
        refund(client, order)
        assert client.wait(f"r{order}").status == "succeeded"
    assert len(list(client.actions())) == 2
    eventually(lambda: any(server.redis.keys("rq:worker:*") for server in servers))
    worker.terminate()
    assert worker.wait() == 0
    cli("archive", "--before", "0s")
    cli("erase", "action", "r1")
    cli("get", "actions", "--limit", 1)
    cli("rebuild", "--all-tenants")
    cli("rebuild", "--check")
    cli("prove", "r2")
    cli("export", "copy")
    cli("erase", "action", "r2")
    client.close()
    for server in servers:
        if server.redis.info("replication")["role"] == "master":
            server.redis.flushall()
    cli(*(["recover", "--yes"] if "history" in store else ["import", "copy"]))
    cli("verify")
    cli("doctor")
    assert refund(project.client(tenant), 2).replayed
    assert receiver.effects() == {1: 1, 2: 1}
