import json
import os
import signal
import socket

import httpx
import pytest

from support import eventually, has_ended
from support.project import COUNTERFOIL


@pytest.fixture
def slow(bare):
    bare.handlers("def act(args):\n    note('began')\n    until('go')\n")
    bare.configure({"id": "act", "handler": "handlers:act"}, workers={"drain": "30s"})
    return bare


def start(project, *arguments):
    process = project.spawn(COUNTERFOIL, *arguments, "--port", 0, "--json")
    return process, next_record(process)


def next_record(process):
    return json.loads(process.stdout.readline())


def submit(address, action_id, wait=0):
    return httpx.post(
        f"{address['url']}/v1/actions?wait={wait}",
        json={"action_id": action_id, "capability": "act"},
        headers={"Authorization": f"Bearer {address['key']}"},
        timeout=90,
    )


def test_up_replaces_a_dead_worker_drains_on_ctrl_c_and_prints_its_key_once(slow):
    up, address = start(slow, "up")
    os.kill(next_record(up)["pid"], signal.SIGKILL)
    replacement = next_record(up)["pid"]
    assert submit(address, "a").status_code == 202
    eventually(slow.notes)
    up.send_signal(signal.SIGINT)
    slow.touch("go")
    assert up.wait() == 0 and has_ended(replacement)
    again, later = start(slow, "up", "--workers", 0)
    assert later["key"] is None
    assert submit(later | {"key": address["key"]}, "a").json()["status"] == "succeeded"
    again.terminate()
    assert again.wait() == 0


def test_killing_up_leaves_no_worker_and_no_store_behind(slow):
    slow.touch("go")
    up, address = start(slow, "up", "--workers", 2)
    workers = [next_record(up)["pid"] for _ in range(2)]
    assert submit(address, "a", wait=60).status_code == 200
    up.kill()
    eventually(lambda: all(map(has_ended, workers)))
    eventually(lambda: "ready to exit" in (slow.folder / ".counterfoil/server.log").read_text())


def test_up_works_on_a_store_in_memory(slow):
    slow.touch("go")
    _, address = start(slow, "up", "--url", "memory://")
    assert submit(address, "a", wait=60).json()["status"] == "succeeded"


def test_serve_answers_makes_no_key_and_stops_on_sigterm(shop):
    serve, address = start(shop, "serve")
    assert "key" not in address
    assert httpx.get(f"{address['url']}/healthz").status_code == 200
    serve.terminate()
    assert serve.wait() == 0


def test_a_busy_port_is_a_plain_error_that_starts_nothing(slow):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = slow.cli("up", "--port", taken.getsockname()[1])
    assert result.code == 2 and "is in use" in result.err
    assert not (slow.folder / ".counterfoil").exists()
