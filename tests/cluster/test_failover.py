"""Fails a primary over under load, with replication lagging, and counts what was lost."""

import itertools
import re
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import pytest

from counterfoil.ledger import StoreUnavailable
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
        self._orders = itertools.count(first_order)

    def run(self):
        while not self.stopping:
            self.submit(list(itertools.islice(self._orders, 5)))
            time.sleep(0.02)

    def submit(self, orders):
        while not self.stopping:
            with suppress(StoreUnavailable):
                self.client.submit_many(refunds(orders))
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
    unknown: int
    pause_seconds: float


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
    begun = len(receiver.seen)  # Effects come in bursts. The fault falls in one.
    eventually(lambda: len(receiver.seen) > begun and time.monotonic() - hit.times[-1] < 0.1, 90)
    fault()
    for caller in callers:
        caller.goes_on()
        caller.stopping = True
        caller.join()
    for caller in callers:
        eventually(caller.has_nothing_waiting, 120)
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
        unknown=sum(said == "unknown" for said in status.values()),
        pause_seconds=round(max(b - a for a, b in itertools.pairwise(hit.times)), 1),
    )


def judge(request, losses, wait_replicas):
    print(f"\n{request.node.name}: {losses}")
    if wait_replicas:
        assert (losses.lost, losses.repeated) == (0, 0)
    else:
        assert losses.lost + losses.repeated > 0, "the fault was too mild to show anything"


CASES = pytest.mark.parametrize(("how", "wait_replicas"), [("crash", 0), ("crash", 1), ("hang", 1)])


@CASES
@pytest.mark.timeout(400)
def test_sentinel(tmp_path, bare, receiver, request, how, wait_replicas):
    with Replicated(tmp_path) as servers, bare.exits:
        servers.start(replicas=2, sentinels=3, down_after_ms=NOTICE_MS)

        def fault():
            servers.crash() if how == "crash" else servers.hang()
            servers.promoted()

        store = {"wait_replicas": wait_replicas}
        judge(request, fail_over(bare, receiver, servers, ["acme"], store, fault), wait_replicas)


@CASES
@pytest.mark.timeout(400)
def test_cluster(tmp_path, bare, receiver, request, how, wait_replicas):
    with Sharded(tmp_path) as servers, bare.exits:
        servers.start(shards=3, replicated=True, node_timeout_ms=NOTICE_MS)

        def fault():
            servers.crash() if how == "crash" else servers.hang()
            servers.promoted()
            servers.link.lag = 0
            servers.primary.kill()
            servers.primary.start()  # It comes back as the replica that its successor needs.

        tenants = [servers.tenant_on(shard) for shard in range(3)]
        store = {"wait_replicas": wait_replicas, "queue_url": servers.queue.url}
        judge(request, fail_over(bare, receiver, servers, tenants, store, fault), wait_replicas)
