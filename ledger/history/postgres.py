"""History in PostgreSQL, for many machines. Its tables are in a schema of their own."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from .sql import MAX_TRIGRAMS, UNREAD, Row, Sql

# These apply unless the URL says otherwise. They turn a server that has vanished into an error.
_DEFAULTS: dict[str, str | int | None] = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "application_name": "counterfoil",
}
_SETTINGS = (
    "SET LOCAL search_path = counterfoil; SET LOCAL lock_timeout = '5s';"
    "SET LOCAL jit = off;"  # Compiling a statement with many values takes longer than running it.
    # A process that freezes in mid-copy must not keep the others from copying.
    "SET LOCAL idle_in_transaction_session_timeout = '30s';"
    # Redis lets go of what is committed here, so a commit must be on disk.
    "SELECT set_config('synchronous_commit', 'on', true) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)
_SCHEMA_LOCK = 0x436F756E746572  # Any number would do, as long as every process takes the same.


class Postgres(Sql):
    dialect = "postgres"
    errors = (psycopg.Error,)
    words: ClassVar = {
        "bytes": "BYTEA",
        "clustered": "",
        "row_id": "BIGINT",
        "holds": "position(? IN text) > 0",
        "place_in_data": "position(? IN data)",
    }

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:  # Its message quotes the URL, with the password.
            raise psycopg.ProgrammingError("the URL cannot be read") from None
        # A pooler such as PgBouncer can hand each transaction to another session, so nothing
        # is prepared or set for longer than one.
        self._connection = psycopg.connect(
            make_conninfo("", **_DEFAULTS | given), autocommit=True, prepare_threshold=None
        )
        self._socket = socket.socket(fileno=os.dup(self._connection.fileno()))
        self._layouts: dict[str, dict[str, int]] = {}

    def _execute(self, statement: str, *parameters: object) -> psycopg.Cursor[Row]:
        # The parameters go in binary, since psycopg is slow to write a list as text.
        return self._connection.execute(statement.replace("?", "%b").encode(), parameters or None)

    def rows(self, statement: str, *parameters: object) -> list[Row]:
        cursor = self._execute(statement, *parameters)
        return cursor.fetchall() if cursor.description else []

    def among(self, statement: str, values: Sequence[object], *parameters: object) -> list[Row]:
        return self.rows(_for_each_value(statement), list(values), *parameters) if values else []

    def each(self, statement: str, pairs: Sequence[Row], *parameters: object) -> list[list[Row]]:
        source = "unnest(?, ?) WITH ORDINALITY AS pairs (one, other, place)"
        select = "{}one{}other{}".format(*statement.rsplit("?", 2))
        found: list[list[Row]] = [[] for _ in pairs]
        if pairs:
            joined = _for_each("place, found.*", source, select)
            for row in self.rows(joined, *_columns(pairs), *parameters):
                found[row[0] - 1].append(row[1:])
        return found

    def delete(self, table: str, where: str, values: Sequence[object], *parameters: object) -> int:
        places = _for_each_value(f"SELECT ctid FROM {table} WHERE {where}")
        statement = f"DELETE FROM {table} WHERE ctid = ANY(ARRAY({places}))"
        return self._execute(statement, list(values), *parameters).rowcount if values else 0

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        if rows:
            types = list(self._layout(table).values())
            statement = f"COPY {table} FROM STDIN (FORMAT BINARY)"
            with self._connection.cursor().copy(statement.encode()) as copy:
                copy.set_types(types)
                for row in rows:
                    copy.write_row(row)

    def _layout(self, table: str) -> dict[str, int]:
        """Gives the type of each column, in their order."""
        if table not in self._layouts:
            columns = self._execute(f"SELECT * FROM {table} LIMIT 0").description or ()
            self._layouts[table] = {column.name: column.type_code for column in columns}
        return self._layouts[table]

    def replace(self, table: str, key: Sequence[str], rows: Sequence[Row]) -> None:
        """An update would write a new row as well, and COPY does that with far less work."""
        if rows:
            places = map(list(self._layout(table)).index, key)
            source = f"unnest({','.join('?' * len(key))}) AS wanted ({', '.join(key)})"
            same = " AND ".join(f"{name} = wanted.{name}" for name in key)
            found = _for_each("found.*", source, f"SELECT ctid FROM {table} WHERE {same}")
            self._execute(
                f"DELETE FROM {table} WHERE ctid = ANY(ARRAY({found}))",
                *([row[place] for row in rows] for place in places),
            )
            self.insert(table, rows)

    def merge(self, table: str, rows: Sequence[Row], on_conflict: str) -> int:
        columns = _columns(rows)
        arrays = ",".join("?" * len(columns))
        statement = f"INSERT INTO {table} SELECT * FROM unnest({arrays}) ON CONFLICT {on_conflict}"
        return self._execute(statement, *columns).rowcount if rows else 0

    def begin(self, *, write: bool) -> None:
        mode = "READ COMMITTED" if write else "REPEATABLE READ READ ONLY"
        self.rows(f"BEGIN ISOLATION LEVEL {mode}; {_SETTINGS}")

    def limit_time(self, seconds: float) -> None:
        self.rows(f"SET LOCAL statement_timeout = {max(1, round(seconds * 1_000))}")

    @staticmethod
    def ran_out_of_time(error: Exception) -> bool:
        return isinstance(error, psycopg.errors.QueryCanceled)

    def has_table(self, name: str) -> bool:
        statement = "SELECT 1 FROM pg_tables WHERE schemaname = 'counterfoil' AND tablename = ?"
        return bool(self.rows(statement, name))

    def lock_schema(self) -> None:
        self.rows("SELECT pg_advisory_xact_lock(?)", _SCHEMA_LOCK)
        # IF NOT EXISTS would still need the right to create a schema.
        if not self.rows("SELECT 1 FROM pg_namespace WHERE nspname = 'counterfoil'"):
            self.rows("CREATE SCHEMA counterfoil")

    def erase_bodies(self, tenant: int, keys: Sequence[str]) -> None:
        self.delete("bodies", "tenant = ? AND key", keys, tenant)

    def add_texts(self, rows: Sequence[Row]) -> None:
        self.insert("texts", rows)

    def erase_texts(self, ids: Sequence[int]) -> None:
        self.delete("texts", "id", ids)

    def texts_with(self, needle: str, list_: int, ids: Sequence[int]) -> tuple[str, Row] | None:
        # Without its index, the trigrams of every row would be worked out again.
        self.rows("SET LOCAL enable_seqscan = off; SET LOCAL work_mem = '32MB'")
        has = "trigrams(text || '', list) @> trigrams(?, ?::integer)"
        source = f"(SELECT * FROM texts WHERE {has} OR {has} OFFSET 0) AS texts"
        start = needle.encode()[: MAX_TRIGRAMS + 2]
        return (source, (start, list_, UNREAD, list_)) if len(start) > 2 else None

    def clear_traces(self) -> bool:
        """The server's files and backups are its operator's to vacuum and to expire."""
        return True

    def size(self) -> int:
        statement = (
            "SELECT sum(pg_total_relation_size(oid)) FROM pg_class "
            "WHERE relnamespace = 'counterfoil'::regnamespace AND relkind = 'r'"
        )
        return int(self.rows(statement)[0][0])

    def product(self) -> str:
        return f"PostgreSQL {self.rows('SHOW server_version')[0][0].split()[0]}"

    def syncs(self) -> bool:
        return self.rows("SHOW fsync") == [("on",)]

    @staticmethod
    def remedy(error: Exception) -> str:
        if isinstance(error, psycopg.errors.DiskFull):
            return "Free some space on the database's disk."
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return "Another session has locked its tables. End that session's transaction."
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return "Let this user own the schema `counterfoil`, or create it."
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            return "Point `store.history` at the primary, not at a standby."
        return "Start the database, or correct `store.history`."

    def interrupt(self) -> None:
        # A server that is frozen still acknowledges packets, and would not hear a cancellation.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
        self._connection.close()


def _for_each(columns: str, source: str, select: str) -> str:
    """Runs a SELECT once for each row of the source, and so always through the table's index.

    The planner takes a tenant or a generation that its statistics do not know yet to have few rows.
    Left to choose, it would read all of them for every look-up. OFFSET 0 leaves it no choice.
    """
    return f"SELECT {columns} FROM {source}, LATERAL ({select} OFFSET 0) AS found"


def _for_each_value(select: str) -> str:
    return _for_each("found.*", "unnest(?) AS wanted", f"{select} = wanted")


def _columns(rows: Sequence[Row]) -> list[list[object]]:
    return list(map(list, zip(*rows, strict=True)))
