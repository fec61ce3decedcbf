"""The faults. Each returns only once it is known to have struck, and has been undone."""

import asyncio
import signal
import time
from collections import Counter
from contextlib import contextmanager, suppress

from redis import OutOfMemoryError

from chaos import plan
from support.proxy import LOSE

_AT_ONCE = 3
_PAST_THE_CLIENTS_PATIENCE = 11  # Seconds.


async def until(check):
    while not check():
        await asyncio.sleep(0.02)


@contextmanager
def meddling(link, meddler):
    link.meddlers.append(meddler)
    try:
        yield
    finally:
        link.meddlers.remove(meddler)


class Faults:
    def __init__(self, stage, load):
        self.counts = Counter()
        self.harm = Counter()
        self.timeline = []
        self._stage = stage
        self._load = load
        self._store_lock = asyncio.Lock()  # A dead server cannot be filled, nor its keys deleted.
        self._deploy_lock = asyncio.Lock()

    async def inflict(self, kinds, count, actions):
        """Deals `count` faults from shuffled decks of the kinds, evenly through the load."""
        seed, deck = self._stage.seed, []
        while len(deck) < count:
            deck += plan.dice(seed, "deck", len(deck)).sample(kinds, len(kinds))
        room = asyncio.Semaphore(_AT_ONCE)

        async def one(number, kind):
            began = time.time()
            await getattr(self, kind.replace("-", "_"))(plan.dice(seed, "fault", number))
            self.counts[kind] += 1
            self.timeline.append({"kind": kind, "began": began, "ended": time.time()})
            room.release()

        async with asyncio.TaskGroup() as group:
            for number, kind in enumerate(deck[:count]):
                self._load.allowed = actions * (number + 2) // (count + 1)
                due = actions * (number + 1) // (count + 1)
                await until(lambda due=due: self._load.submitted >= due)
                await room.acquire()
                group.create_task(one(number, kind))
            self._load.allowed = actions

    async def _kill(self, post):
        async with post.lock:
            while True:
                process = await post.ready()
                process.signal(signal.SIGKILL)
                if await process.ended() == -signal.SIGKILL:
                    return

    async def _busy_worker(self):
        """The next one to be told that its dispatch has landed: it is about to act."""
        found = []

        def watch(request, reply):
            if b'"action.dispatched"' in request and reply.startswith(b"*"):
                for post in self._stage.fleet.workers:
                    if post.process and post.process.result["worker"].encode() in request:
                        found.append(post)

        with meddling(self._stage.links["store"], watch):
            await until(lambda: found)
        return found[-1]

    async def kill_worker(self, throw):
        await self._kill(await self._busy_worker())

    async def pause_worker(self, throw):
        post = await self._busy_worker()
        async with post.lock:
            process = await post.ready()
            process.signal(signal.SIGSTOP)
            await asyncio.sleep(throw.uniform(plan.LEASE / 2, 2 * (plan.TIMEOUT + plan.GRACE)))
            process.signal(signal.SIGCONT)

    async def kill_api(self, throw):
        await self._kill(throw.choice(self._stage.fleet.servers))

    async def kill_store(self, throw):
        # No API server can start during the outage, and one has to answer.
        witness = throw.choice(self._stage.fleet.servers)
        async with witness.lock, self._store_lock:
            await witness.ready()
            await asyncio.to_thread(self._stage.store.kill)
            # Down until a webhook has met the outage from its first delivery to its repeat.
            answers = self._load.order_answers + 4
            await until(lambda: self._load.order_answers >= answers or self._load.surprises)
            await asyncio.to_thread(self._stage.store.start)

    async def fill_store(self, throw):
        """Lowers the limit to near what is used, and keeps what is left filled with ballast."""
        redis, refusals = self._stage.redis, []

        def watch(request, reply):
            if reply.startswith(b"-") and b"OOM" in reply:
                refusals.append(reply)

        async with self._store_lock:
            used = (await redis("INFO", "memory"))["used_memory"]
            await redis("CONFIG", "SET", "maxmemory", used + 500_000)
            end = time.monotonic() + throw.uniform(0.5, 2)
            with meddling(self._stage.links["store"], watch):
                while not refusals or time.monotonic() < end:
                    with suppress(OutOfMemoryError):
                        while True:
                            await redis("RPUSH", "ballast", bytes(200_000))
                    await asyncio.sleep(0.1)
            await redis("CONFIG", "SET", "maxmemory", 0)
            await redis("DEL", "ballast")
        self.harm["writes refused for memory"] += len(refusals)

    async def _delete(self, choose):
        async with self._store_lock:
            while True:
                keys = choose([key.decode() for key in await self._stage.redis("KEYS", "*")])
                if keys and (deleted := await self._stage.redis("UNLINK", *keys)):
                    self.harm["keys deleted"] += deleted
                    return
                await asyncio.sleep(0.005)

    async def delete_queue(self, throw):
        def with_a_token(keys):
            waiting = any(key.startswith("rq:job:") for key in keys)
            return waiting and [key for key in keys if key.startswith("rq:")]

        await self._delete(with_a_token)

    async def delete_projections(self, throw):
        """A tenant's states, its indexes, or every key that is not part of some tenant's log."""
        own = f"cf:{{{throw.choice(self._stage.tenants)}}}:"
        part = throw.choice(("state", "index", None))

        def chosen(keys):
            if part:
                return [own + part]
            derived = [key for key in keys if key.startswith(own) or not key.startswith("cf:{")]
            return own + "state" in keys and [key for key in derived if "}:log" not in key]

        await self._delete(chosen)

    async def deploy(self, throw):
        """Process by process, so that two configs are at work together."""
        stage, fleet = self._stage, self._stage.fleet
        async with self._deploy_lock:
            fleet.config = config = stage.next_config()
            posts = [*fleet.workers, *fleet.servers, None]
            for post in throw.sample(posts, len(posts)):
                if post is None:
                    stage.switch_clients(config)
                    continue
                async with post.lock:
                    process = await post.ready()
                    post.config = config
                    process.signal(signal.SIGTERM)
                    await post.ready()

    async def _spoil_replies(self, side, throw, share, fate):
        """Some of the replies for a while; on the store's side, until a commit's is among them."""
        telling = []

        def meddle(request, reply):
            if throw.random() >= share:
                return 0
            if side != "store" or (b'"action.' in request and reply.startswith(b"*")):
                telling.append(reply)
            seconds = fate()
            self.harm[f"{side} replies {'dropped' if seconds == LOSE else 'delayed'}"] += 1
            return seconds

        seconds = throw.uniform(0.5, 2)
        with meddling(self._stage.links[side], meddle):
            await asyncio.sleep(seconds)
            await until(lambda: telling)

    async def drop_store_replies(self, throw):
        await self._spoil_replies("store", throw, throw.choice((0.1, 0.3, 0.8)), lambda: LOSE)

    async def delay_store_replies(self, throw):
        def fate():
            return _PAST_THE_CLIENTS_PATIENCE if throw.random() < 0.01 else throw.uniform(0.05, 3)

        await self._spoil_replies("store", throw, 0.15, fate)

    async def drop_receiver_replies(self, throw):
        await self._spoil_replies("receiver", throw, throw.choice((0.1, 0.5, 1)), lambda: LOSE)

    async def delay_receiver_replies(self, throw):
        await self._spoil_replies(
            "receiver", throw, 0.3, lambda: throw.uniform(0.05, 2 * plan.TIMEOUT)
        )

    async def drop_api_replies(self, throw):
        await self._spoil_replies("api", throw, 0.5, lambda: LOSE)


KINDS = [
    name.replace("_", "-")
    for name in vars(Faults)
    if not name.startswith("_") and name != "inflict"
]
