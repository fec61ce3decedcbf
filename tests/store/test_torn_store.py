"""Real servers on a file that a crash has torn: the embedded one, and the one in ops/deploy."""

import fcntl
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
import yaml

from counterfoil.ledger import StoreError
from counterfoil.ledger.store.embedded.server import find_server
from counterfoil.ops.bench.local_server import LocalServer
from counterfoil.producers import Client
from support import eventually
from support.least_rights import ROOT
from support.tearing import EXEC, newest_file, tear

DEPLOY = ROOT / "ops/deploy"


@pytest.fixture
def folder(bare, monkeypatch):
    """A store with the action `before`, and a commit of five more that is ready to be torn."""
    history = bare.folder / ".counterfoil/history.db"
    monkeypatch.setenv("COUNTERFOIL_HISTORY", f"sqlite:///{history}")
    bare.configure({"id": "do", "handler": "builtins:dict"})
    submit(bare, None, "before")
    copied = history.read_bytes()
    submit(bare, None, [f"torn-{number}" for number in range(5)])
    history.write_bytes(copied)  # A commit that a crash tears has not been copied.
    return history.parent


def submit(project, url, *batches):
    """Returns the ids that the store then holds."""
    with Client(project.config, url) as client:
        for batch in batches:
            ids = [batch] if isinstance(batch, str) else batch
            client.submit_many([{"capability": "do", "action_id": each} for each in ids])
        admitted = [e.subject for e in client.events() if e.type == "action.admitted"]
        assert sorted(admitted) == sorted(f"action:{each.action_id}" for each in client.actions())
        return [subject.removeprefix("action:") for subject in admitted]


@contextmanager
def loading_torn_files(folder):
    """The server with its default settings, as earlier releases ran it."""
    options = ("--aof-load-truncated", "yes")
    with LocalServer(folder, *options, config=DEPLOY / "server.conf") as server:
        yield server.url


def start_script(folder, *command):
    return subprocess.run(
        ["sh", DEPLOY / "start-server.sh", *command], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.parametrize("inside", [b"\r\nXADD\r\n", b"\r\nZADD\r\n"])
def test_the_embedded_store_keeps_what_it_acknowledged_after_a_torn_commit(bare, folder, inside):
    tear(folder, b"action:torn-4", inside)
    assert submit(bare, None, "after") == ["before", "after"]
    assert submit(bare, None) == ["before", "after"]


def torn_under_an_earlier_release(project):
    project.configure({"id": "do", "handler": "builtins:dict"})
    with loading_torn_files(folder := project.folder / ".counterfoil") as url:
        submit(project, url, "before", [f"torn-{number}" for number in range(5)])
    tear(folder, b"action:torn-4")
    return folder


def test_the_embedded_store_mends_a_torn_file_that_was_loaded_and_added_to(bare):
    folder = torn_under_an_earlier_release(bare)
    with loading_torn_files(folder) as url:
        submit(bare, url, "after")
    assert submit(bare, None) == ["before", "after"]
    assert bare.cli("verify").code == 0


def test_the_embedded_store_refuses_damage_that_it_cannot_mend_and_names_a_way_on(bare):
    folder = torn_under_an_earlier_release(bare)
    for action_id in ("displaced", "later"):
        with loading_torn_files(folder) as url:
            submit(bare, url, action_id)
    if b"action:torn-0" not in newest_file(folder).read_bytes():
        pytest.skip("This server removes a torn commit by itself.")
    with pytest.raises(StoreError, match=r"lost acknowledged events.*accept-damage"):
        submit(bare, None)
    (folder / "accept-damage").touch()
    assert "later" in submit(bare, None)


def test_no_repair_and_no_second_server_touch_files_that_a_process_still_has(bare, folder):
    tear(folder, b"action:torn-4")
    torn, held = newest_file(folder).read_bytes(), []
    with (folder / "server.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # As a server does that is not listening yet.
        user = threading.Thread(target=lambda: held.extend(submit(bare, None)))
        user.start()
        user.join(0.7)
        assert user.is_alive() and newest_file(folder).read_bytes() == torn
    assert eventually(lambda: held) == ["before"]


def test_a_gitignore_that_a_crash_left_empty_is_written_again(bare, folder):
    (folder / ".gitignore").write_text("")
    submit(bare, None)
    assert (folder / ".gitignore").read_text() == "*\n"


def test_the_shipped_config_refuses_a_torn_file_and_the_script_repairs_it(bare, folder):
    tear(folder, b"action:torn-4")
    server = LocalServer(folder, config=DEPLOY / "server.conf")
    with pytest.raises(StoreError, match="stopped with status 1"):
        server.start()
    assert start_script(folder, "echo", "started").stdout.endswith("started\n")
    for batches in (["after"], []):
        with server:
            assert submit(bare, server.url, *batches) == ["before", "after"]


def test_the_script_removes_a_commit_that_lacks_only_its_last_byte(folder):
    data = newest_file(folder).read_bytes()
    newest_file(folder).write_bytes(data[: data.rindex(EXEC) + len(EXEC) - 1])
    assert start_script(folder).returncode == 0


def test_the_script_never_removes_a_finished_commit(bare, folder):
    tear(folder, b"action:torn-4")
    with loading_torn_files(folder) as url:
        submit(bare, url, "after")
    if b"action:torn-0" not in (content := newest_file(folder).read_bytes()):
        pytest.skip("This server removes a torn commit by itself.")
    refused = start_script(folder, find_server(), "--version")
    assert refused.returncode == 1 and "Finished commits follow" in refused.stderr
    assert refused.stdout == "" and newest_file(folder).read_bytes() == content
    subprocess.run(
        [sys.executable, "-m", "counterfoil.ledger.store.embedded.aof", folder], check=True
    )
    assert start_script(folder).returncode == 0


def test_the_compose_file_starts_its_store_through_the_script():
    store = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["store"]
    assert f"./start-server.sh:{store['entrypoint'][1]}:ro" in store["volumes"]


def test_doctor_warns_of_a_server_that_would_load_a_torn_file(project, server):
    project.configure()
    server.redis.config_set("aof-load-truncated", "yes")
    records = project.cli("doctor", "--json").records
    (warning,) = [r for r in records if r["check"] == "store" and r["level"] != "ok"]
    assert warning["level"] == "warning" and "aof-load-truncated yes" in warning["detail"]
