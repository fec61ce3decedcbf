"""History went back together with Redis, or is gone for good. Only the operator can know that."""

from pathlib import Path

from history.shop import pay
from history.test_recovery import recover


def lose_history(shop):
    if shop.history_url.startswith("sqlite"):
        for file in Path(shop.history_url.removeprefix("sqlite:///")).parent.glob("history.db*"):
            file.unlink()
    else:
        shop.sql("DROP SCHEMA counterfoil CASCADE")


def test_open_work_is_held_on_the_operators_word_although_the_tiers_agree(local):
    local.execute("done")
    with local.client() as client:
        pay(client, "waits"), pay(client, "asks", 7)
    assert recover(local)["recovered"] is False
    assert local.cli("recover", "--restored").code == 2
    assert local.client().action("waits").status == "queued"
    done = recover(local, "--restored")
    assert (done["unknown"], done["awaiting_approval"]) == (["waits"], ["asks"])
    assert [action["replayed"] for action in local.execute("done", "new")] == [True, False]
    assert local.effects() == ["done", "new"] and local.is_sound()


def test_a_new_history_takes_the_whole_log_if_nothing_was_evicted(shop):
    shop.execute("a")
    lose_history(shop)
    refused = shop.cli("recover", "--yes")
    assert refused.code == 2 and "--new-history" in refused.err
    done = recover(shop, "--new-history")
    assert done["kept"] == done["known"] and done["set_aside"] is None
    assert shop.evict()["subjects"] == 1
    assert shop.execute("a")[0]["replayed"] and shop.is_sound()


def test_the_log_starts_again_if_the_lost_history_had_the_only_copy_of_anything(shop):
    shop.execute("a")
    with shop.client() as client:
        pay(client, "asks", 7)
    shop.evict()
    lose_history(shop)
    assert "is another one" in shop.cli("verify").err
    asked = shop.cli("recover", "--new-history")
    assert asked.code == 2 and "would run again" in asked.out and "forgotten: asks" in asked.out
    assert "is another one" in shop.cli("get", "actions").err
    done = recover(shop, "--new-history")
    assert (done["kept"], done["forgotten"]) == (0, ["asks"]) and shop.redis.xlen(done["set_aside"])
    first, second = shop.client().events()
    assert (first.type, second.type) == ("history.attached", "history.recovered")
    assert second.data["kept"] == 0 and second.data["known"] == done["known"] > 0
    shop.execute("b")
    shop.evict()
    assert shop.execute("b")[0]["replayed"] and shop.is_sound()


def test_the_log_starts_again_if_the_lost_history_had_taken_archive_files(local):
    local.configure(history=None, archive="archive")
    local.execute("a")
    local.evict()
    local.configure(archive="archive")
    assert local.cli("archive", "--before", "1h").code == 0
    lose_history(local)
    assert recover(local, "--new-history")["kept"] == 0 and local.is_sound()


def test_a_history_that_has_a_tenant_of_that_name_is_never_taken_as_a_new_one(local, tmp_path):
    local.execute("theirs")
    local.redis.flushall()
    local.configure(history=f"sqlite:///{tmp_path}/ours.db")
    local.execute("ours")
    local.configure()
    refused = local.cli("recover", "--new-history", "--yes")
    assert refused.code == 2 and "a tenant of the same name" in refused.err
    local.configure(history=f"sqlite:///{tmp_path}/ours.db")
    assert local.execute("ours")[0]["replayed"]
