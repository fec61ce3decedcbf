"""Fails a primary over under load, with replication lagging, and counts what was lost."""

import itertools
import re
import threading
import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

import pytest

from counterfoil.ledger import LogDamaged, StoreUnavailable
from counterfoil.ops.bench.environments import start_postgres
from support import eventually
from support.replication import Replicated, Sharded

LAG_SECONDS = 1
BACKLOG = 2_000
EFFECTS_BEFORE_THE_FAULT = 300
NOTICE_MS = 3_000  # How long a primary may be silent before it is replaced.


def refunds(orders):
    return [{"action_id": f"r{n}", "capability": "refund", "args": {"order": n}} for n in orders]


class Caller(threading.Thread):
    """Submits without a pause, and sends again, with the same ids, what was not acknowledged."""

    def __init__(self, client, first_order):
        super().__init__(daemon=True)
        self.client = client
        self.acknowledged = []
        self.times = []
        self.stopping = False
        self.was_stopped = False  # Whether it was told that its tenant has lost events.
        self._orders = itertools.count(first_order)

    def run(self):
        while not self.stopping:
            self.submit(list(itertools.islice(self._orders, 5)))
            time.sleep(0.02)

    def submit(self, orders):
        while not self.stopping:
            try:
                self.client.submit_many(refunds(orders))
            except LogDamaged:
                self.was_stopped = True
                time.sleep(0.1)
            except StoreUnavailable:
                time.sleep(0.01)
            else:
                self.acknowledged += orders
                self.times.append(time.monotonic())
                return

    def has_nothing_waiting(self):
        time.sleep(0.5)
        with suppress(StoreUnavailable):
            return not list(self.client.actions(status="queued,running"))

    def goes_on(self):
        count = len(self.times)
        eventually(lambda: len(self.times) > count + 1, 90)


class Losses(NamedTuple):
    acknowledged: int
    lost: int
    repeated: int
    repeated_of_backlog: int
    unknown: int
    pause_seconds: float


def has_evicted(servers, tenant):
    return not servers.primary.redis.xrange(f"cf:{{{tenant}}}:log", 1, 1)


def use_the_history(project, client):
    """Evicts on the promoted replica, and then repeats, erases and rebuilds what has left it."""
    assert project.cli("archive", "--before", "0s", "--all-tenants").code == 0
    # A recovery can leave any given action `unknown`, so the test takes one that has succeeded.
    done = next(iter(client.actions(status="succeeded")))
    (repeat,) = client.submit_many(refunds([done.args["order"]]))
    assert (repeat.replayed, repeat.status) == (True, "succeeded")
    client.erase("action", repeat.action_id)
    assert project.cli("rebuild", "--all-tenants").code == 0
    assert client.action(repeat.action_id).args is None


def fail_over(project, receiver, servers, tenants, store, fault):
    refund = {"id": "refund", "timeout": "10s", "http": {"url": receiver.url}}
    project.url = servers.url
    project.configure(refund, store={"durability": "relaxed", **store})
    callers = [Caller(project.client(name), n * 10**6) for n, name in enumerate(tenants)]
    hit = callers[0]
    project.exits.callback(lambda: [setattr(caller, "stopping", True) for caller in callers])
    hit.submit(list(range(-BACKLOG, 0)))
    servers.catch_up()
    servers.link.lag = LAG_SECONDS
    log = project.exits.enter_context((project.folder / "workers.log").open("a+"))
    workers = [project.worker_process(stderr=log) for _ in range(2)]
    for caller in callers:
        caller.start()
    eventually(lambda: sum(n < 0 for n in receiver.effects()) >= EFFECTS_BEFORE_THE_FAULT, 90)
    hit.goes_on()
    if "history" in store:
        eventually(lambda: has_evicted(servers, hit.client.tenant), 90)
    begun = len(receiver.seen)  # Effects come in bursts. The fault falls in one.
    eventually(lambda: len(receiver.seen) > begun and time.monotonic() - hit.times[-1] < 0.1, 90)
    fault()
    must_stop = "history" in store and not store["wait_replicas"]
    if must_stop:
        eventually(lambda: hit.was_stopped, 90)
        recovered = project.cli("recover", "--all-tenants", "--yes", "--json")
        assert recovered.code == 0, recovered.err
        assert [one["tenant"] for one in recovered.records if one["recovered"]] == tenants[:1]
    for caller in callers:
        caller.goes_on()
        caller.stopping = True
        caller.join()
    for caller in callers:
        eventually(caller.has_nothing_waiting, 120)
    assert [caller.was_stopped for caller in callers] == [must_stop and c is hit for c in callers]
    if "history" in store:
        use_the_history(project, hit.client)
    assert [worker.poll() for worker in workers] == [None, None]
    assert not re.search('Traceback|"stack"', (project.folder / "workers.log").read_text())
    assert project.cli("rebuild", "--check", "--all-tenants").code == 0
    assert {project.cli("verify", "--tenant", name).code for name in tenants} == {0}

    effects = receiver.effects()
    status = {int(a.action_id[1:]): a.status for c in callers for a in c.client.actions()}
    assert all(effects[n] for n, said in status.items() if said == "succeeded")
    assert set(status.values()) <= {"succeeded", "unknown"}
    for spared in callers[1:]:
        assert all(status[n] == "succeeded" and effects[n] == 1 for n in spared.acknowledged)
    return Losses(
        acknowledged=len(hit.acknowledged),
        lost=sum(n not in status for n in hit.acknowledged),
        repeated=sum(count > 1 for count in effects.values()),
        repeated_of_backlog=sum(count > 1 for n, count in effects.items() if n < 0),
        unknown=sum(said == "unknown" for said in status.values()),
        pause_seconds=round(max(b - a for a, b in itertools.pairwise(hit.times)), 1),
    )


def judge(request, losses, store):
    print(f"\n{request.node.name}: {losses}")
    if store["wait_replicas"]:
        assert (losses.lost, losses.repeated) == (0, 0)
    elif "history" in store:  # Only an action whose admission was lost can be admitted again.
        assert losses.repeated_of_backlog == 0
    else:
        assert losses.lost + losses.repeated > 0, "the fault was too mild to show anything"


@pytest.fixture
def store(wait_replicas, history):
    """With a history, finished work leaves Redis as soon as it is sealed and copied."""
    with ExitStack() as exits:
        settings = {"wait_replicas": wait_replicas}
        if history:
            url = start_postgres(exits) if history == "postgres" else "sqlite:///history.db"
            settings |= {"history": url, "keep": "0s", "seal_key": "seal.key"}
        yield settings


CASES = pytest.mark.parametrize(
    ("how", "wait_replicas", "history"),
    [
        ("crash", 0, None),
        ("crash", 1, None),
        ("hang", 1, None),
        ("crash", 0, "postgres"),
        ("crash", 1, "sqlite"),
    ],
)


@CASES
@pytest.mark.timeout(400)
def test_sentinel(tmp_path, bare, receiver, request, how, store):
    with Replicated(tmp_path) as servers, bare.exits:
        servers.start(replicas=2, sentinels=3, down_after_ms=NOTICE_MS)

        def fault():
            servers.crash() if how == "crash" else servers.hang()
            servers.promoted()

        judge(request, fail_over(bare, receiver, servers, ["acme"], store, fault), store)


@CASES
@pytest.mark.timeout(400)
def test_cluster(tmp_path, bare, receiver, request, how, store):
    with Sharded(tmp_path) as servers, bare.exits:
        servers.start(shards=3, replicated=True, node_timeout_ms=NOTICE_MS)

        def fault():
            servers.crash() if how == "crash" else servers.hang()
            servers.promoted()
            servers.link.lag = 0
            servers.primary.kill()
            servers.primary.start()  # It comes back as the replica that its successor needs.

        tenants = [servers.tenant_on(shard) for shard in range(3)]
        store |= {"queue_url": servers.queue.url}
        judge(request, fail_over(bare, receiver, servers, tenants, store, fault), store)
