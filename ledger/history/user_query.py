"""A user's own SQL. It runs on a connection of its own, which can only read.

Whatever goes wrong there is the query's affair, so history is never marked as down for it.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any, Final, Self, TypeVar

from ..errors import InputError, TooSlow
from ..formats.redaction import without_url_secrets
from .database import Database
from .read_only import ReadOnly
from .read_only_sqlite import ReadOnlySqlite
from .sql import HistoryUnavailable
from .views.columns import VIEWS

T = TypeVar("T")

# A row can hold a payload of 25 MB. Pages start small, and grow only while they come quickly.
_FIRST_ROWS: Final = 4
_MOST_ROWS: Final = 1_024
_QUICK_SECONDS: Final = 0.1


def distinct(names: Sequence[str]) -> list[str]:
    """Numbers the repeats of a name, so that `id, id` become `id, id_2`."""
    taken, result = set(names), []
    for place, name in enumerate(names):
        if name in names[:place]:
            numbered = (f"{name}_{number}" for number in range(2, len(names) + 2))
            taken.add(name := next(free for free in numbered if free not in taken))
        result.append(name)
    return result


class Answer:
    """`async with` runs the query, and `async for` gives its rows a page at a time.

    The time that the caller takes over a page does not count against the limit.
    """

    def __init__(
        self, database: Database, query: str, parameters: Sequence[object], seconds: float
    ) -> None:
        self.columns: list[str] = []
        self._database = database
        self._session = database.own_session()
        self._query = (query, parameters, seconds)
        self._seconds = self._seconds_left = seconds
        self._count = _FIRST_ROWS
        self._sql: ReadOnly | None = None
        self._given_up = False

    async def __aenter__(self) -> Self:
        try:
            self.columns = distinct(await self._call(lambda sql: sql.start(*self._query)))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._session.sql is not None or self._session.in_use.locked():
            await asyncio.to_thread(self._session.close_when_idle)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[dict[str, Any]]:
        count, before = self._count, self._seconds_left
        if not count or not (rows := await self._call(lambda sql: sql.fetch(count))):
            raise StopAsyncIteration
        if len(rows) < count:
            self._count = 0
        elif before - self._seconds_left < _QUICK_SECONDS:
            self._count = min(count * 2, _MOST_ROWS)
        else:
            self._count = max(count // 2, _FIRST_ROWS)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    async def _call(self, work: Callable[[ReadOnly], T]) -> T:
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._seconds_left):
                return await asyncio.to_thread(self._on_thread, work)
        except (TimeoutError, asyncio.CancelledError) as error:
            self._given_up = True
            if self._sql is not None:
                await asyncio.to_thread(self._sql.cancel)
            raise self._too_slow() if isinstance(error, TimeoutError) else error from None
        finally:
            self._seconds_left -= time.monotonic() - started

    def _on_thread(self, work: Callable[[ReadOnly], T]) -> T:
        driver = _driver(self._database)
        with self._session.in_use:
            try:
                if self._sql is None:
                    self._session.sql = self._sql = driver(self._database.url)
                elif self._session.sql is None:
                    raise InputError(
                        "The query was closed, because its client was closed or this process "
                        "forked. Read all of its rows first."
                    )
                if self._given_up:
                    raise self._too_slow()
                return work(self._sql)
            except driver.errors as error:
                raise self._explained(driver, error) from None

    def _explained(self, driver: type[ReadOnly], error: Exception) -> Exception:
        if driver.ran_out_of_time(error):
            return self._too_slow()
        if self._sql and (complaint := self._sql.complaint(error)):
            return _refusal(complaint)
        cause = without_url_secrets(str(error).partition("\n")[0])
        return HistoryUnavailable(
            f"History at {self._database.name} could not answer: {cause}. {driver.remedy(error)}"
        )

    def _too_slow(self) -> TooSlow:
        return TooSlow(
            f"The query was stopped after {self._seconds:g} seconds. Ask for less, or allow it "
            "more time with --timeout, which is `timeout` in Python."
        )


def _refusal(complaint: str) -> InputError:
    return InputError(
        f"The query cannot be run: {complaint.rstrip('.')}.\n"
        f"Give one SELECT, which only reads. The views are {', '.join(VIEWS)}."
    )


def _driver(database: Database) -> type[ReadOnly]:
    if database.is_a_file:
        return ReadOnlySqlite
    from .read_only_postgres import ReadOnlyPostgres  # psycopg is an optional extra.

    return ReadOnlyPostgres
