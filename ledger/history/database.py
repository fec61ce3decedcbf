"""An open history: its connections, and the threads on which their blocking calls run."""

import asyncio
import os
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..errors import InputError, StoreError, TooSlow
from ..formats.redaction import without_url_secrets
from ..store.addresses import without_credentials
from . import sqlite
from .schema import migrate
from .sql import HistoryUnavailable, Sql
from .urls import SQLITE, problem_with

T = TypeVar("T")

# For this long after a fault, a call fails at once. Otherwise each round of the writer would wait
# for a timeout, and hold up the commands that do not need history.
_REST_SECONDS = 1.0
_READ_SECONDS = 10.0
_WRITE_SECONDS = 60.0


class Database:
    """Nothing is opened until it is needed, so a process can start while history is down."""

    def __init__(self, url: str, folder: Path) -> None:
        """A relative path in a SQLite URL starts from `folder`."""
        if problem := problem_with(url):  # The config's own setting was checked as it loaded.
            raise InputError(f"COUNTERFOIL_HISTORY {problem}.")
        self.is_a_file = url.startswith(SQLITE)
        if self.is_a_file:
            path = (folder / os.path.expanduser(url.removeprefix(SQLITE))).resolve()
            self.name, self.url = str(path), f"{SQLITE}{path}"
            self._driver: type[Sql] = sqlite.Sqlite
        else:
            self.name, self.url = without_credentials(url), url
            self._driver = _postgres()
        self.id = ""  # It is known after the first call.
        # A look-up must wait neither behind a copy nor behind a search.
        self._reader, self._writer = Session(), Session()
        self._askers = (Session(), Session())
        self._lent: weakref.WeakSet[Session] = weakref.WeakSet()

    async def read(self, work: Callable[[Sql], T], *, unbounded: bool = False) -> T:
        """Runs `work` on one snapshot. It has a time limit, unless it grows with history."""
        return await self._run(self._reader, work, False, None if unbounded else _READ_SECONDS)

    async def ask(self, work: Callable[[Sql], T], seconds: float) -> T:
        """Runs a user's question on one snapshot. The database stops it if it takes too long."""

        def limited(sql: Sql) -> T:
            sql.limit_time(seconds)
            try:
                return work(sql)
            except self._driver.errors as error:
                raise too_slow(seconds) if sql.ran_out_of_time(error) else error from None

        session = min(self._askers, key=lambda asker: asker.turn.locked())
        return await self._run(session, limited, False, seconds + _READ_SECONDS)

    def own_session(self) -> "Session":
        """Gives a place for the caller's own connection, which is closed along with the others."""
        self._lent.add(session := Session())
        return session

    async def write(self, work: Callable[[Sql], T]) -> T:
        """Runs `work` in one transaction. It may be run twice, if the connection had broken."""
        return await self._run(self._writer, work, True, _WRITE_SECONDS)

    async def clear_traces(self) -> bool:
        return await self._run(self._writer, lambda sql: sql.clear_traces(), None, None)

    async def close(self) -> None:
        for session in (self._reader, self._writer, *self._askers, *self._lent):
            if session.sql is not None:
                await asyncio.to_thread(session.close_when_idle)

    async def _run(
        self,
        session: "Session",
        work: Callable[[Sql], T],
        write: bool | None,
        seconds: float | None,
    ) -> T:
        async with session.turn:
            if (started := time.monotonic()) < session.rests_until:
                raise HistoryUnavailable(session.fault)
            # If the caller is cancelled, the timer stays, since the thread is still waiting.
            if not session.in_use.locked():
                session.stop_timer()
            if seconds and session.timer is None:
                session.timer = asyncio.get_running_loop().call_later(seconds, session.interrupt)
            try:
                result = await asyncio.to_thread(self._on_thread, session, work, write)
            except self._driver.errors as error:
                cause = (getattr(error, "strerror", None) or str(error)).partition("\n")[0]
                if session.stop_timer():
                    cause = f"it did not answer within {seconds or 0:g} seconds"
                session.fault = (
                    f"History at {self.name} cannot be used: {without_url_secrets(cause)}. "
                    f"{self._driver.remedy(error)} Nothing leaves Redis meanwhile."
                )
                session.rests_until = (now := time.monotonic()) + max(_REST_SECONDS, now - started)
                raise HistoryUnavailable(session.fault) from None
            except Exception:
                session.stop_timer()
                raise
            session.stop_timer()
            return result

    def _on_thread(self, session: "Session", work: Callable[[Sql], T], write: bool | None) -> T:
        with session.in_use:
            if session.sql is not None and self._driver is not sqlite.Sqlite:
                # A server may have closed the connection while it was idle, as when it restarted.
                try:
                    return self._attempt(session, work, write)
                except self._driver.errors:
                    if session.interrupted:
                        raise
            return self._attempt(session, work, write)

    def _attempt(self, session: "Session", work: Callable[[Sql], T], write: bool | None) -> T:
        try:
            if session.sql is None:
                session.sql = self._driver(self.url)
                self._require_same(migrate(session.sql))
            if write is None:
                return work(session.sql)
            with session.sql.transaction(write=write):
                return work(session.sql)
        except BaseException:
            session.close()
            raise

    def _require_same(self, id_: str) -> None:
        if self.id and self.id != id_:
            raise HistoryUnavailable(
                f"History at {self.name} has been replaced by another one while this process ran. "
                "Put the right one back. Nothing was lost."
            )
        self.id = id_


def too_slow(seconds: float) -> TooSlow:
    return TooSlow(
        f"The query was stopped after {seconds:g} seconds. Ask about a shorter time, "
        "or add a filter that has an index, such as a capability or a status."
    )


def _postgres() -> type[Sql]:
    try:
        from .postgres import Postgres
    except ImportError:
        raise StoreError(
            "A history in PostgreSQL needs psycopg. Install Counterfoil with its `postgres` extra."
        ) from None
    return Postgres


class Session:
    """A connection that is opened on demand, and used by one call at a time."""

    def __init__(self) -> None:
        self.sql: Sql | None = None
        self.turn = asyncio.Lock()
        # A thread goes on when its caller is cancelled, so the connection needs this lock too.
        self.in_use = threading.Lock()
        self.fault, self.rests_until = "", 0.0
        self.timer: asyncio.TimerHandle | None = None
        self.interrupted = False
        _SESSIONS.add(self)

    def interrupt(self) -> None:
        self.timer = None
        if self.in_use.locked() and (sql := self.sql):
            self.interrupted = True
            sql.interrupt()

    def stop_timer(self) -> bool:
        """Says whether the call had been interrupted."""
        if self.timer:
            self.timer.cancel()
        interrupted, self.timer, self.interrupted = self.interrupted, None, False
        return interrupted

    def close(self) -> None:
        sql, self.sql = self.sql, None
        if sql is not None:
            sql.close()

    def close_when_idle(self) -> None:
        with self.in_use:
            self.close()


_SESSIONS: "weakref.WeakSet[Session]" = weakref.WeakSet()
_held_for_fork: list[Session] = []


def _before_fork() -> None:
    """A child that inherits an open SQLite connection can corrupt the file."""
    for session in list(_SESSIONS):
        session.in_use.acquire()
        _held_for_fork.append(session)
        if isinstance(session.sql, sqlite.Sqlite):
            session.close()


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().in_use.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
