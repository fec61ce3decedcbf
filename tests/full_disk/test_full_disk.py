"""Fills a small file system under each tier, while a client submits and a worker performs."""

import itertools
import random
import shlex
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from counterfoil import StoreUnavailable
from counterfoil.ops.bench.environments import start_postgres
from counterfoil.ops.bench.local_server import LocalServer
from support import eventually, has_ended
from support.project import Project


@pytest.fixture
def disk():
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=128m,mode=755", "tmpfs", folder]
        mounted = subprocess.run(mount, capture_output=True, text=True)
        if mounted.returncode:
            pytest.fail(f"These tests need the right to mount a tmpfs. {mounted.stderr}")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def full(disk):
    """Takes all the room that is left, and gives it back afterwards."""
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file, pytest.raises(OSError, match="No space left"):
        while True:
            file.write(bytes(2**20))
    yield
    ballast.unlink()


class Shop:
    def __init__(self, project, receiver, log=None, **store):
        log = log or project.folder / "worker.log"
        refund = {"id": "refund", "timeout": "5s", "http": {"url": receiver.url}}
        project.configure(refund, store=store)
        self.project, self.receiver, self.acknowledged = project, receiver, []
        self._orders = itertools.count()
        self._log = project.exits.enter_context(log.open("a+"))
        self.worker = project.worker_process(stderr=self._log)
        self.client = project.client()

    def submit(self, order=None, size=2_000):
        self.latest = order = next(self._orders) if order is None else order
        args = {"order": order, "padding": noise(order, size)}
        self.client.submit("refund", args, action_id=f"r{order}")
        self.acknowledged.append(order)
        return True

    def submit_until_refused(self):
        with pytest.raises(StoreUnavailable) as refusal:
            for _ in range(1_000):
                self.submit()
        return str(refusal.value)

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def goes_on_and_has_lost_nothing(self):
        """The worker and the client are the ones that met the fault. Neither is restarted."""

        def accepted():
            with suppress(StoreUnavailable):
                return self.submit(self.latest)

        eventually(accepted)
        self.submit()
        ids = [f"r{order}" for order in self.acknowledged]
        assert {action.status for action in self.client.wait_many(ids, 60)} == {"succeeded"}
        assert self.receiver.effects() == dict.fromkeys(self.acknowledged, 1)
        for command in (["verify"], ["rebuild", "--check"]):
            result = self.project.cli(*command)
            assert result.code == 0, result.out + result.err
        assert self.worker.poll() is None and "Traceback" not in self.log()


def noise(seed, size):
    """Text that cannot be compressed away, and is the same when its request is repeated."""
    return random.Random(seed).randbytes(size).hex()


def test_a_server_stops_and_loses_nothing_that_it_acknowledged(tmp_path, disk, receiver):
    with LocalServer(disk / "redis") as server:
        project = Project(tmp_path, server.url)
        with project.exits:
            shop = Shop(project, receiver)
            for _ in range(30):
                shop.submit()
            with full(disk):
                assert "Nothing was acknowledged" in shop.submit_until_refused()
                assert project.cli("doctor").code != 0
            server.kill()
            server.start()  # A service manager would do this.
            shop.goes_on_and_has_lost_nothing()


def test_the_embedded_store_names_the_cause_and_comes_back_by_itself(tmp_path, disk, receiver):
    project = Project(disk / "project")
    with project.exits:
        shop = Shop(project, receiver, tmp_path / "worker.log")
        for _ in range(30):
            shop.submit()
        with full(disk):
            assert "Free some space" in shop.submit_until_refused()
        shop.goes_on_and_has_lost_nothing()


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_full_history_stops_the_copy_and_nothing_else(project, server, disk, receiver, database):
    with ExitStack() as exits, project.exits:
        url = f"sqlite:///{disk}/history.db"
        if database == "postgres":
            url = start_postgres(exits, within=disk)
        shop = Shop(project, receiver, history=url, keep="0s", seal_key="seal.key")
        for _ in range(30):
            shop.submit()
        eventually(lambda: not server.redis.hexists("cf:{default}:state", "action:r0"))
        with full(disk):
            while "cannot be used" not in shop.log():
                assert shop.submit(size=20_000) and len(shop.acknowledged) < 2_000
                shop.client.wait(f"r{shop.latest}")
            assert "Free some space" in shop.log()
            shop.submit(size=200_000)
            assert shop.client.wait(f"r{shop.latest}").status == "succeeded"
            uncopied = f"action:r{shop.latest}"
            archived = project.cli("archive", "--before", "0s")
            assert archived.code == 2 and "Free some space" in " ".join(archived.err.split())
            assert server.redis.hexists("cf:{default}:state", uncopied)
            if database == "sqlite":  # A database server's disk cannot be seen from here.
                assert "nearly full" in project.cli("doctor", "--json").out
            assert shop.submit(0)  # An evicted id is still known.
            shop.submit()
        eventually(lambda: not server.redis.hexists("cf:{default}:state", uncopied))
        shop.goes_on_and_has_lost_nothing()


def start_again(exits, data):
    """Starts PostgreSQL with the options that it had before, as a service manager would."""
    owner, command = data.stat(), shlex.split((data / "postmaster.opts").read_text())
    how = {"user": owner.st_uid, "group": owner.st_gid, "stderr": subprocess.DEVNULL}
    server = exits.enter_context(subprocess.Popen(command, cwd=data.parent, **how))
    exits.callback(server.send_signal, signal.SIGQUIT)


def test_postgresql_stops_when_its_wal_has_no_room_and_the_copy_goes_on_after_a_restart(
    project, server, disk, receiver
):
    with ExitStack() as exits, project.exits:
        url = start_postgres(exits, within=disk)
        (data,) = disk.glob("*/data")
        pid = int((data / "postmaster.pid").read_text().split()[0])
        shop = Shop(project, receiver, history=url, keep="0s", seal_key="seal.key")
        for _ in range(30):
            shop.submit()
        eventually(lambda: not server.redis.hexists("cf:{default}:state", "action:r0"))
        shop.client.submit("refund", {"order": -1}, action_id="r-1", not_before="6s")
        shop.acknowledged.append(-1)
        with psycopg.connect(url, autocommit=True) as other, full(disk):
            with pytest.raises(psycopg.Error, match=r"pg_wal.*No space left"):
                for _ in range(10):  # Each of these uses up a file of the log.
                    other.execute("SELECT pg_logical_emit_message(true, 'a', 'b'), pg_switch_wal()")
            eventually(lambda: has_ended(pid))
            assert "Start the database" in shop.submit_until_refused()
            eventually(lambda: receiver.effects()[-1])  # What was queued is still performed.
        start_again(exits, data)
        shop.goes_on_and_has_lost_nothing()
        eventually(lambda: not server.redis.hexists("cf:{default}:state", "action:r-1"))
