"""Runs a user's SQL on PostgreSQL, as a cursor in a READ ONLY transaction that never commits.

A cursor can be declared only for a query, and the protocol that carries parameters takes only one
statement. So neither `SET TRANSACTION READ WRITE` nor `COMMIT; DELETE ...` reaches the server's
executor.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Final

import psycopg
from psycopg.types.json import Jsonb

from .postgres import Postgres
from .read_only import ReadOnly
from .sql import Row

_SETTINGS: Final = (
    "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'postgres';"
    "SET LOCAL cursor_tuple_fraction = 1;"  # The plan is chosen for reading every row.
    "SET LOCAL idle_in_transaction_session_timeout = 0"  # A person may be paging through them.
)
_CANCEL_SECONDS: Final = 2


class ReadOnlyPostgres(Postgres, ReadOnly):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._cursor = psycopg.RawServerCursor(self._connection, "answer", scrollable=False)

    def start(self, query: str, parameters: Sequence[object], seconds: float) -> list[str]:
        self.begin(write=False)
        self.rows(_SETTINGS)
        self.limit_time(seconds)  # This ends the query even if this process is killed.
        bound = [Jsonb(value) if isinstance(value, dict) else value for value in parameters]
        self._cursor.execute(query.encode(), bound or None)
        return [column.name for column in self._cursor.description or ()]

    def fetch(self, count: int) -> list[Row]:
        return self._cursor.fetchmany(count)

    def cancel(self) -> None:
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=_CANCEL_SECONDS)
        self.interrupt()

    def complaint(self, error: Exception) -> str | None:
        if self._connection.broken or not isinstance(error, psycopg.Error):
            return None
        if isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DiskFull):
            return None
        # The library's own text would quote the statement that declares the cursor.
        said = (error.diag.message_primary or str(error), error.diag.message_hint)
        return ". ".join(filter(None, said))

    def close(self) -> None:
        super().close()
        self._cursor.close()
