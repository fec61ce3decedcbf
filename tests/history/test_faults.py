"""History is down, locked, full, or older than Redis. Nothing is lost or repeated."""

import asyncio
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from counterfoil import StoreError, StoreUnavailable
from counterfoil.ledger.history import database, schema, sqlite
from counterfoil.ledger.history.database import Database
from counterfoil.ledger.history.sql import HistoryUnavailable
from counterfoil.ledger.history.tables import TenantTables
from history.shop import pay
from support import eventually
from support.project import COUNTERFOIL, reaches

only_sqlite = pytest.mark.parametrize("history_url", ["sqlite"], indirect=True)
only_postgres = pytest.mark.parametrize("history_url", ["postgres"], indirect=True)


@pytest.fixture(autouse=True)
def _no_rest(monkeypatch):
    monkeypatch.setattr(database, "_REST_SECONDS", 0)


@contextmanager
def unreadable(shop):
    """To a process, a table that has gone is as good as a server that has."""
    shop.sql("ALTER TABLE tenants RENAME TO hidden")
    yield
    shop.sql("ALTER TABLE hidden RENAME TO tenants")


def test_while_history_is_down_results_are_recorded_and_only_new_ids_are_refused(shop):
    shop.execute("old")
    shop.evict()
    shop.project.worker()
    client = shop.client()
    client.submit("pay", {"amount": 1, "then": "hang"}, action_id="running", run="r")
    pay(client, "asks", 7)
    eventually(lambda: "started" in shop.effects())
    with unreadable(shop):
        shop.project.touch("go")
        reaches(client, "running", "succeeded")
        client.approve("asks", by="ana")
        reaches(client, "asks", "succeeded")
        for action_id in ("old", "new"):
            with pytest.raises(StoreUnavailable, match=r"History at .* cannot be used: .*tenants"):
                pay(client, action_id)

    def repeat():  # After a fault, history is left alone for as long as the failed call took.
        with suppress(StoreUnavailable):
            return pay(client, "old")

    assert eventually(repeat).replayed and not pay(client, "new").replayed
    reaches(client, "new", "succeeded")
    assert shop.effects() == ["asks", "new", "old", "running", "started"] and shop.is_sound()


@only_sqlite
def test_a_history_that_comes_back_during_a_first_read_is_not_taken_for_another(shop, monkeypatch):
    async def refuse_once(_):
        monkeypatch.setattr(TenantTables, "standing", standing)
        raise HistoryUnavailable("It is down.")

    shop.execute("a")
    shop.evict()
    standing = TenantTables.standing
    monkeypatch.setattr(TenantTables, "standing", refuse_once)
    client = shop.client()
    with pytest.raises(StoreUnavailable, match="Try again"):
        client.action("a")
    assert client.action("a").status == "succeeded"


@only_postgres
def test_a_server_that_cannot_be_reached_is_named_without_its_password(shop):
    url = urlsplit(shop.history_url)
    shop.configure(history=shop.history_url.replace(url.path, "/absent"))
    shop.project.lines([{"capability": "pay", "action_id": "a", "args": {"amount": 1}}])
    result = shop.cli("submit", "actions.jsonl")
    assert (
        result.code and "correct `store.history`" in result.err and url.password not in result.err
    )
    assert not shop.redis.exists("cf:{default}:log")


@only_postgres
def test_a_connection_that_the_server_has_closed_is_opened_again(shop):
    shop.execute("a")
    shop.evict()
    client = shop.client()
    assert pay(client, "a").replayed
    ours = "pg_stat_activity WHERE application_name = 'counterfoil'"
    assert shop.sql(f"SELECT pg_terminate_backend(pid) FROM {ours}")
    assert pay(client, "a").replayed


@only_sqlite
def test_a_locked_file_delays_the_copy_and_no_acknowledgement(shop, monkeypatch, caplog):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.05)
    shop.execute("a")
    shop.evict()
    with closing(shop.connect()) as other:
        other.execute("BEGIN IMMEDIATE")
        with shop.client() as client:
            assert pay(client, "a").replayed and pay(client, "b").status == "queued"
    assert "Another program is writing to the file" in caplog.text
    shop.evict()
    assert shop.caught_up() and shop.is_sound()


@only_sqlite
def test_a_full_disk_stops_the_copy_and_so_the_eviction(shop, monkeypatch, caplog):
    shop.execute("a")
    shop.configure(keep="0s")
    begin = sqlite.Sqlite.begin

    def with_no_room(sql, *, write):
        sql.rows("PRAGMA max_page_count = 1")
        begin(sql, write=write)

    monkeypatch.setattr(sqlite.Sqlite, "begin", with_no_room)
    with shop.client() as client:
        client.submit("pay", {"amount": 1, "pad": list(range(9_000))}, action_id="b")
        client.cancel("b")
    assert "Free some space" in caplog.text and "action:b" in shop.in_redis()
    assert shop.evict()["subjects"] == 2 and shop.is_sound()


def go_back(shop, action):
    """Runs `action`, and then restores history to how it was before."""
    tables = ["tenants", "entries", "bodies", "seals", "blocks", "fields", "members", "tallies"]
    tables.append("action_rows")
    for table in tables:
        shop.sql(f"CREATE TABLE old_{table} AS SELECT * FROM {table}")
    action()
    for table in tables:
        shop.sql(f"DELETE FROM {table}")
        shop.sql(f"INSERT INTO {table} SELECT * FROM old_{table}")


def test_an_older_history_catches_up_if_redis_still_has_the_rest(shop):
    shop.execute("a", to="ana")
    shop.evict()
    go_back(shop, lambda: (shop.execute("b"), shop.cli("erase", "action", "a")))
    shop.evict()
    assert shop.execute("b")[0]["replayed"] and shop.client().action("a").args is None
    assert shop.is_sound()


def test_a_history_that_is_older_only_than_a_rebuild_catches_up_and_nothing_is_given_up(shop):
    shop.execute("a")
    shop.evict()
    go_back(shop, lambda: (shop.execute("b", to="ana"), shop.cli("rebuild")))
    assert "action:b" not in shop.in_redis()
    assert shop.cli("recover", "--yes", "--json").records[0]["recovered"] is False
    assert "counterfoil archive" in shop.cli("submit", "actions.jsonl").err
    shop.evict()
    assert shop.execute("b", to="ana")[0]["replayed"] and shop.effects() == ["a", "b"]
    assert shop.client().action("b").args["to"] == "ana" and shop.is_sound()


def test_a_history_that_is_older_than_an_eviction_stops_the_tenant_until_that_is_accepted(shop):
    shop.execute("a")
    go_back(shop, lambda: (shop.execute("b"), shop.evict()))
    for command in ("execute actions.jsonl", "archive", "get actions", "get actions b"):
        result = shop.cli(*command.split())
        assert result.code and "restored from an older backup" in result.err, command
    assert shop.effects() == ["a", "b"]
    assert shop.cli("recover", "--yes").code == 0
    assert shop.execute("a")[0]["replayed"] and shop.is_sound()


def test_a_migration_runs_once_and_keeps_the_rows_and_an_older_release_then_refuses(
    shop, monkeypatch
):
    shop.execute("a")
    later = [*schema.MIGRATIONS, ["ALTER TABLE tenants ADD COLUMN note {bytes}"]]

    async def open_four_at_once():
        opened = [Database(shop.history_url, Path()) for _ in range(4)]
        read = (
            each.read(lambda sql: sql.rows("SELECT name, note FROM tenants")) for each in opened
        )
        try:
            return await asyncio.gather(*read)
        finally:
            for each in opened:
                await each.close()

    monkeypatch.setattr(schema, "MIGRATIONS", [*later[:-1], [*later[-1], "NOT SQL"]])
    with pytest.raises(StoreError):
        asyncio.run(open_four_at_once())
    assert shop.is_sound()  # A migration that fails leaves nothing behind.
    monkeypatch.setattr(schema, "MIGRATIONS", later)
    assert asyncio.run(open_four_at_once()) == [[("default", None)]] * 4
    assert "Upgrade Counterfoil here" in shop.cli("get", "actions").err


def test_processes_that_start_together_make_one_history(shop):
    shop.project.lines([{"capability": "pay", "action_id": "a", "args": {"amount": 1}}])
    started = [shop.project.spawn(COUNTERFOIL, "submit", "actions.jsonl") for _ in range(5)]
    assert [process.wait() for process in started] == [0] * 5
    assert (
        shop.sql("SELECT count(*) FROM history")
        == shop.sql("SELECT count(*) FROM tenants")
        == [(1,)]
    )
    assert shop.is_sound()


@pytest.mark.parametrize("url", ["mysql://db/ledger", "history.db"])
def test_a_url_of_another_kind_is_refused_with_the_two_that_work(project, url):
    project.configure(store={"history": url})
    result = project.cli("get", "actions")
    assert result.code == 2 and "sqlite:///" in result.err and "postgresql://" in result.err


def test_any_text_that_an_id_or_an_arg_can_hold_comes_back_from_history(shop):
    ids = ["é/ü ?%s", "a'; DROP TABLE events; --", "\\x00 %", "😀" * 60]
    shop.execute(*ids, run="r :%", text="\0\\ 😀")
    shop.client().submit("no\0such", action_id="refused")
    shop.evict()
    client = shop.client()
    assert [action.action_id for action in client.actions(run="r :%")] == ids
    assert client.action(ids[0]).args["text"] == "\0\\ 😀" and shop.is_sound()
    assert client.action("refused").capability == "no\0such"


def test_an_empty_store_is_not_believed_while_history_cannot_be_asked(shop):
    shop.execute("a")
    shop.redis.flushall()
    with unreadable(shop), pytest.raises(StoreUnavailable, match="cannot be used"):
        shop.client().action("a")


def test_a_damaged_file_is_named_with_no_promise_that_nothing_was_lost(local):
    Path(local.history_url.removeprefix("sqlite:///")).write_text("This is not a database.")
    said = local.cli("archive", "--all-tenants").err
    assert "Restore the file from a backup" in said and "Nothing was lost" not in said
