"""The documented ACL user, the recommended server config, and the checks at start-up."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import redis

from counterfoil.ledger import StoreError, StoreUnavailable
from counterfoil.ops.bench.local_server import LocalServer
from support import eventually
from support.least_rights import IN_A_URL, ROOT, denied, documented, restrict, tour
from support.replication import ask


@pytest.fixture
def restricted(project, server):
    restrict(server)
    project.url = server.url.replace("//", f"//counterfoil:{IN_A_URL}@")
    return project


@pytest.mark.parametrize("store", [{}, {"history": "sqlite:///history.db"}])
def test_the_documented_user_may_do_all_that_is_needed_and_no_more(
    restricted, server, receiver, store
):
    restrict(server, evicting=bool(store))
    if store:  # This tour is where most commands are run without the fork server.
        restricted.cold = True
    tour(restricted, receiver, "acme", [server], **store)
    assert denied(server) == {"config|get"}
    allowed = {rule[1:] for rule in documented("deployment.md") if rule.startswith("+")}
    used = {name.removeprefix("cmdstat_") for name in server.redis.info("commandstats")}
    # The tour with no history uses every right but these, and the one with a history adds two.
    unused = allowed - used - {"select", "wait", "asking", "cluster|slots"}
    assert unused.isdisjoint({"xtrim", "ltrim"}) if store else unused == {"xtrim", "ltrim"}


def test_a_user_who_could_write_only_half_a_commit_is_refused(restricted, server, receiver):
    ask(server, "ACL", "SETUSER", "counterfoil", "-zadd", "-hdel")
    restricted.configure({"id": "refund", "http": {"url": receiver.url}})
    with pytest.raises(StoreError, match="forbids this user HDEL, ZADD"):
        restricted.client().submit("refund", action_id="r1")
    assert server.redis.info("keyspace") == {}


def test_a_wrong_password_is_named_as_the_cause(restricted):
    restricted.configure()
    result = restricted.cli("get", "actions", "--url", restricted.url.replace(IN_A_URL, "hunter2"))
    assert result.code == 2 and "refused the credentials" in result.err
    assert "hunter2" not in result.err


def test_doctor_finds_nothing_wrong_with_the_recommended_config(bare, tmp_path):
    with LocalServer(tmp_path / "server", config=ROOT / "ops/deploy/server.conf") as server:
        bare.configure(store={"seal_key": "seal.key"})
        records = bare.cli("doctor", "--json", "--url", server.url).records
    assert {record["level"] for record in records if record["check"] == "store"} == {"ok"}


def test_a_server_that_is_loading_is_unavailable_and_not_called_unsafe(bare, tmp_path):
    slowly = ("--key-load-delay", "50000", "--loading-process-events-interval-bytes", "1024")

    def persistence():
        with suppress(redis.RedisError):
            return server.redis.info("persistence")
        return {}

    bare.configure()
    with ThreadPoolExecutor() as threads, LocalServer(tmp_path / "server", *slowly) as server:
        server.redis.mset({f"key{n}": os.urandom(1024) for n in range(3_000)})
        server.redis.bgrewriteaof()
        eventually(lambda: persistence()["aof_base_size"] > 3_000_000)
        server.kill()
        threads.submit(server.start)
        eventually(lambda: persistence().get("loading"))
        with pytest.raises(StoreUnavailable, match="still loading"):
            list(bare.client(url=server.url).actions())
