"""A user's own SQL. It runs on a connection of its own, which can only read.

Whatever goes wrong there is the query's affair, so history is never marked as down for it.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from functools import partial
from typing import Any, Final, NamedTuple, TypeVar

from ..errors import InputError, TooSlow
from ..formats.redaction import without_url_secrets
from .database import Database, Session
from .read_only import ReadOnly
from .read_only_sqlite import ReadOnlySqlite
from .sql import HistoryUnavailable, Row
from .views.columns import VIEWS

T = TypeVar("T")

# A row can hold a payload of 25 MB. Pages start small, and grow only while they come quickly.
_FIRST_ROWS: Final = 4
_MOST_ROWS: Final = 1_024
_QUICK_SECONDS: Final = 0.1


class Page(NamedTuple):
    columns: list[str]
    rows: list[dict[str, Any]]


def distinct(names: Sequence[str]) -> list[str]:
    """Numbers the repeats of a name, so that `id, id` become `id, id_2`."""
    taken, result = set(names), []
    for place, name in enumerate(names):
        if name in names[:place]:
            numbered = (f"{name}_{number}" for number in range(2, len(names) + 2))
            taken.add(name := next(free for free in numbered if free not in taken))
        result.append(name)
    return result


async def pages(
    database: Database, query: str, parameters: Sequence[object], seconds: float
) -> AsyncGenerator[Page]:
    """Yields at least one page. The time that the caller takes over a page does not count."""
    async with database.own_session() as session:
        running = _Running(database, session, seconds)
        columns = distinct(await running.call(lambda sql: sql.start(query, parameters, seconds)))
        count = _FIRST_ROWS
        while True:
            before = running.seconds_left
            rows = await running.call(partial(_fetch, count))
            yield Page(columns, [dict(zip(columns, row, strict=True)) for row in rows])
            if len(rows) < count:
                return
            is_quick = before - running.seconds_left < _QUICK_SECONDS
            count = min(count * 2, _MOST_ROWS) if is_quick else max(count // 2, _FIRST_ROWS)


def _fetch(count: int, sql: ReadOnly) -> list[Row]:
    return sql.fetch(count)


class _Running:
    def __init__(self, database: Database, session: Session, seconds: float) -> None:
        self._database = database
        self._session = session
        self._seconds = self.seconds_left = seconds
        self._sql: ReadOnly | None = None
        self._given_up = False

    async def call(self, work: Callable[[ReadOnly], T]) -> T:
        started = time.monotonic()
        try:
            async with asyncio.timeout(self.seconds_left):
                return await asyncio.to_thread(self._on_thread, work)
        except (TimeoutError, asyncio.CancelledError) as error:
            self._given_up = True
            if self._sql is not None:
                await asyncio.to_thread(self._sql.cancel)
            raise self._too_slow() if isinstance(error, TimeoutError) else error from None
        finally:
            self.seconds_left -= time.monotonic() - started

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
