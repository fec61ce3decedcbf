"""Programs as web servers run them: forked by gunicorn, and patched by gevent."""

import socket
import subprocess
import sys

import httpx
import pytest

from support import eventually
from support.project import reaches

APP = """
import os
from counterfoil.workers import Toolbox

tools = Toolbox()

@tools.tool(action_id="where-{args.n}", approval="args.n < 0")
def where(n: int):
    return os.getpid()

def app(request, respond):
    respond("200 OK", [])
    return [str(where(int(request["QUERY_STRING"]))["output"]).encode()]

tools.start()
"""


def preloaded(project, *options):
    listener = project.exits.enter_context(socket.create_server(("127.0.0.1", 0)))
    master = project.spawn(
        *(sys.executable, "-m", "gunicorn", "--preload", "--no-control-socket", *options),
        *("--bind", f"fd://{listener.fileno()}", "shop:app"),
        pass_fds=[listener.fileno()],
    )
    project.exits.callback(master.wait)
    project.exits.callback(master.terminate)
    return master, f"http://127.0.0.1:{listener.getsockname()[1]}"


def worker_pids(server):
    return {int(server.redis.hget(key, "pid") or 0) for key in server.redis.smembers("rq:workers")}


@pytest.mark.parametrize("kind", ["sync", "gevent"])
def test_only_gunicorns_forked_workers_perform(project, server, kind):
    project.write("shop.py", APP + "assert where(-1)['status'] == 'awaiting_approval'")
    project.write("gunicorn.conf.py", "def post_worker_init(worker): open('booted', 'w').close()")
    project.configure()
    master, url = preloaded(project, "--worker-class", kind)
    eventually((project.folder / "booted").exists)

    client = project.client()
    client.approve("where--1", by="manager")  # No request has come yet.
    performer = reaches(client, "where--1", "succeeded").receipt.output
    answers = {int(httpx.get(f"{url}?{n}", timeout=60).text) for n in range(8)}

    assert answers == {performer} and performer != master.pid
    eventually(lambda: worker_pids(server) == {performer})


def test_a_program_that_forks_for_itself_goes_on_performing(project):
    source = """
where(-1)
if os.fork() == 0:
    os._exit(0)
os.wait()
from counterfoil.producers import Client
Client().approve("where--1", by="manager")
print(Client().wait("where--1").receipt.output == os.getpid())
"""
    project.write("shop.py", APP + source)
    assert project.spawn(sys.executable, "shop.py").communicate()[0] == "True\n"


UNDER_GEVENT = """
from gevent import monkey; monkey.patch_all()
import asyncio, threading, gevent, gevent.event
from counterfoil.producers import Client
from counterfoil.workers import Toolbox

tools, arrived, everyone = Toolbox(), [], gevent.event.Event()
home = gevent.get_hub()

@tools.tool
def meet(n: int):
    arrived.append(n)
    if len(arrived) == 5:
        everyone.set()
    everyone.wait()  # It ends only if callers and tools leave each other free to run.
    return gevent.get_hub() is home and inner(n)["output"]

@tools.tool
def inner(n: int, ctx):
    return ctx.run

@tools.tool(effect="none")
async def later():
    return await asyncio.to_thread(lambda: "async")

def request(n):
    with tools.run(f"r{n}"):
        return meet(n)["output"]

print(*(job.get() for job in [gevent.spawn(request, n) for n in range(5)]))
print(asyncio.run(later())["output"])
with Client() as client:
    print(len(list(client.actions(status="succeeded"))))
"""


def test_tools_and_clients_work_after_gevent_has_patched(bare):
    bare.write("shop.py", UNDER_GEVENT)
    process = bare.spawn(sys.executable, "shop.py", stderr=subprocess.PIPE)
    assert process.communicate(timeout=120) == ("r0 r1 r2 r3 r4\nasync\n11\n", "")
    assert process.returncode == 0
