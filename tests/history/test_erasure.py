"""Erasure reaches both tiers."""

from contextlib import closing

import pytest

SECRET = "ana@example.com"


def stored_bytes(shop):
    in_redis = b"".join(shop.redis.hvals("cf:{default}:log:bodies"))
    files = b"".join(p.read_bytes() for p in shop.project.folder.parent.glob("history/*"))
    return in_redis + files + b"".join(body for (body,) in shop.sql("SELECT packed FROM bodies"))


@pytest.mark.parametrize("evicted", [False, True])
def test_a_person_is_erased_from_both_tiers_and_their_ids_stay_used(shop, evicted):
    shop.execute("a", "b", about="ana", to=SECRET)
    shop.execute("c", to="bo@example.com")
    if evicted:
        shop.evict()
    assert SECRET.encode() in stored_bytes(shop)
    assert shop.cli("erase", "person", "ana").code == 0
    assert SECRET.encode() not in stored_bytes(shop) and b"bo@example.com" in stored_bytes(shop)
    assert shop.client().action("a").args is None and shop.is_sound()
    shop.evict()
    assert shop.redis.hlen("cf:{default}:log:bodies") == 1
    assert shop.execute("a", to=SECRET)[0]["replayed"] and shop.effects() == ["a", "b", "c"]
    assert shop.is_sound()


@pytest.mark.parametrize("history_url", ["sqlite"], indirect=True)
def test_an_erasure_is_unfinished_while_a_reader_keeps_the_old_pages(shop):
    with closing(shop.client()):
        shop.execute("a", to=SECRET)
        with closing(shop.connect()) as reader:
            reader.execute("BEGIN"), reader.execute("SELECT * FROM bodies").fetchone()
            result = shop.cli("erase", "action", "a")
            assert result.code and "erase again" in result.err
            assert shop.redis.hexists("cf:{default}:log:leftovers", "#")
        assert shop.cli("erase", "action", "a").code == 0
    assert SECRET.encode() not in stored_bytes(shop)
    assert not shop.redis.exists("cf:{default}:log:leftovers")
