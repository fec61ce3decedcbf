"""What a user's own SQL needs of a database."""

from abc import abstractmethod
from collections.abc import Sequence

from .sql import Row, Sql


class ReadOnly(Sql):
    """A connection on which the database itself refuses all but one statement that reads."""

    @abstractmethod
    def start(self, query: str, parameters: Sequence[object], seconds: float) -> list[str]:
        """Returns the names of the result's columns. The query calls its parameters $1, $2..."""

    @abstractmethod
    def fetch(self, count: int) -> list[Row]: ...

    @abstractmethod
    def cancel(self) -> None:
        """Ends the query from another thread."""

    @abstractmethod
    def complaint(self, error: Exception) -> str | None:
        """Says what is wrong with the query, or gives None if the fault is the database's."""
