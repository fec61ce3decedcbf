"""A user's own SQL: what it refuses, when it stops, and how its values come out."""

import signal
import subprocess
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from uuid import UUID

import pytest

from counterfoil import CounterfoilError, InputError, StoreError
from counterfoil.ledger.errors import TooSlow
from counterfoil.ledger.history.user_query import distinct
from counterfoil.ops.output.sql_rows import Columns, as_json
from history.shop import pay
from support import eventually
from support.project import COUNTERFOIL

ENDLESS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
WRITES = [
    "DELETE FROM entries",
    "SELECT 1; DELETE FROM entries",
    "COMMIT; DELETE FROM entries",
    "SELECT 1; COMMIT; DELETE FROM entries; COMMIT",
    "WITH gone AS (DELETE FROM entries RETURNING 1) SELECT * FROM gone",
    "DELETE FROM entries RETURNING 1",
    "SET TRANSACTION READ WRITE",
    "SELECT set_config('transaction_read_only', 'off', true)",
    "SELECT * INTO mine FROM entries",
    "SELECT * FROM tenants FOR UPDATE",
    "DROP VIEW actions",
    "CREATE TEMP TABLE mine AS SELECT 1",
    "PRAGMA journal_mode",
    "ATTACH '{folder}/copy.db' AS other",
    "VACUUM INTO '{folder}/copy.db'",
    "-- nothing",
]


def test_nothing_can_be_written_and_a_refusal_leaves_history_up(shop, tmp_path):
    with shop.client() as client:
        pay(client, "a")
        before = list(client.sql("SELECT * FROM events"))
        for statement in WRITES:
            with pytest.raises(InputError, match="The views are actions, calls"):
                list(client.sql(statement.format(folder=tmp_path)))
        assert list(client.sql("SELECT * FROM events;")) == before != []
    assert not (tmp_path / "copy.db").exists()


def test_every_tenants_own_writes_are_seen_and_text_stays_text(shop):
    odd = "100% ? $1 %s '; --"
    with shop.client() as client, shop.client("acme") as other:
        created_at = pay(client, "a").created_at
        pay(other, odd, 2.5)
        query = "SELECT tenant, '%s ? 5%' AS tenant, args FROM actions WHERE action_id = $1 -- ?"
        assert list(client.sql(query, [odd])) == [
            {"tenant": "acme", "tenant_2": "%s ? 5%", "args": {"amount": 2.5}}
        ]
        query = "SELECT created_at FROM actions WHERE created_at = $1 AND $2 > 1"
        assert list(client.sql(query, (created_at, Decimal("1.5")))) == [{"created_at": created_at}]
        for query, parameters in [
            ("SELECT $1", []),
            ("SELECT $1", [object()]),
            ("SELECT $1", "a"),
            ("SELECT $1", ["\0"]),
            ("SELECT 1\0 oops", []),
            ("SELECT '\ud800'", []),
            (" ", []),
        ]:
            with pytest.raises(InputError):
                list(client.sql(query, parameters))


def test_rows_stream_and_an_endless_query_is_stopped(shop):
    with shop.client() as client:
        rows = client.sql(ENDLESS.format("i"), timeout=None)
        assert [row["i"] for row in islice(rows, 3_000)] == list(range(1, 3_001))
        with pytest.raises(TooSlow, match=r"stopped after 0\.1 seconds"):
            list(client.sql(ENDLESS.format("count(*)"), timeout="100ms"))
        assert pay(client, "a").status == "queued"
    if shop.history_url.startswith("postgres"):
        open_ = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'FETCH%'"
        eventually(lambda: not shop.sql(open_))


def test_a_query_that_is_left_half_read_is_closed_quietly(local, caplog):
    with local.client() as client:
        next(rows := client.sql(ENDLESS.format("i")))
    assert not caplog.records
    with pytest.raises(CounterfoilError, match="closed"):
        list(islice(rows, 100))


def test_ctrl_c_ends_the_query_on_the_server_too(local, any_history):
    local.history_url = any_history("postgres")
    local.configure()
    command = ("sql", ENDLESS.format("count(*)"), "--timeout", "1h")
    process = local.project.spawn(COUNTERFOIL, *command, stderr=subprocess.PIPE)
    running = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'FETCH%'"
    eventually(lambda: local.sql(running))
    process.send_signal(signal.SIGINT)
    assert not process.communicate(timeout=30)[1] and process.returncode == 130
    eventually(lambda: not local.sql(running))


def test_the_command_prints_a_table_json_or_csv_and_explains_a_mistake(local):
    with local.client() as client:
        pay(client, "=A1\x1b")
    query = "SELECT action_id, run, args, x'00ff' AS b FROM actions WHERE status = $1"
    assert local.cli("sql", query, "--param", "queued").out.splitlines() == [
        "action_id  run  args          b",
        '=A1\\x1b         {"amount":1}  \\x00ff',
    ]
    assert local.cli("sql", "-", "--param", "queued", "--json", stdin=query.encode()).records == [
        {"action_id": "=A1\x1b", "run": None, "args": {"amount": 1}, "b": "\\x00ff"}
    ]
    assert local.cli("sql", query, "--param", "queued", "--csv").out.splitlines() == [
        '\ufeff"action_id","run","args.amount","b"',
        '"\'=A1\x1b","","1","\\x00ff"',
    ]
    result = local.cli("sql", "SELECT * FROM action")
    assert (result.code, result.out) == (2, "")
    assert "no such table: action" in result.err and "spending, events" in result.err


def test_without_a_history_or_before_the_copy_it_says_what_it_needs(local):
    local.configure(history=None)
    with local.client() as client:
        pay(client, "a")
        with pytest.raises(StoreError, match=r"Set `store\.history`"):
            list(client.sql("SELECT 1"))
    local.configure()
    with local.client() as client, pytest.raises(StoreError, match="counterfoil archive"):
        list(client.sql("SELECT 1"))


def test_a_repeated_name_gets_a_number_that_no_other_column_has():
    assert distinct(["a", "a", "a_2", "b", "a"]) == ["a", "a_3", "a_2", "b", "a_4"]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (Decimal("45.50"), 45.5),
        (Decimal("12345678901234567890.00"), 12345678901234567890),
        (Decimal("0.12345678901234567890"), "0.12345678901234567890"),
        (Decimal("NaN"), "NaN"),
        (float("inf"), "inf"),
        (timedelta(days=1, milliseconds=500), 86_400.5),
        (datetime(2026, 1, 31, 9, tzinfo=UTC), "2026-01-31T09:00:00Z"),
        ([date(2026, 1, 31), b"\0"], ["2026-01-31", "\\x00"]),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    ],
)
def test_a_value_that_json_lacks_loses_nothing(value, shown):
    assert as_json(value) == shown


def test_a_table_lines_up_wide_characters_and_cuts_nothing():
    columns = Columns(["a", "b"], [{"a": "山田", "b": None}])
    assert (columns.header, columns.line({"a": "longer", "b": False})) == (
        "a     b",
        "longer  false",
    )
