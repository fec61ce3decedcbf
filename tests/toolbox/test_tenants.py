"""A Toolbox that is given a tenant performs that tenant's actions, and no other's."""

import asyncio
import time

import pytest

from counterfoil.ledger.config.schema import Config
from counterfoil.ledger.queue import queue_name
from counterfoil.ops.monitoring.figures import figures_of
from counterfoil.ops.monitoring.presence import live_workers
from counterfoil.producers import Client
from counterfoil.projections.ledger import Ledger
from counterfoil.workers import Context, Pending, Receipt
from counterfoil.workers.loop import sweeper
from counterfoil.workers.loop import unserved_work as unserved
from support import eventually
from support.project import reaches


@pytest.fixture
def effects():
    return []


@pytest.fixture
def shop(server, make_tools, effects):
    """A Toolbox whose tool is a closure over one tenant's credentials."""

    def make(tenant, **options):
        tools = make_tools(url=server.url, tenant=tenant)

        @tools.tool(action_id="pay-{args.n}", **options)
        def pay(n: int, ctx: Context):
            effects.append((tenant, ctx.tenant))

        return tools, pay

    return make


@pytest.fixture
def approved(shop, server):
    """Leaves an action of a tenant due, with none of that tenant's workers running."""

    def leave(tenant):
        tools, pay = shop(tenant, approval=True)
        assert pay(1)["status"] == "awaiting_approval"
        tools.close()
        with Client(url=server.url, tenant=tenant) as client:
            client.approve("pay-1", by="manager")

    return leave


def test_each_call_runs_its_own_tenants_closure_and_waits_for_no_sweep(shop, effects, monkeypatch):
    monkeypatch.setattr(sweeper, "_PAUSE_SECONDS", 600)
    calls = [shop(tenant, wait="20s")[1] for tenant in ("acme", "bolt")]
    assert {pay(n)["status"] for n in range(8) for pay in calls} == {"succeeded"}
    assert effects == [("acme", "acme"), ("bolt", "bolt")] * 8


def test_another_tenants_token_is_left_for_a_worker_that_serves_it(shop, approved, effects, server):
    approved("bolt")
    shared = f"rq:queue:{queue_name('pay')}"
    waiting = server.redis.lrange(shared, 0, -1)
    assert len(waiting) == 1

    assert shop("acme")[1](1)["status"] == "succeeded"
    assert (effects, server.redis.lrange(shared, 0, -1)) == ([("acme", "acme")], waiting)

    shop(None)[0].start()
    eventually(lambda: (None, "bolt") in effects)


def test_work_that_only_the_shared_queue_was_told_of_is_found(shop, approved, effects):
    approved("acme")  # As by an earlier release, which knows of no other queue.
    reaches(shop("acme")[0].client, "pay-1", "succeeded")
    assert effects == [("acme", "acme")]


def test_another_tenants_actions_are_neither_looked_up_nor_cancelled(server, make_tools, approved):
    approved("bolt")
    asked = []

    def with_pending_action(tenant):
        def look_up(ctx):
            asked.append((tenant, ctx.tenant))
            return Receipt() if tenant == "acme" else Pending()

        tools = make_tools(url=server.url, tenant=tenant)
        policy = {"handler": look_up, "every": "1ms"}
        tools.tool(lambda: Pending(), id="send", action_id="s", reconcile=policy, wait=0)()
        return tools

    bolt = with_pending_action("bolt")
    eventually(lambda: asked)
    bolt.close()
    acme = with_pending_action("acme")
    acme.tool(lambda n: n, id="pay", enabled=False)
    reaches(acme.client, "s", "succeeded")
    time.sleep(0.3)  # One more sweep.

    assert set(asked) == {("bolt", "bolt"), ("acme", "acme")}
    with Client(url=server.url, tenant="bolt") as client:
        assert [client.action(name).status for name in ("pay-1", "s")] == ["queued", "running"]


def test_it_warns_once_of_work_that_is_left_with_no_worker(shop, approved, caplog, monkeypatch):
    monkeypatch.setattr(unserved, "_PAUSE_SECONDS", 0.02)
    approved("bolt")
    acme, _ = shop("acme")
    acme.start()
    eventually(lambda: caplog.messages)
    acme.close()
    (warning,) = caplog.messages
    assert "Tenant 'bolt' has actions of 'pay'" in warning and "tenant 'acme'" in warning


def test_a_brief_program_warns_as_it_ends(shop, approved, caplog):
    approved("bolt")
    with shop("acme")[0]:
        pass
    assert "Tenant 'bolt' has actions of 'pay'" in caplog.text


def test_doctor_counts_it_as_its_own_tenants_worker_only(shop, approved, project, server):
    approved("bolt")
    acme, pay = shop("acme", concurrency=1)
    acme.tool(lambda: Pending(), id="hold", action_id="h{run}", concurrency=1, wait=0)
    for run in "12":  # The second stays queued, though it has a worker.
        acme.client.submit("hold", run=run)
    assert pay(1)["status"] == "succeeded"
    project.configure()
    found = [record["detail"] for record in project.cli("doctor", "--json").records]
    (unserved,) = [detail for detail in found if "no worker has it" in detail]
    assert unserved.startswith("Tenant bolt: 1 queued for 'pay'")


def test_metrics_count_it_as_its_own_tenants_worker_only(shop, approved, server):
    approved("bolt")
    shop("acme")[1](1)

    async def workers_of_pay():
        ledger = await Ledger.open(Config(), server.url)
        try:
            live = await live_workers(ledger.store)
            return [
                figure.value
                for tenant in ("acme", "bolt")
                for figure in await figures_of(ledger.tenant(tenant), live, history_up=False)
                if figure.name == "capability_workers"
            ]
        finally:
            await ledger.close()

    assert asyncio.run(workers_of_pay()) == [1, 0]
