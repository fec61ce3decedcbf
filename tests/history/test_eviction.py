"""Finished work leaves Redis, and nobody who reads or writes can tell."""

import asyncio

from counterfoil.ledger.config.file import load_config
from counterfoil.ledger.store.indexes import Range
from counterfoil.projections.actions.indexes import Indexes
from counterfoil.projections.ledger import Ledger
from history.shop import deliver, pay
from support import eventually
from support.project import reaches

BUDGET = ["+held:all:all:usd", "+spent:all:all:usd"]


def test_finished_work_leaves_redis_whole_and_open_work_stays(shop):
    shop.execute("a", "b", run="r", about="ana")
    shop.execute("c", then="fail")
    client = shop.client()
    client.report_usage("r", {"output_tokens": 5}, report_id="u")
    deliver(client, "call_ended"), deliver(client, "call_started", "c2"), pay(client, "open", 7)
    client.close()
    assert shop.evict()["subjects"] == 8
    assert shop.in_redis() == [*BUDGET, "action:open", "call:c2"]
    members = shop.redis.zrange("cf:{default}:index", 0, -1)
    assert all(member.endswith((b"#", b" open", b" c2")) for member in members)
    assert shop.redis.hlen("cf:{default}:log:bodies") == 2  # The config and the open request.
    assert shop.redis.xlen("cf:{default}:log") == shop.redis.llen("cf:{default}:log:seals") == 1
    assert shop.is_sound()


def test_nothing_leaves_before_it_is_as_old_as_keep(shop):
    shop.execute("a")
    assert shop.cli("archive", "--before", "1h", "--json").records[0]["subjects"] == 0
    assert "action:a" in shop.in_redis() and shop.caught_up()


def test_a_worker_copies_and_evicts_by_itself(shop):
    shop.configure(keep="0s")
    shop.project.worker()
    reaches(client := shop.client(), pay(client, "a").action_id, "succeeded")
    eventually(lambda: shop.in_redis() == BUDGET)


def test_a_repeat_of_an_evicted_action_gets_its_receipt_and_other_args_are_refused(shop):
    shop.execute("a")
    shop.evict()
    (again,) = shop.execute("a")
    assert (again["replayed"], again["receipt"]["output"]) == (True, {"paid": 1})
    assert shop.execute("a", amount=2)[0]["reason"] == "arguments_changed"
    assert shop.effects() == ["a"] and shop.is_sound()


def test_an_evicted_failure_can_be_retried_and_comes_back_with_its_indexes(shop):
    shop.execute("a", run="r", then="fail")
    shop.evict()
    client = shop.client()
    assert client.retry("a").status == "queued"
    assert shop.is_sound()
    shop.project.worker()
    reaches(client, "a", "succeeded")
    assert client.run("r").used["tool_calls"] == 1 and client.run("r").used["usd"] == 1
    assert shop.effects() == ["a"] and shop.is_sound()


def test_a_late_webhook_joins_its_evicted_call_and_an_old_one_is_a_duplicate(shop):
    deliver(client := shop.client(), "call_ended")
    shop.evict()
    assert "call:c1" not in shop.in_redis()
    assert deliver(client, "call_ended").duplicate
    assert not deliver(client, "call_started").duplicate
    assert client.call("c1").phase == "ended" and shop.is_sound()


def test_a_run_that_has_left_still_has_its_limits_and_its_spending(shop):
    client = shop.client()
    client.limit_run("r", {"usd": 3})
    shop.execute("a", "b", run="r")
    shop.evict()
    assert shop.in_redis() == BUDGET
    assert pay(client, "c", 2, run="r").reason == "budget_exceeded"
    assert pay(client, "d", 1, run="r").status == "queued"
    assert shop.is_sound()


def test_every_reader_gives_the_same_answers_after_eviction(shop):
    shop.execute(*(f"a{n}" for n in range(100)), run="r", about="ana")
    shop.execute("f", then="fail")
    deliver(client := shop.client(), "call_ended"), pay(client, "open", 7)
    client.close()
    shop.project.lines([{"action_id": "a1", "claimed_status": "succeeded"}], "claims.jsonl")
    commands = [
        "get actions",
        "get actions --status failed,awaiting_approval",
        "get actions --run r --limit 7",
        "get actions a3",
        "get actions --at 150",
        "get actions --at 300",
        "get budgets --at 200",
        "get calls",
        "get events --limit 1000 --bodies",
        "replay --with counterfoil.yaml",
        "prove a5",
        "verify",
    ]

    def answers():
        results = {command: shop.cli(*command.split(), "--json") for command in commands}
        assert {command: r.err for command, r in results.items() if r.code} == {}
        return {command: result.records for command, result in results.items()}

    before = answers()
    shop.cli("export", "before")
    assert shop.evict()["subjects"] > 100
    assert answers() == before
    assert shop.cli("export", "after").code == 0
    for file in (shop.project.folder / "before").iterdir():
        assert file.read_bytes() == (shop.project.folder / "after" / file.name).read_bytes()


def test_seals_and_the_tree_do_not_grow_in_redis(shop):
    for batch in "abc":
        shop.execute(*(f"{batch}{n}" for n in range(100)))
    shop.evict()
    assert sorted(shop.redis.hkeys("cf:{default}:tree")) == [b"edge", b"size"]
    assert shop.redis.llen("cf:{default}:log:seals") == 1
    shop.execute("later")
    assert shop.cli("prove", "a1", "-o", "proof.json").code == 0
    assert shop.cli("verify", "proof.json").code == 0 and shop.is_sound()


def test_an_event_is_not_trimmed_before_it_is_sealed(shop):
    shop.execute("a")
    sealed = shop.redis.xlen("cf:{default}:log")
    shop.configure(seal_key=None)
    shop.execute("b")
    shop.evict()
    assert shop.redis.xrange("cf:{default}:log", count=1)[0][0] == b"%d-0" % sealed


def test_lost_projections_come_back_without_the_finished_work(shop):
    shop.execute("a")
    shop.evict()
    shop.execute("b")
    pay(client := shop.client(), "open", 7)
    shop.redis.delete("cf:{default}:state")
    assert pay(client, "b").replayed and client.budget("all").spent == {"usd": 2}
    assert shop.in_redis() == [*BUDGET, "action:open"] and shop.is_sound()
    shop.evict()
    assert shop.redis.hlen("cf:{default}:log:bodies") == 2


def test_rebuild_finds_and_mends_damage_in_either_tier(shop):
    shop.execute("a")
    pay(shop.client(), "open", 7)
    shop.evict()
    shop.sql("DELETE FROM fields WHERE resident = 0 AND length(name) = length('action:a')")
    shop.redis.hdel("cf:{default}:state", "action:open")
    (found,) = shop.cli("rebuild", "--check", "--json").records
    assert found["differences"] == ["action:open", "history: action:a"]
    assert shop.cli("rebuild").code == 0 and shop.is_sound()
    assert shop.execute("a")[0]["replayed"]
    assert shop.sql("SELECT count(DISTINCT generation) FROM fields") == [(1,)]


def test_the_queue_is_kept_in_redis_alone_and_is_still_checked_and_mended(shop):
    shop.execute("a")
    pay(shop.client(), "open")
    shop.evict()
    assert not [member for (member,) in shop.sql("SELECT member FROM members") if b"due:" in member]
    assert shop.is_sound()
    (due,) = shop.redis.zrangebylex("cf:{default}:index", "[due:", "(due;")
    shop.redis.zrem("cf:{default}:index", due)
    shop.redis.zadd("cf:{default}:index", {(stale := due.replace(b" open", b" a")): 0})
    (found,) = shop.cli("rebuild", "--check", "--json").records
    assert found["differences"] == ["action:open", f"index {stale.decode()}"]
    assert shop.cli("rebuild").code == 0
    assert shop.redis.zrangebylex("cf:{default}:index", "[due:", "(due;") == [due]


def test_one_read_can_ask_for_the_queue_and_for_evicted_work(shop):
    shop.execute("a")
    pay(shop.client(), "open")
    shop.evict()
    ranges = [Range(Indexes.due("pay")), Range(Indexes.status("succeeded"))]

    async def read():
        ledger = await Ledger.open(load_config(shop.project.config), shop.project.url)
        try:
            tenant = ledger.tenant("default")
            return (await tenant.read(ranges=ranges)).ranges, await tenant.sizes(ranges)
        finally:
            await ledger.close()

    items, sizes = asyncio.run(read())
    assert [item.rest.split()[-1] for (item,) in items] == ["open", "a"] and sizes == [1, 1]


def test_a_run_whose_actions_spent_nothing_leaves_no_counter_behind(shop):
    shop.execute("first")
    shop.evict()
    with shop.client() as client:
        client.cancel(pay(client, "a", run="r").action_id)
    assert "+spent:@r:usd" in shop.in_redis() and shop.is_sound()
    shop.evict()
    assert shop.in_redis() == BUDGET
