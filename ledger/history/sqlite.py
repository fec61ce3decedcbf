"""History in a SQLite file, for the processes of one machine."""

import fcntl
import os
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import ClassVar

from ..runtime import disk
from .sql import Row, Sql
from .urls import SQLITE

_BUSY_SECONDS = 5
_MAX_PARAMETERS = 16_000


class Sqlite(Sql):
    errors = (sqlite3.Error, OSError)
    words: ClassVar = {"bytes": "BLOB", "clustered": "WITHOUT ROWID"}

    def __init__(self, url: str) -> None:
        path = Path(url.removeprefix(SQLITE))
        if not path.exists():  # SQLite would let every user of the machine read a new file.
            disk.make_folder(path.parent)
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        self._connection = sqlite3.connect(
            path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            if self.rows("PRAGMA journal_mode") != [("wal",)]:
                self._switch_to_wal(path)
            self.rows("PRAGMA synchronous = FULL")  # Redis lets go of what is committed here.
            self.rows("PRAGMA secure_delete = ON")
        except sqlite3.Error:
            self.close()
            raise

    def _switch_to_wal(self, path: Path) -> None:
        """SQLite fails this at once if another process is doing the same, so they take turns."""
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            self.rows("PRAGMA journal_mode = WAL")
        finally:
            os.close(folder)

    def rows(self, statement: str, *parameters: object) -> list[Row]:
        return self._connection.execute(statement, parameters).fetchall()

    def among(self, statement: str, values: Sequence[object], *parameters: object) -> list[Row]:
        found = []
        for start in range(0, len(values), _MAX_PARAMETERS):
            some = values[start : start + _MAX_PARAMETERS]
            found += self.rows(f"{statement} IN ({_marks(len(some))})", *parameters, *some)
        return found

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        # `executemany` gives up the interpreter's lock for each row, and in a busy worker it then
        # waits milliseconds to get it back. So many rows share a statement. Their number is a
        # power of two, so that the statement is usually in SQLite's cache.
        while rows:
            count = 1 << min(len(rows), _MAX_PARAMETERS // len(rows[0])).bit_length() - 1
            values = ",".join([f"({_marks(len(rows[0]))})"] * count)
            self.rows(f"INSERT INTO {table} VALUES {values}", *chain.from_iterable(rows[:count]))
            rows = rows[count:]

    def begin(self, *, write: bool) -> None:
        self.rows("BEGIN IMMEDIATE" if write else "BEGIN")

    def has_table(self, name: str) -> bool:
        return bool(self.rows("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def lock_schema(self) -> None:
        """A transaction that writes has the whole file to itself already."""

    def erase_bodies(self, tenant: int, keys: Sequence[str]) -> None:
        # Deleting rows makes SQLite move others between pages, which can leave copies of them
        # behind. Bodies are only ever appended or zeroed, so each stays where it was written.
        zero = "UPDATE bodies SET packed = zeroblob(length(packed)) WHERE tenant = ? AND key"
        self.among(zero, keys, tenant)

    def clear_traces(self) -> bool:
        """The write-ahead log holds old pages until it is emptied, which a reader can prevent."""
        return not self.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]

    def size(self) -> int:
        statement = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self.rows(statement)[0][0])

    def product(self) -> str:
        return f"SQLite {sqlite3.sqlite_version}"

    def syncs(self) -> bool:
        return True

    @staticmethod
    def remedy(error: Exception) -> str:
        match getattr(error, "sqlite_errorname", "").split("_")[1:2]:
            case ["BUSY" | "LOCKED"]:
                return "Another program is writing to the file. End its transaction."
            case ["FULL" | "IOERR"]:
                return "Free some space on its disk, or repair the disk."
            case ["CORRUPT" | "NOTADB"]:
                return "Restore the file from a backup."
        return "Check the path in `store.history`, and that this user may write there."

    def close(self) -> None:
        self._connection.close()


def _marks(count: int) -> str:
    return ",".join("?" * count)
