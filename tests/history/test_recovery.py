"""A store that has gone back stops its tenant, and `recover` goes on from history."""

import pytest

from counterfoil import InputError, LogDamaged
from counterfoil.ledger.history import restart
from counterfoil.ledger.store.connection import Connection
from history.shop import pay
from support import eventually
from support.project import reaches


def backup(shop):
    dumps = {key: shop.redis.dump(key) for key in shop.redis.keys("cf:*")}
    return {key: dump for key, dump in dumps.items() if dump}  # A key may have expired meanwhile.


def restore(shop, saved):
    shop.redis.flushall()
    for key, value in saved.items():
        shop.redis.restore(key, 0, value)


def recover(shop, *flags):
    result = shop.cli("recover", "--yes", "--json", *flags)
    assert result.code == 0, result.err
    return result.records[0]


@pytest.mark.parametrize("lose", ["flush", "backup"])
def test_nothing_is_repeated_after_the_store_went_back(shop, lose):
    shop.execute("a", about="ana")
    saved = backup(shop)
    shop.execute("b")
    with shop.client() as client:
        pay(client, "waits"), pay(client, "asks", 7)
    restore(shop, saved if lose == "backup" else {})

    for command in (["execute", "actions.jsonl"], ["get", "actions"]):
        result = shop.cli(*command)
        assert result.code and "counterfoil recover" in result.err
    refused = shop.cli("recover")
    assert refused.code == 2 and "--yes" in refused.err

    done = recover(shop, "--all-tenants")
    assert (done["unknown"], done["awaiting_approval"], done["set_aside"]) == (
        ["waits"],
        ["asks"],
        None,
    )
    assert [action["replayed"] for action in shop.execute("a", "b", "c")] == [True, True, False]
    assert shop.effects() == ["a", "b", "c"] and shop.is_sound()
    assert shop.client().budget("all").spent == {"usd": 3}
    assert shop.cli("erase", "person", "ana").code == 0
    assert recover(shop)["recovered"] is False


def test_a_process_notices_the_loss_of_its_own_commit_and_stops_the_others(shop):
    shop.execute("a")
    saved, client = backup(shop), shop.client()
    pay(client, "uncopied")
    restore(shop, saved)
    with pytest.raises(LogDamaged, match="recover"):
        pay(client, "uncopied")
    assert "counterfoil recover" in shop.cli("get", "actions").err
    done = recover(shop)
    assert done["known"] == done["kept"] + 1
    assert pay(client, "uncopied").status == "queued" and shop.is_sound()


def test_a_loss_is_noticed_although_other_events_have_taken_the_same_seqs(shop):
    shop.execute("a")
    saved, first = backup(shop), shop.client()
    pay(first, "lost")
    restore(shop, saved)
    pay(second := shop.client(), "x"), pay(second, "y")
    with pytest.raises(LogDamaged):
        pay(first, "lost")


def test_a_log_that_a_process_with_no_history_began_after_a_flush_is_set_aside(shop):
    shop.execute("a")
    shop.redis.flushall()
    shop.configure(history=None, seal_key=None)
    shop.execute("x", "y", "z")
    shop.configure()
    assert "counterfoil recover" in shop.cli("archive", "--before", "0s").err
    assert shop.redis.xlen(recover(shop)["set_aside"]) == 10
    assert [action.action_id for action in shop.client().actions()] == ["a"] and shop.is_sound()


def test_a_result_in_hand_is_recorded_after_the_recovery(shop):
    shop.project.worker()
    client = shop.client()
    client.submit("pay", {"amount": 1, "then": "hang"}, action_id="a")
    eventually(shop.effects) and shop.caught_up()
    shop.redis.flushall()
    shop.project.touch("go")
    eventually(lambda: "a" in shop.effects())
    assert recover(shop)["unknown"] == ["a"]
    assert reaches(client, "a", "succeeded").receipt.id == "re_a"
    assert shop.effects() == ["a", "started"]


def test_the_seals_go_on_after_a_recovery(shop):
    shop.execute(*(f"a{n}" for n in range(300)))
    shop.redis.flushall()
    recover(shop)
    shop.execute("b")
    (found,) = shop.cli("verify", "--json").records
    assert found["ok"] and found["sealed"] == found["events"]
    assert shop.cli("prove", "a7").code == 0


def test_a_backup_that_lacks_only_a_seal_does_not_make_the_seals_fork(shop):
    shop.execute("a")
    pay(shop.client(), "b")
    saved = backup(shop)
    assert shop.cli("seal").code == 0
    shop.evict()
    restore(shop, saved)
    for action_id in "cde":
        shop.execute(action_id)
        shop.evict()
    (found,) = shop.cli("verify", "--json").records
    assert found["ok"] and found["sealed"] == found["events"], found


def test_a_recovery_whose_commands_are_sent_twice_reinstalls_the_last_seal_once(shop, monkeypatch):
    shop.execute("a")
    shop.evict()
    shop.redis.flushall()
    call = Connection.call

    async def twice(self, *command, **options):
        if any(str(part).endswith(":seals") for part in command):
            await call(self, *command, **options)
        return await call(self, *command, **options)

    monkeypatch.setattr(Connection, "call", twice)
    shop.client().recover(yes=True)
    assert shop.redis.llen("cf:{default}:log:seals") == 1


def test_a_seal_that_history_gains_during_a_recovery_does_not_make_the_seals_fork(
    local, monkeypatch
):
    local.execute("a")
    local.execute("b")
    local.evict()
    local.redis.flushall()
    reinstall = restart._reinstall_seals

    async def before_the_last_seal_was_copied(log, standing):
        monkeypatch.setattr(restart, "_reinstall_seals", reinstall)
        await reinstall(log, standing._replace(seals=standing.seals - 1))

    monkeypatch.setattr(restart, "_reinstall_seals", before_the_last_seal_was_copied)
    with local.client() as client:
        client.recover(yes=True)
        newest = local.redis.lindex("cf:{default}:log:seals", -1)
        assert [(newest,)] == local.sql("SELECT line FROM seals ORDER BY number DESC LIMIT 1")


def test_losing_only_the_record_of_what_was_evicted_stops_the_tenant_too(shop):
    shop.execute("a")
    shop.evict()
    shop.redis.delete("cf:{default}:log:history")
    assert "counterfoil recover" in shop.cli("execute", "actions.jsonl").err
    recover(shop)
    assert shop.execute("a")[0]["replayed"] and shop.is_sound()


@pytest.mark.parametrize("had_events", [False, True])
def test_a_process_that_has_only_read_does_not_write_to_a_flushed_store(shop, had_events):
    if had_events:
        shop.execute("first")
    list((client := shop.client()).actions())
    shop.execute("a")
    shop.redis.flushall()
    with pytest.raises(LogDamaged, match="recover"):
        pay(client, "a")


def test_no_command_takes_a_flushed_store_for_an_empty_one(local):
    with local.client("acme") as client:
        pay(client, "a")
    local.redis.flushall()
    of_one = (f"{name} --tenant acme" for name in ("verify", "export x", "export x --no-bodies"))
    for command in (*of_one, "get actions --all-tenants", "archive --all-tenants"):
        result = local.cli(*command.split())
        assert result.code == 2 and "counterfoil recover" in result.err, command
    other = local.cli("recover", "--yes")
    assert other.code == 1 and "has tenant 'default'" in other.err and "--all-tenants" in other.err


def test_an_idle_worker_says_that_the_store_was_flushed(local, caplog):
    local.project.worker()
    reaches(client := local.client(), pay(client, "a").action_id, "succeeded")
    local.caught_up()
    local.redis.flushall()
    eventually(lambda: "Cannot sweep tenant 'default': The store has lost" in caplog.text)


def test_a_program_can_archive_and_recover_as_an_operator_does(local):
    local.execute("done")
    client = local.client()
    pay(client, "open")
    assert client.archive("0s").subjects == 1 and not client.recover().recovered
    local.redis.flushall()
    with pytest.raises(InputError, match=r"history at event \d+.*yes=True"):
        client.recover()
    assert client.recover(yes=True).unknown == ["open"]
    assert pay(client, "done").replayed and local.effects() == ["done"]
