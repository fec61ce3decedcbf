import json
import os
import signal

import httpx
import pytest

from counterfoil.ops.bench.local_server import LocalServer
from support import eventually
from support.api import Api, problem
from support.project import COUNTERFOIL, reaches


@pytest.fixture
def start(shop):
    """A command on a free port, and a function that waits until its health says something."""

    def started(command):
        process = shop.spawn(COUNTERFOIL, command, "--port", 0, "--json")
        url = json.loads(process.stdout.readline())["url"]
        web = shop.exits.enter_context(httpx.Client(base_url=url, timeout=60, verify=False))

        def says(status, words):
            eventually(lambda: (r := web.get("/healthz")).status_code == status and words in r.text)

        return process, web, says

    return started


def test_a_store_that_answers_and_takes_no_writes_is_not_healthy(shop, server):
    web = Api(shop).anonymous
    health = web.get("/healthz").json()
    assert health["workers"] == 0 and "No worker is alive" in health["warnings"][0]
    server.redis.config_set("maxmemory", 1)
    assert "unavailable" in problem(web.get("/healthz"), 503)
    server.redis.config_set("maxmemory", 0)
    shop.worker()
    eventually(lambda: web.get("/healthz").json() == {"status": "ok", "workers": 1, "warnings": []})


def test_a_lost_queue_is_a_warning_for_the_api_and_a_fault_for_a_worker(shop, start, tmp_path):
    with LocalServer(tmp_path / "queue") as queue:
        shop.configure({"id": "sms", "handler": "handlers:act"}, store={"queue_url": queue.url})
        api, (_, _, says) = Api(shop), start("work")
        says(200, "ok")
    says(503, "The queue is unavailable")
    health = api.anonymous.get("/healthz").json()
    assert health["workers"] is None and "queue is unavailable" in health["warnings"][0]


def test_a_workers_port_tells_of_a_blocked_loop_a_lost_store_and_recovery(shop, server, start):
    worker, web, says = start("work")
    says(200, "ok")
    client = shop.client()
    client.submit("block", action_id="a")
    says(503, "has been stalled")
    assert "counterfoil_healthy 0.0" in web.get("/metrics").text
    shop.touch("go")
    reaches(client, "a", "succeeded")
    says(200, "ok")
    server.kill()
    says(503, "store_unavailable")
    server.start()
    says(200, "ok")
    client.submit("refund", {"until": "finish"}, action_id="b")
    reaches(client, "b", "running")
    worker.terminate()
    says(503, "is draining")
    shop.touch("finish")
    assert worker.wait() == 0


def test_up_is_unhealthy_while_one_of_its_workers_is_frozen(shop, start):
    up, _, says = start("up")
    pid = json.loads(up.stdout.readline())["pid"]
    says(200, "ok")
    os.kill(pid, signal.SIGSTOP)
    try:
        says(503, "holds no lease")
    finally:
        os.kill(pid, signal.SIGCONT)
    says(200, "ok")
    up.terminate()
    assert up.wait() == 0
