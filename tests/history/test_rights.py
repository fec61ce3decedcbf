"""A user whose ACL lacks the two commands of eviction, as the first release documented it."""

from history.shop import Shop
from support.least_rights import IN_A_URL, restrict
from support.replication import ask


def test_without_the_rights_to_trim_all_is_copied_and_nothing_is_evicted(project, server, tmp_path):
    restrict(server, evicting=False)
    ask(server, "ACL", "SETUSER", "counterfoil", "-subscribe", "resetchannels")
    project.url = server.url.replace("//", f"//counterfoil:{IN_A_URL}@")
    shop = Shop(project, server, f"sqlite:///{tmp_path}/history.db")
    shop.configure(durability="relaxed")
    shop.execute("a")
    assert shop.caught_up()

    def stored():
        keys = set(shop.redis.keys("cf:{default}:[lsit]*")) - {b"cf:{default}:sealing"}  # A claim.
        return {key: shop.redis.dump(key) for key in keys}

    before = stored()
    for command in (["archive", "--before", "0s"], ["doctor", "--json"]):
        result = shop.cli(*command)
        assert result.code and "forbids this user XTRIM and LTRIM" in result.out + result.err
        assert "`+xtrim +ltrim`" in result.out + result.err and stored() == before

    shop.redis.flushall()
    assert shop.cli("recover", "--yes").code == 0 and shop.execute("a")[0]["replayed"]
    restrict(server)
    assert shop.evict() and shop.cli("doctor").code == 0 and shop.is_sound()
