"""Takes Redis or history back, by a flush or to a backup, and recovers as an operator would.

In the same instant it reads what Redis held, so that the checker knows exactly what was lost.
"""

import asyncio
import shutil
import signal
import time

from chaos.record import Loss
from counterfoil.ledger.events.bodies import Body, body_key
from counterfoil.ledger.store.keys import Keys
from counterfoil.ledger.store.log import parse_entry

_RECOVER = ("recover", "--yes", "--all-tenants")
_BASE, _INCREMENT = "appendonly.aof.1.base.rdb", "appendonly.aof.1.incr.aof"

# Nothing is evicted while a rebuild is announced. This one must not stand in the way of a real one.
_ANNOUNCE_REBUILD = """
return redis.call('EXISTS', KEYS[2], KEYS[3]) == 2 and redis.call('SET', KEYS[1], 1, 'NX')
"""


class Losses:
    def __init__(self, stage, harm):
        self._stage = stage
        self._harm = harm
        self._folder = stage.folder / "store"

    async def back_up(self):
        """Returns a backup once history has moved past it, as it has past any real one."""
        await self._stage.redis("SAVE")
        held = await self._read_and("PING")
        backup = (self._folder / "dump.rdb").read_bytes()
        await self._history_reaches({name: events[-1]["seq"] + 1 for name, events in held.items()})
        return backup

    async def flush(self, throw):
        self._stage.stopped_until = float("inf")
        await self._recover(await self._read_and("FLUSHALL"), throw)

    async def restore(self, backup, throw):
        stage, files = self._stage, self._folder / "appendonlydir"
        stage.stopped_until = float("inf")
        held = await self._read_and("CLIENT", "PAUSE", 600_000, "WRITE")
        await asyncio.to_thread(stage.store.kill)
        shutil.rmtree(files)
        files.mkdir()
        (files / _BASE).write_bytes(backup)
        (files / _INCREMENT).touch()
        manifest = f"file {_BASE} seq 1 type b\nfile {_INCREMENT} seq 1 type i\n"
        (files / "appendonly.aof.manifest").write_text(manifest)
        await asyncio.to_thread(stage.store.start)
        await self._recover(held, throw)

    async def restore_history(self):
        """Eviction is held up, as by a longer `keep`, so that the backup is recent enough."""
        stage, tenants = self._stage, list(map(Keys.of, self._stage.tenants))
        for keys in tenants:
            names = (keys.rebuilding, keys.state, keys.index)
            while not await stage.redis("EVAL", _ANNOUNCE_REBUILD, len(names), *names):
                await asyncio.sleep(0.05)
        await asyncio.to_thread(stage.history.back_up)
        backed_up = await asyncio.to_thread(stage.history.positions)
        await self._history_reaches({name: seq + 1 for name, seq in backed_up.items()})
        reached = await asyncio.to_thread(stage.history.positions)
        await asyncio.to_thread(stage.history.restore)
        self._harm["events copied again"] += sum(reached.values()) - sum(backed_up.values())
        held = await self._read_and("PING")
        await self._history_reaches({name: events[-1]["seq"] for name, events in held.items()})
        await stage.redis("DEL", *(keys.rebuilding for keys in tenants))

    async def _history_reaches(self, goals):
        while True:
            positions = await asyncio.to_thread(self._stage.history.positions)
            if all(positions.get(tenant, 0) >= goal for tenant, goal in goals.items()):
                return
            await asyncio.sleep(0.1)

    async def _read_and(self, *command):
        """Returns each tenant's events in Redis, as they were when the command ran."""
        tenants, redis = self._stage.tenants, self._stage.store.redis
        transaction = redis.pipeline()
        for keys in map(Keys.of, tenants):
            transaction.xrange(keys.log).hgetall(keys.bodies)
        transaction.execute_command(*command)
        replies = await asyncio.to_thread(transaction.execute)
        return {
            tenant: [_event(entry, bodies) for entry in entries]
            for tenant, entries, bodies in zip(tenants, replies[::2], replies[1::2], strict=False)
        }

    async def _recover(self, held, throw):
        stage = self._stage
        positions = await asyncio.to_thread(stage.history.positions)
        for tenant, events in held.items():
            stage.records[tenant].losses.append(Loss(positions[tenant], events))
        await asyncio.sleep(throw.uniform(0, 1))  # The operator takes a moment to notice.
        if throw.random() < 0.3:
            await self._interrupt_a_recovery(throw)
        # Another fault can cut it short, and the operator then runs it again.
        while (await stage.fleet.command(*_RECOVER)).code:
            self._harm["recoveries that were run again"] += 1
            await asyncio.sleep(0.2)
        stage.stopped_until = time.monotonic()

    async def _interrupt_a_recovery(self, throw):
        fleet = self._stage.fleet
        process = fleet.start(*_RECOVER, config=fleet.config)
        await asyncio.sleep(throw.uniform(0.1, 0.8))
        process.signal(signal.SIGKILL)
        self._harm["recoveries killed"] += await process.ended() == -signal.SIGKILL


def _event(stored, bodies):
    """Gives an entry of the stream the shape that the checker reads."""
    entry_id, fields = stored
    entry = parse_entry((entry_id, [part for pair in fields.items() for part in pair]))
    type_, subject, actor, data, digest = entry.fact
    packed = bodies.get(body_key(digest).encode())
    facts = {"type": type_, "subject": subject, "actor": actor, "data": data}
    body = packed and Body.unpack(packed).content()
    return {"seq": entry.seq, "at": entry.at_us / 1e6, **facts, "body": body}
