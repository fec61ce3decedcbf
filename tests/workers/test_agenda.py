"""Sweeping goes by what is due, and not by the number of tenants."""

import asyncio
from collections import Counter

import pytest

from counterfoil.ledger.changes import COVERS_SECONDS, Changes
from counterfoil.ledger.config.schema import Config
from counterfoil.ledger.store import keys
from counterfoil.ledger.store.connection import Connection
from counterfoil.ops.bench.local_server import LocalServer
from counterfoil.producers.actions import admission
from counterfoil.producers.actions.validation import validate
from counterfoil.producers.requests import Request
from counterfoil.projections.ledger import Ledger
from counterfoil.projections.queries.actions import wait_for
from counterfoil.workers.loop import agenda as agenda_module
from counterfoil.workers.loop.agenda import MOST_AT_ONCE, ROUND_AT_ONCE, Agenda
from counterfoil.workers.loop.worker_loop import WorkerLoop

MANY = [f"t{number}" for number in range(1_000)]


def after_the_first_round():
    agenda = Agenda()
    agenda.begin_round([])
    return agenda


def test_a_new_worker_visits_every_tenant_quickly_and_later_rounds_are_slow():
    agenda = Agenda()
    agenda.begin_round(MANY[:MOST_AT_ONCE])
    assert (len(agenda.take(0)), agenda.round_is_over) == (MOST_AT_ONCE, True)
    agenda.begin_round(MANY)
    assert agenda.take(0) == MANY[:ROUND_AT_ONCE]
    assert len(agenda.take(0, notices_work=False)) == MOST_AT_ONCE


def test_a_tenant_is_swept_at_the_earliest_time_given_for_it_and_only_then():
    agenda = after_the_first_round()
    for tenant, at in [("a", 9), ("b", 4), ("a", 3), ("b", 8)]:
        agenda.revisit(tenant, at)
    assert [agenda.take(now) for now in (2, 5, 10)] == [[], ["a", "b"], []]


def test_a_changed_tenant_is_swept_at_once_and_again_when_its_notice_has_run_out():
    agenda = after_the_first_round()
    agenda.changed(["a"], 1)
    times = (1, 1 + COVERS_SECONDS / 2, 1 + COVERS_SECONDS, 99)
    assert [agenda.take(now) for now in times] == [["a"], [], ["a"], []]


def test_a_long_agenda_neither_stops_the_round_nor_loses_a_tenant():
    agenda, swept = after_the_first_round(), Counter()
    agenda.begin_round(["in the round"])
    for at in (7, 6, 5):
        for tenant in MANY:
            agenda.revisit(tenant, at)
    taken = agenda.take(9)
    assert "in the round" in taken
    while taken:
        assert len(taken) <= MOST_AT_ONCE
        swept.update(taken)
        taken = agenda.take(9)
    assert swept == Counter([*MANY, "in the round"])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with LocalServer(tmp_path_factory.mktemp("redis"), "--appendfsync", "no") as server:
        yield server


def outcome(server, terms, request, *, notices=True):
    """The producer issues no token, so only a sweep can move its action on."""
    server.redis.flushall()
    capability = {"id": "job", "handler": "builtins:dict", **terms}
    config = Config.model_validate(
        {"capabilities": [capability], "store": {"durability": "relaxed"}}
    )

    async def story():
        producer, ledger = [await Ledger.open(config, server.url) for _ in range(2)]
        producer.store.tokens.issue_soon = lambda *_: None
        worker = WorkerLoop(ledger)
        working = asyncio.create_task(worker.run())
        try:
            while worker.sweeper._agenda._rounds < 2:
                await asyncio.sleep(0.02)
            if not notices:
                server.redis.set(keys.CHANGES, "not a stream")
            tenant = producer.tenant("acme")
            validated = validate(request, "acme", config, producer.builds)
            await admission.submit(tenant, [validated], "agent")
            return (await wait_for(tenant, ["a"], 30))[0].status
        finally:
            worker.stop()
            await working
            await producer.close()
            await ledger.close()

    return asyncio.run(story())


@pytest.mark.parametrize(
    ("terms", "more", "status"),
    [
        ({}, {}, "succeeded"),
        ({}, {"not_before": "1.5s"}, "succeeded"),
        ({"approval": True, "approval_ttl": "1.5s"}, {}, "cancelled"),
    ],
    ids=["a lost token", "a later start", "an expiry"],
)
def test_work_is_found_without_the_round(server, monkeypatch, terms, more, status):
    monkeypatch.setattr(agenda_module, "ROUND_AT_ONCE", 0)
    assert outcome(server, terms, Request("job", {}, "a", **more)) == status


def test_work_is_found_while_notices_can_be_neither_sent_nor_read(server, monkeypatch):
    monkeypatch.setattr(agenda_module, "ROUND_AT_ONCE", 0)
    assert outcome(server, {}, Request("job", {}, "a"), notices=False) == "succeeded"


def test_a_notice_of_what_cannot_be_a_tenant_is_passed_over(server):
    server.redis.flushall()
    last = server.redis.xadd(keys.CHANGES, {"tenants": b"acme {no} \xff"})

    async def heard():
        connection = Connection(server.url)
        try:
            return await Changes(connection).since(b"0")
        finally:
            await connection.close()

    assert asyncio.run(heard()) == (last, {"acme"})
