"""What history needs of a database. `sqlite.py` and `postgres.py` each provide it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Final

from ..errors import StoreUnavailable

Row = tuple[Any, ...]

UNREAD: Final = b"\x01\x01\x01"  # It stands for a text that is too long to index.
MAX_TRIGRAMS: Final = 40  # A search uses this many of its text's trigrams to narrow the rows down.


class HistoryUnavailable(StoreUnavailable):
    """History cannot answer now. Whatever does not need its answer goes on."""


class Sql(ABC):
    """One connection. Its calls block, and its statements mark their parameters with `?`."""

    # The library's errors, and the words of the schema that differ between databases.
    dialect: ClassVar[str]
    errors: ClassVar[tuple[type[Exception], ...]]
    words: ClassVar[dict[str, str]]

    @abstractmethod
    def __init__(self, url: str) -> None: ...

    @abstractmethod
    def rows(self, statement: str, *parameters: object) -> list[Row]:
        """Runs a statement, and returns its rows if it has any."""

    @abstractmethod
    def among(self, statement: str, values: Sequence[object], *parameters: object) -> list[Row]:
        """Runs a SELECT that ends with a column's name, for the rows that have these values."""

    @abstractmethod
    def each(self, statement: str, pairs: Sequence[Row], *parameters: object) -> list[list[Row]]:
        """Returns a SELECT's rows, in any order, for each pair of its last two parameters."""

    @abstractmethod
    def delete(self, table: str, where: str, values: Sequence[object], *parameters: object) -> int:
        """Deletes the rows that `among` would find, and returns how many there were."""

    @abstractmethod
    def insert(self, table: str, rows: Sequence[Row]) -> None:
        """Adds whole rows, whose keys must be new."""

    @abstractmethod
    def merge(self, table: str, rows: Sequence[Row], on_conflict: str) -> int:
        """Adds whole rows whose keys may exist, and returns how many it added or changed."""

    @abstractmethod
    def replace(self, table: str, key: Sequence[str], rows: Sequence[Row]) -> None:
        """Adds whole rows, each in the place of any that has the same values in the `key`."""

    @abstractmethod
    def begin(self, *, write: bool) -> None:
        """Starts a transaction. One that only reads sees a single snapshot."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def lock_schema(self) -> None:
        """Makes any other process that wants to migrate wait for this transaction."""

    @abstractmethod
    def erase_bodies(self, tenant: int, keys: Sequence[str]) -> None: ...

    @abstractmethod
    def add_texts(self, rows: Sequence[Row]) -> None:
        """Adds rows to `texts`, and indexes their trigrams."""

    @abstractmethod
    def erase_texts(self, ids: Sequence[int]) -> None: ...

    @abstractmethod
    def texts_with(self, needle: str, list_: int, ids: Sequence[int]) -> tuple[str, Row] | None:
        """Gives a FROM clause, with its parameters, for the texts that have a needle's trigrams.

        `ids` are the lowest and the highest of the tenant. A short needle gives None.
        """

    @abstractmethod
    def limit_time(self, seconds: float) -> None:
        """Makes the statements of this transaction fail if they take longer."""

    @staticmethod
    @abstractmethod
    def ran_out_of_time(error: Exception) -> bool: ...

    @abstractmethod
    def clear_traces(self) -> bool:
        """Removes erased bodies from the database's own files. It is False if it must be redone."""

    @abstractmethod
    def size(self) -> int:
        """Returns the bytes that history takes on disk."""

    @abstractmethod
    def product(self) -> str:
        """Returns the database's name and version."""

    @abstractmethod
    def syncs(self) -> bool:
        """Says whether a commit is on disk by the time that it returns."""

    @staticmethod
    @abstractmethod
    def remedy(error: Exception) -> str:
        """Says what to do about one of the library's errors."""

    def interrupt(self) -> None:  # noqa: B027
        """Makes a call that another thread is blocked in fail, if it is waiting for a server."""

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """A connection that fails is closed and not used again, which also rolls it back."""
        self.begin(write=write)
        yield
        self.rows("COMMIT")
