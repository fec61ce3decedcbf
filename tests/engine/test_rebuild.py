"""The log is the only truth."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.ledger import StoreError

STATE, INDEX, LOG = (f"cf:{{default}}:{name}" for name in ("state", "index", "log"))


@pytest.fixture
def client(project):
    project.handlers("async def do(args, ctx): note(ctx.action_id)")
    budgets = [{"id": "b", "limits": {"actions": 10**6}}]
    project.configure({"id": "do", "handler": "handlers:do"}, budgets=budgets)
    made = project.client()
    made.submit_many({"action_id": f"a{n}", "capability": "do"} for n in range(10))
    return made


def test_check_names_what_differs_changes_nothing_and_rebuild_mends_it(project, client, server):
    before = server.redis.hgetall(STATE), server.redis.zrange(INDEX, 0, -1)
    server.redis.hdel(STATE, "action:a3")
    server.redis.hset(STATE, "+held:b:all:actions", "0 1")
    server.redis.zadd(INDEX, {"stray": 0})
    for _ in range(2):
        result = project.cli("rebuild", "--check", "--json")
        differences = ["+held:b:all:actions", "action:a3", "index stray"]
        assert (result.code, result.records[0]["differences"]) == (1, differences)
    assert project.cli("rebuild").code == 0
    assert (server.redis.hgetall(STATE), server.redis.zrange(INDEX, 0, -1)) == before
    assert (server.redis.ttl(STATE), server.redis.keys("*:next:*")) == (-1, [])


def test_rebuild_and_check_work_under_traffic(project, client):
    project.worker()
    done = threading.Event()

    def traffic():
        ids = []
        while not done.is_set():
            ids.append(client.submit("do", action_id=f"t{len(ids)}").action_id)
        return ids

    with ThreadPoolExecutor(1) as pool:
        submitted = pool.submit(traffic)
        try:
            codes = [project.cli("rebuild", *flag).code for flag in ([], ["--check"], [])]
        finally:
            done.set()
    ids = [*submitted.result(), *(f"a{n}" for n in range(10))]
    assert (codes, {action.status for action in client.wait_many(ids)}) == ([0] * 3, {"succeeded"})
    assert sorted(project.notes()) == sorted(ids)
    assert client.budget("b").spent == {"actions": len(ids)}
    assert project.cli("rebuild", "--check").code == 0


def test_missing_events_are_named_and_never_skipped(project, client, server):
    server.redis.xdel(LOG, "5-0")
    server.redis.xtrim(LOG, minid="3-0", approximate=False)
    result = project.cli("rebuild")
    assert result.code == 1 and "missing events 1 to 2, 5." in result.err
    assert len(list(client.actions())) == 10


def test_a_writer_that_meets_an_unknown_event_version_stops(client, server):
    ((_, fields),), head = server.redis.xrevrange(LOG, count=1), server.redis.xlen(LOG)
    server.redis.xadd(LOG, fields | {b"v": 99}, id=f"{head + 1}-0")
    with pytest.raises(StoreError, match=r"version 99.*Upgrade"):
        client.submit("do", action_id="new")
    assert server.redis.xlen(LOG) == head + 1
