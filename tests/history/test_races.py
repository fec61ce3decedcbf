"""What other processes can do between two steps of this one."""

import asyncio

import pytest

from counterfoil import AsyncClient
from counterfoil.ledger.history.log import LogWithHistory
from counterfoil.ledger.history.tables import TenantTables
from counterfoil.ledger.store.log import Log
from counterfoil.projections.history.copier import copy


def once_after(monkeypatch, owner, name, meanwhile):
    """The first call of a method returns only when `meanwhile` has run to its end."""
    original = getattr(owner, name)

    async def delayed(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        result = await original(*arguments, **options)
        await asyncio.to_thread(meanwhile)
        return result

    monkeypatch.setattr(owner, name, delayed)


def within(shop, work):
    async def run():
        async with AsyncClient(shop.project.config, shop.project.url) as client:
            return await work(client)

    return asyncio.run(run())


@pytest.mark.parametrize("planted", [False, True])
def test_an_action_that_comes_and_goes_after_the_look_up_is_not_admitted_again(
    shop, monkeypatch, planted
):
    """The planted fault is a commit that does not say how far history had come at the look-up."""
    shop.execute("earlier")
    shop.evict()
    once_after(monkeypatch, LogWithHistory, "look_up", lambda: (shop.execute("a"), shop.evict()))
    if planted:
        batch = Log.batch
        monkeypatch.setattr(
            Log,
            "batch",
            lambda log, changes, bodies, found: batch(log, changes, bodies, (2**50, *found[1:])),
        )
    action = within(shop, lambda client: client.submit("pay", {"amount": 1}, action_id="a"))
    assert (action.status, action.replayed) == (
        ("queued", False) if planted else ("succeeded", True)
    )


def test_the_first_eviction_of_all_is_noticed_by_a_commit_that_looked_nothing_up(shop, monkeypatch):
    shop.execute("earlier")
    once_after(monkeypatch, Log, "read", lambda: (shop.execute("a"), shop.evict()))
    assert within(shop, lambda client: client.submit("pay", {"amount": 1}, action_id="a")).replayed


def test_a_runs_counter_that_leaves_before_the_commit_is_not_taken_for_zero(shop, monkeypatch):
    shop.execute("a", run="r", then="fail")
    shop.client().report_usage("r", {"output_tokens": 5}, report_id="one")
    once_after(monkeypatch, Log, "read", shop.evict)
    run = within(
        shop, lambda client: client.report_usage("r", {"output_tokens": 2}, report_id="two")
    )
    assert run.used["output_tokens"] == 7 and shop.is_sound()


def test_an_action_that_is_retried_while_it_is_being_evicted_stays(shop, monkeypatch):
    shop.execute("a", then="fail")

    async def evict(client):
        tenant = await client._open()
        await tenant.copy_and_evict(0)
        once_after(monkeypatch, Log, "read", lambda: shop.cli("retry", "a"))
        return await tenant.copy_and_evict(2**62)

    assert within(shop, evict).subjects == 0
    assert "action:a" in shop.in_redis() and shop.is_sound()


@pytest.mark.parametrize(("owner", "name"), [(Log, "first_bodies"), (TenantTables, "standing")])
def test_a_copier_that_is_overtaken_by_a_copy_and_an_eviction_writes_nothing(
    shop, monkeypatch, owner, name
):
    shop.execute("a")

    async def work(client):
        await client.submit("pay", {"amount": 1}, action_id="b")
        once_after(monkeypatch, owner, name, lambda: (shop.execute("b", "c"), shop.evict()))
        await copy((await client._open()).log)

    within(shop, work)
    assert shop.is_sound()


def test_a_flush_in_the_middle_of_a_copy_does_not_make_bodies_look_erased(shop, monkeypatch):
    shop.execute("a")
    before = shop.sql("SELECT position FROM tenants")

    async def work(client):
        await client.submit("pay", {"amount": 1}, action_id="b")
        original = Log.first_bodies
        monkeypatch.setattr(
            Log, "first_bodies", lambda *given: shop.redis.flushall() and original(*given)
        )
        with pytest.raises(Exception, match="counterfoil recover"):
            await copy((await client._open()).log)

    within(shop, work)
    assert shop.sql("SELECT position FROM tenants") == before
