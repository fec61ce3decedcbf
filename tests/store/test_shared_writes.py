"""Calls to the store that come together share a write, and still succeed or fail alone."""

import asyncio

from counterfoil.ledger.store.connection import Connection
from counterfoil.ledger.store.errors import CommandRefused
from support import eventually


def together(server, work):
    async def connected():
        connection = Connection(server.url)
        try:
            await connection.call("SET", "text", "not a hash")
            return await work(connection)
        finally:
            await connection.close()

    return asyncio.run(connected())


def test_each_call_gets_its_own_reply_beside_refused_and_cancelled_ones(server):
    async def work(connection):
        commands = [("HLEN", "text") if n % 7 == 3 else ("ECHO", n) for n in range(100)]
        calls = [asyncio.create_task(connection.call(*command)) for command in commands]
        for number in (5, 20):
            await asyncio.sleep(0)
            calls[number].cancel()
        return await asyncio.gather(*calls, return_exceptions=True)

    before = server.redis.info("stats")["total_connections_received"]
    for number, reply in enumerate(together(server, work)):
        if number in (5, 20):
            assert isinstance(reply, asyncio.CancelledError)
        elif number % 7 == 3:
            assert isinstance(reply, CommandRefused)
        else:
            assert reply == b"%d" % number
    assert server.redis.info("stats")["total_connections_received"] - before < 20


def test_a_link_that_breaks_under_them_mixes_no_replies_up(server):
    async def work(connection):
        await asyncio.gather(*(connection.call("ECHO", n) for n in range(20)))
        server.redis.client_kill_filter(_type="normal", skipme=True)
        return await asyncio.gather(*(connection.call("ECHO", n) for n in range(20)))

    assert together(server, work) == [b"%d" % n for n in range(20)]


def test_many_tenants_with_more_work_than_there_is_room_each_get_it_done_once(project, receiver):
    project.configure({"id": "pay", "http": {"url": receiver.url}}, workers={"concurrency": 8})
    orders = {f"t{n}": range(100 * n, 100 * n + (12 if n % 9 == 8 else 1)) for n in range(30)}
    for tenant, own in orders.items():
        project.client(tenant).submit_many(
            {"action_id": str(order), "capability": "pay", "args": {"order": order}}
            for order in own
        )
    project.worker()
    every = [order for own in orders.values() for order in own]
    eventually(lambda: len(receiver.seen) >= len(every))
    assert receiver.effects() == dict.fromkeys(every, 1)
