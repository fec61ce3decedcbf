"""The embedded store: shared, private, and gone when its last user is."""

import os
import signal
import stat
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
import redis

from counterfoil import StoreUnavailable
from counterfoil.ledger.store import connection
from support import eventually, has_ended
from support.project import COUNTERFOIL, Project


def server_pid(project):
    with redis.Redis(unix_socket_path=str(project.folder / ".counterfoil/store.sock")) as store:
        return store.info()["process_id"]


def parent_of(pid):
    return int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pid)]))


@pytest.fixture
def project():
    """In a folder short enough to hold its own socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        made = Project(Path(folder))
        with made.exits:
            made.cli("init")
            yield made


def test_commands_that_start_together_share_one_server(bare):
    bare.cli("init")
    runs = [bare.spawn(COUNTERFOIL, "execute", "actions.jsonl") for _ in range(5)]
    assert [run.wait() for run in runs] == [0] * 5
    assert len((bare.folder / "refunds.log").read_text().splitlines()) == 2


def test_the_server_is_private_durable_and_stops_with_its_last_user(project):
    first, second = project.client(), project.client()
    pid, data = server_pid(project), project.folder / ".counterfoil"
    with redis.Redis(unix_socket_path=str(data / "store.sock")) as store:
        assert store.config_get("appendfsync", "port") == {"appendfsync": "always", "port": "0"}
    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    first.close()
    assert (list(second.actions()), server_pid(project)) == ([], pid)
    second.close()
    assert has_ended(pid)


def test_a_killed_user_leaves_no_orphan_and_loses_nothing(project):
    worker = project.worker_process()
    project.cli("submit", "actions.jsonl")
    pid = server_pid(project)
    worker.kill()
    eventually(lambda: has_ended(pid))
    assert len(project.cli("get", "actions", "--json").records) == 2


def test_a_killed_server_comes_back_for_those_still_using_it(project):
    project.worker_process()
    os.kill(server_pid(project), signal.SIGKILL)
    assert project.cli("submit", "actions.jsonl").code == 0
    assert project.client().wait("refund-2").status == "succeeded"


def test_a_call_waits_for_a_killed_server_that_is_slow_to_come_back(project):
    client = project.client()
    supervisor = parent_of(server := server_pid(project))
    os.kill(supervisor, signal.SIGSTOP)
    threading.Timer(1, os.kill, (supervisor, signal.SIGCONT)).start()
    os.kill(server, signal.SIGKILL)
    assert list(client.actions()) == []
    assert server_pid(project) != server


def test_a_call_does_not_wait_for_a_server_that_nothing_will_start(project, monkeypatch):
    client = project.client()
    supervisor = parent_of(server := server_pid(project))
    for pid in (supervisor, server):
        os.kill(pid, signal.SIGKILL)
        eventually(lambda pid=pid: has_ended(pid))
    monkeypatch.setattr(connection, "REPLY_SECONDS", 10**6)
    with pytest.raises(StoreUnavailable, match="Nothing was acknowledged"):
        list(client.actions())


def test_a_folder_too_deep_for_a_socket_path_works(tmp_path):
    project = Project(tmp_path / ("déep folder?" * 12))
    project.cli("init")
    assert project.cli("execute", "actions.jsonl").code == 0


def test_with_no_server_installed_a_command_names_the_line_that_installs_one(bare):
    bare.cli("init")
    bare.env["PATH"] = str(bare.folder)
    result = bare.cli("execute", "actions.jsonl")
    assert result.code == 2 and "apt-get install redis-server" in result.err
