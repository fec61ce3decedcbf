"""`doctor` names each fault of history once, with its fix, and changes nothing."""

import socket

import psycopg

from counterfoil.ops.bench.local_server import free_port
from history.shop import Shop, pay
from support import eventually


def examine(shop):
    """Returns the findings on history by their level, once it is sure that nothing changed."""

    def both_tiers():
        keys = shop.redis.keys("cf:{*")
        lasting = {key: shop.redis.dump(key) for key in keys if shop.redis.ttl(key) == -1}
        return lasting, shop.sql("SELECT * FROM tenants")

    before = both_tiers()
    result = shop.cli("doctor", "--json")
    assert both_tiers() == before and not result.err
    found = {"ok": [], "warning": [], "error": []}
    for record in result.records:
        assert record["check"] == "history" or record["level"] != "error", record
        if record["check"] == "history":
            found[record["level"]].append(record["detail"])
    assert result.code == bool(found["error"])
    return found


def the_error(shop):
    (error,) = examine(shop)["error"]
    return error


def test_it_gives_the_kind_the_size_the_lag_and_what_is_evicted(shop):
    shop.execute("a")
    shop.evict()
    pay(shop.client(), "uncopied")
    found = examine(shop)
    kind = "SQLite 3" if shop.history_url.startswith("sqlite") else "PostgreSQL 1"
    assert f"is {kind}" in found["ok"][0] and " MB." in found["ok"][0]
    ((copied,),) = shop.sql("SELECT position FROM tenants")
    assert f"Of {copied + 1} events, {copied} are copied and {copied} are evicted" in found["ok"][1]
    assert not found["warning"] and not found["error"]


def test_it_says_whether_a_tenant_needs_the_history_that_is_not_configured(local):
    local.execute("a")
    local.configure(history=None)
    assert "Tenant default keeps its history in a SQL database" in the_error(local)
    local.redis.flushall()
    local.execute("b")
    assert "no tenant needs one" in examine(local)["ok"][0]


def test_it_does_not_attach_a_tenant(local):
    assert local.cli("doctor").code == 0
    local.configure(history=None)
    local.execute("a")
    local.configure()
    (warning,) = examine(local)["warning"]
    assert "is not attached yet" in warning


def test_a_history_that_is_down_or_another_ledgers_is_named(local, tmp_path):
    local.execute("a")
    local.evict()
    local.configure(history=f"postgresql://u@127.0.0.1:{free_port()}/db")
    assert "Start the database" in the_error(local)
    local.configure(history=f"sqlite:///{tmp_path}/other.db")
    assert "other.db is another one" in the_error(local)


def test_a_history_that_is_behind_is_named(local):
    local.execute("a")
    ((position, time_us),) = local.sql("SELECT position, position_us FROM tenants")
    local.execute("b")
    local.evict()
    local.sql(f"UPDATE tenants SET position = {position}, position_us = {time_us}")
    assert "restored from an older backup" in the_error(local)


def test_a_tenant_that_only_history_lists_is_found_after_a_flush(local):
    local.execute("a")
    local.redis.flushall()
    assert "run `counterfoil recover --tenant default`" in the_error(local)
    assert local.cli("get", "actions").code  # This marks the tenant as stopped.
    assert "Tenant default is stopped" in the_error(local)
    assert local.cli("recover", "--yes").code == 0 and not examine(local)["error"]


def test_lost_projections_are_reported_and_not_rebuilt(local):
    local.execute("a")
    local.redis.delete("cf:{default}:state")
    assert "counterfoil rebuild" in the_error(local)


def test_a_copy_that_is_far_behind_is_a_warning(local):
    local.execute("a")
    pay(local.client(), "uncopied")
    hasty = (
        "from counterfoil.ops.doctor import history; history._OVERDUE_US = 0;"
        "from counterfoil.ops.cli import main; main()"
    )
    doctor = local.project.program(hasty, "doctor", "--json")
    assert "History lacks the last 1 of the" in doctor.stdout.read()


def test_sqlite_under_workers_on_several_machines_is_a_warning(local):
    def warnings():
        return [r["detail"] for r in local.cli("doctor", "--json").records if r["level"] != "ok"]

    local.project.worker()
    (key,) = eventually(lambda: local.redis.keys("rq:worker:*"))
    assert "Machines cannot share" not in str(warnings())
    local.redis.hset(key, "hostname", "far-away")
    (warning,) = (text for text in warnings() if "Machines cannot share" in text)
    assert "far-away" in warning and socket.gethostname() in warning


def test_postgres_without_fsync_is_a_warning(project, server, postgres):
    def set_fsync(value):
        with psycopg.connect(postgres, autocommit=True) as connection:
            connection.execute(f"ALTER SYSTEM SET fsync = {value}")
            connection.execute("SELECT pg_reload_conf()")
            eventually(lambda: connection.execute("SHOW fsync").fetchone() == (value,))

    shop = Shop(project, server, postgres)
    assert "fsync off" not in shop.cli("doctor", "--json").out
    project.exits.callback(set_fsync, "on")
    set_fsync("off")
    assert "has fsync off" in shop.cli("doctor", "--json").out
