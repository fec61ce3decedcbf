"""The run's history, in PostgreSQL or SQLite, with the means to back it up and restore it."""

import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import psycopg

from counterfoil.ops.bench.environments import start_postgres

_POSITIONS = "SELECT name, position FROM {}tenants"


class SqliteFile:
    def __init__(self, folder, exits):
        self._path = folder / "history.db"
        self.url = f"sqlite:///{self._path}"

    def positions(self):
        """Gives the last event that history has of each tenant."""
        with closing(sqlite3.connect(self._path, timeout=30)) as connection:
            return dict(connection.execute(_POSITIONS.format("")))

    def back_up(self):
        _copy_database(self._path, self._path.with_suffix(".bak"))

    def restore(self):
        _copy_database(self._path.with_suffix(".bak"), self._path)


def _copy_database(source, target):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
        one.backup(other)


class PostgresServer:
    def __init__(self, folder, exits):
        self.url = start_postgres(exits)
        self._exits = exits
        self._log = folder / "postgres.log"
        ((data,),) = self._rows("SHOW data_directory")
        self._data = Path(data)

    def _rows(self, statement):
        """Waits for the server if it is down."""
        for _ in range(1_200):
            with suppress(psycopg.OperationalError), psycopg.connect(self.url) as connection:
                return connection.execute(statement).fetchall()
            time.sleep(0.05)
        raise TimeoutError("PostgreSQL did not come back.")

    def positions(self):
        """Gives the last event that history has of each tenant."""
        return dict(self._rows(_POSITIONS.format("counterfoil.")))

    def back_up(self):
        """Copies the files of the stopped server, which leaves what a standby would have."""
        self.kill()
        subprocess.run(["cp", "-a", self._data, self._data.with_suffix(".bak")], check=True)
        self.start()

    def restore(self):
        self.kill()
        shutil.rmtree(self._data)
        self._data.with_suffix(".bak").rename(self._data)
        self.start()

    def kill(self):
        """SIGQUIT ends all of the server's processes as a crash does, with no checkpoint."""
        lock_file = self._data / "postmaster.pid"
        os.kill(int(lock_file.read_text().split()[0]), signal.SIGQUIT)
        while lock_file.exists():
            time.sleep(0.01)

    def start(self):
        command = shlex.split((self._data / "postmaster.opts").read_text())
        owner = self._data.stat()
        user = {} if os.geteuid() else {"user": owner.st_uid, "group": owner.st_gid}
        with self._log.open("ab") as log:
            server = subprocess.Popen(command, cwd=self._data.parent, stderr=log, **user)
        self._exits.enter_context(server)
        self._exits.callback(server.send_signal, signal.SIGQUIT)
        self._rows("SELECT 1")


HISTORIES = {"postgres": PostgresServer, "sqlite": SqliteFile, "none": lambda folder, exits: None}
