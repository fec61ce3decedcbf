"""Each way of running Counterfoil copies to a history, evicts, and looks up what has left."""

import json
import subprocess

import httpx
import pytest
from toolbox.test_servers import preloaded

from history.shop import pay
from support import eventually
from support.project import COUNTERFOIL, RQ, reaches

APP = """
import os
from counterfoil import Toolbox

tools = Toolbox(store={"history": os.environ["HISTORY"], "keep": "0s"})

@tools.tool(action_id="n{args.n}")
def where(n: int):
    return os.getpid()

def app(request, respond):
    respond("200 OK", [])
    return [str(where(int(request["QUERY_STRING"]))["output"]).encode()]

where(0)
tools.start()
"""


def has_left(shop, action_id):
    return eventually(lambda: f"action:{action_id}" not in shop.in_redis())


def test_a_toolbox_under_gunicorn_uses_the_history_that_it_is_given(shop):
    shop.project.configure()
    shop.project.env["HISTORY"] = shop.history_url
    shop.project.write("shop.py", APP)
    master, url = preloaded(shop.project, "--workers", "2")
    performer = int(httpx.get(f"{url}?1", timeout=60).text)
    assert performer != master.pid and has_left(shop, "n0") and has_left(shop, "n1")
    assert [int(httpx.get(f"{url}?{n}", timeout=60).text) for n in (0, 1)] == [
        master.pid,
        performer,
    ]
    master.terminate()
    assert master.wait() == 0
    shop.configure(seal_key=None)
    assert shop.cli("rebuild", "--check").code == 0


def test_a_stock_workers_job_copies_and_evicts(shop):
    if int(pytest.importorskip("rq").VERSION.partition(".")[0]) < 3:
        pytest.skip("A stock worker needs RQ 3.")
    shop.configure(keep="0s")
    pay(client := shop.client(), "a")
    eventually(lambda: shop.redis.llen("rq:queue:counterfoil.pay"))
    shop.project.spawn(
        *(RQ, "worker", "--burst", "--url", shop.project.url),
        *("--serializer", "rq.serializers.JSONSerializer", "counterfoil.pay"),
        stdout=subprocess.DEVNULL,
    )
    reaches(client, "a", "succeeded")
    assert has_left(shop, "a") and pay(client, "a").replayed and shop.effects() == ["a"]


def test_up_hands_its_history_to_its_workers(local):
    local.configure(history=None, keep="0s")
    local.project.env["COUNTERFOIL_HISTORY"] = local.history_url
    up = local.project.spawn(COUNTERFOIL, "up", "--port", 0, "--json")
    address = json.loads(up.stdout.readline())

    def submit():
        action = {"capability": "pay", "action_id": "a", "args": {"amount": 1}}
        headers = {"Authorization": f"Bearer {address['key']}"}
        url = f"{address['url']}/v1/actions?wait=30"
        return httpx.post(url, json=action, headers=headers, timeout=60).json()

    assert submit()["status"] == "succeeded" and has_left(local, "a") and submit()["replayed"]
    up.terminate()
    assert up.wait() == 0 and local.effects() == ["a"]
