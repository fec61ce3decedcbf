"""No effect twice: through races, repeats, lost replies, kills and pauses."""

import json
import signal
import subprocess
from contextlib import ExitStack

import pytest

from counterfoil.ledger import Conflict
from counterfoil.ledger.store.keys import Keys
from counterfoil.projections.gates.dispatch import Dispatch
from counterfoil.workers import Worker
from support import eventually
from support.project import reaches, story
from support.proxy import Proxy
from support.receiver import Reply

QUICK = {"lease": "1s", "grace": "200ms", "drain": "5s"}
BUDGET = [{"id": "all", "limits": {"usd": 100}}]


def refunds(project, receiver, workers=QUICK, **keys):
    capability = {
        "id": "refund",
        "http": {"url": receiver.url, "receipt": "id"},
        "cost": {"usd": 10},
    }
    project.configure(capability | keys, budgets=BUDGET, workers=workers)


def race(project, processes, action_id):
    """Sixteen threads in each of several processes submit at the same moment."""
    script = f"""
import sys
from concurrent.futures import ThreadPoolExecutor
from counterfoil.producers import Client
with Client() as client, ThreadPoolExecutor(16) as pool:
    print(flush=True); sys.stdin.readline()
    def submit(n):
        name = {action_id!r}.format(process=sys.argv[1], n=n)
        return client.submit("refund", {{"order": name}}, action_id=name).model_dump_json()
    print("\\n".join(pool.map(submit, range(16))))
"""
    racers = [project.program(script, n, stdin=subprocess.PIPE) for n in range(processes)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    return [json.loads(line) for racer in racers for line in racer.stdout]


def test_one_id_from_many_processes_at_once_is_one_action_with_one_hold(project, receiver):
    refunds(project, receiver)
    receiver.default = Reply(hold=True)
    project.worker()
    answers = race(project, 4, "r")
    assert (len(answers), len({answer["digest"] for answer in answers})) == (64, 1)
    assert sum(not answer["replayed"] for answer in answers) == 1
    client = project.client()
    assert client.budget("all").held == {"usd": 10}
    receiver.release()
    assert client.wait("r").status == "succeeded"
    assert receiver.effects() == {"r": 1}


def test_many_processes_at_once_never_overdraw_a_new_budget(project, receiver):
    refunds(project, receiver)
    answers = race(project, 4, "r-{process}-{n}")
    refused = [answer for answer in answers if answer["status"] == "refused"]
    assert len(refused) == 54
    assert all("has 0 usd left of 100" in answer["detail"] for answer in refused)
    project.worker()
    project.client().wait_many(answer["action_id"] for answer in answers)
    assert list(receiver.effects().values()) == [1] * 10


def test_a_slow_attempt_on_a_live_worker_outlasts_its_lease(project, receiver, server):
    refunds(project, receiver, workers=QUICK | {"lease": "2s"})
    receiver.default = Reply(hold=True)
    project.worker(), project.worker()
    client = project.client()
    client.submit("refund", {"order": 1}, action_id="r")
    assert client.wait("r", timeout=5).status in ("running", "unknown")
    receiver.release()
    assert client.wait("r").status == "succeeded"
    assert receiver.effects() == {1: 1}


def test_a_token_delivered_many_times_to_many_workers_has_one_effect(
    project, receiver, server, monkeypatch
):
    refunds(project, receiver, workers={"lease": "60s"})
    client = project.client()
    client.submit("refund", {"order": 1}, action_id="r")
    queue = "rq:queue:counterfoil.refund"
    (token,) = eventually(lambda: server.redis.lrange(queue, 0, -1))
    ready, decide = set(), Dispatch.decide

    def watched(command, view):
        if events := decide(command, view):
            ready.add(command.worker)
        return events

    def deliver_until_all_are_ready():
        if not server.redis.llen(queue):
            server.redis.rpush(queue, token)
        return len(ready) == 3

    # Commits wait while the pause key exists. So each worker gets the token, finds the action due
    # and decides to dispatch it, and only the commit is left to keep two of them from performing.
    monkeypatch.setattr(Dispatch, "decide", watched)
    pause = Keys.of("default").pause
    server.redis.set(pause, 1)
    with ExitStack() as workers:
        for _ in range(3):
            workers.enter_context(Worker(project.config, project.url))
        eventually(deliver_until_all_are_ready)
        assert receiver.seen == []
        server.redis.delete(pause)
        done = client.wait("r")
        server.redis.rpush(queue, *[token] * 5)
        eventually(lambda: not server.redis.llen(queue))
    # A worker that has stopped has finished whatever it began.
    assert (client.action("r"), receiver.effects()) == (done, {1: 1})
    assert story(client, "r") == ["admitted", "dispatched", "succeeded"]
    assert client.budget("all").spent == {"usd": 10}


def test_a_lost_reply_from_the_store_repeats_no_write_and_strands_nothing(
    project, receiver, server
):
    refunds(project, receiver, approval=True, workers={"lease": "60s"})
    proxy = Proxy(server.port)
    project.exits.callback(proxy.close)
    steps = ["admitted", "approved", "dispatched", "succeeded"]
    proxy.lose_reply_to = [f'"action.{step}"'.encode() for step in steps]
    project.url = proxy.url
    project.worker()
    client = project.client()
    assert not client.submit("refund", {"order": 1}, action_id="r").replayed
    client.approve("r", by="ops")
    assert client.wait("r").status == "succeeded"
    eventually(lambda: len(proxy.lost) == 4)
    assert (story(client, "r"), receiver.effects()) == (steps, {1: 1})
    budget = client.budget("all")
    assert (budget.spent, budget.held) == ({"usd": 10}, {"usd": 0})


def test_a_worker_killed_after_the_effect_leaves_it_unknown_and_held(project, receiver):
    refunds(project, receiver)
    receiver.default = Reply(hold=True)
    worker, client = project.worker_process(), project.client()
    client.submit("refund", {"order": 1}, action_id="r")
    eventually(lambda: receiver.seen)
    assert story(client, "r") == ["admitted", "dispatched"]  # The record came before the effect.
    worker.kill()
    project.worker()
    assert reaches(client, "r", "unknown").reason == "worker_lost"
    again = client.submit("refund", {"order": 1}, action_id="r")
    assert (again.status, again.replayed) == ("unknown", True)
    assert client.budget("all").held == {"usd": 10}
    with pytest.raises(Conflict, match="could still take effect"):
        client.resolve("r", "failed", note="not in the dashboard yet")
    done = client.resolve("r", "succeeded", receipt="re_1", note="found it", by="ops")
    assert (done.receipt.origin, client.budget("all").spent) == ("operator", {"usd": 10})
    assert receiver.effects() == {1: 1}


def test_an_idempotent_action_goes_again_with_the_same_key_after_a_kill(project, receiver):
    refunds(project, receiver, effect="idempotent", retry={"backoff": "10ms"})
    receiver.script = [Reply(hold=True)]
    worker, client = project.worker_process(), project.client()
    client.submit("refund", {"order": 1}, action_id="r")
    eventually(lambda: receiver.seen)
    worker.kill()
    project.worker()
    assert (client.wait("r").status, client.action("r").attempts) == ("succeeded", 2)
    assert len({seen.headers["idempotency-key"] for seen in receiver.seen}) == 1


def test_a_paused_workers_late_result_settles_what_became_unknown(project, receiver):
    refunds(project, receiver, timeout="2m")
    receiver.default = Reply(hold=True)
    paused, client = project.worker_process(), project.client()
    client.submit("refund", {"order": 1}, action_id="r")
    eventually(lambda: receiver.seen)
    paused.send_signal(signal.SIGSTOP)
    project.worker()
    reaches(client, "r", "unknown")
    receiver.release()
    paused.send_signal(signal.SIGCONT)
    assert client.wait("r").receipt.origin == "attempt"
    assert story(client, "r") == ["admitted", "dispatched", "unknown", "succeeded"]
    assert receiver.effects() == {1: 1}


def test_repeated_kills_never_repeat_an_effect_or_lose_an_action(project, receiver):
    project.handlers(f"""
        def send(args):
            urllib.request.urlopen("{receiver.url}", json.dumps(args).encode()).read()
            time.sleep(0.05)
    """)
    project.configure(
        {"id": "send", "handler": "handlers:send"}, workers=QUICK | {"concurrency": 5}
    )
    client = project.client()
    ids = [str(order) for order in range(120)]
    client.submit_many({"action_id": n, "capability": "send", "args": {"order": n}} for n in ids)
    for _ in range(4):
        before, worker = len(receiver.seen), project.worker_process()
        eventually(lambda before=before: len(receiver.seen) > before)
        worker.kill()
    project.worker()
    ended = client.wait_many(ids, stop_for_person=True)
    effects = receiver.effects()
    assert set(effects.values()) == {1}
    assert {action.status for action in ended} == {"succeeded", "unknown"}
    assert all(action.action_id in effects for action in ended if action.status == "succeeded")
