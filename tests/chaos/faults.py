"""The faults. Each returns only once it is known to have struck, and has been undone."""

import asyncio
import signal
import time
from collections import Counter
from contextlib import suppress

from redis import OutOfMemoryError

from chaos import plan, traps
from chaos.load import REFUSED_FOR_HISTORY
from chaos.losses import Losses
from chaos.people import People
from chaos.stage import meddling
from support import has_ended
from support.proxy import LOSE
from support.tearing import CAN_KILL_MID_WRITE, die_at, newest_file, torn_events

_AT_ONCE = 3
_LARGE_COMMIT = 80  # Actions, each of which takes about a kilobyte of the file.
_PAST_THE_CLIENTS_PATIENCE = 11  # Seconds.
_HISTORYS_REST = 2  # For a moment after a fault, a process does not ask history again.


async def until(check):
    while not check():
        await asyncio.sleep(0.02)


class Faults:
    def __init__(self, stage, load):
        self.counts = Counter()
        self.harm = Counter()
        self.timeline = []
        self._stage = stage
        self._load = load
        self._people = People(stage, load)
        self._store_lock = asyncio.Lock()  # A dead server cannot be filled, nor its keys deleted.
        self._deploy_lock = asyncio.Lock()
        self._trap_lock = asyncio.Lock()
        self._history_lock = asyncio.Lock()
        # The operators with old pages follow a script, which a loss would make dishonest.
        self._loss_lock = asyncio.Lock()
        self._losses = Losses(stage, self.harm)
        self._backups = []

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

    async def tear_store(self, throw):
        """The harm of a torn file shows at the second restart, once commits have followed it."""
        stage, load, tenant = self._stage, self._load, throw.choice(self._stage.tenants)
        folder, torn = stage.folder / "store", 0
        async with self._store_lock:
            while torn < 10:
                pid = (await stage.redis("INFO", "server"))["process_id"]
                die_at(pid, newest_file(folder).stat().st_size + throw.randint(10_000, 60_000))
                large = load.errand(load.submit_new(tenant, _LARGE_COMMIT))
                await until(lambda pid=pid, large=large: has_ended(pid) or large.done())
                await asyncio.to_thread(stage.store.kill)
                torn = torn_events(folder)
                self.harm["events in torn commits"] += torn
                await asyncio.to_thread(stage.store.start)
                await asyncio.wait([large])
            await asyncio.to_thread(stage.store.kill)
            await asyncio.to_thread(stage.store.start)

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
            await stage.close_clients(but_deploys=4)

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

    async def gateway_timeout(self, throw):
        """Until an operator has tried to settle such an action while its request could land."""
        early = []

        async def follow(request):
            hasty = request.body["capability"] in plan.LEFT_TO_PEOPLE
            with self._load.reserved(request.body["tenant"], request.body["args"]["ref"]):
                happened = await self._people.follow_a_504(request, hasty, throw.uniform(0.1, 1.5))
            self.harm.update(["504s from the proxy", *happened])
            early.extend(what for what in happened if what.startswith("resolves"))

        def give_up(request):
            if request.body["args"]["ref"].startswith("a") and throw.random() < 0.3:
                self._load.errand(follow(request))
                return "gateway timeout"
            return None

        with meddling(self._stage.receiver, give_up):
            await until(lambda: early)

    async def errors_in_200(self, throw):
        """For the HTTP executor's actions that have an effect, before it or after it."""
        moods = []

        def report_an_error(request):
            if request.body["capability"] in ("refund", *plan.HARMLESS) or throw.random() < 0.5:
                return None
            moods.append(throw.choice(("error before", "error after")))
            return moods[-1]

        with meddling(self._stage.receiver, report_an_error):
            await asyncio.sleep(throw.uniform(0.5, 1))
            await until(lambda: "error before" in moods)
        self.harm["errors in a 200"] += len(moods)

    async def stale_pages(self, throw):
        async def send_one(verb):
            while not await self._people.decide_from_an_old_page(tenant, verb):
                pass
            self.harm["decisions from stale pages"] += 1

        tenant = throw.choice(self._stage.tenants)
        async with self._loss_lock:
            await asyncio.gather(*map(send_one, ("approve", "retry", "resolve")))

    async def drop_api_replies(self, throw):
        await self._spoil_replies("api", throw, 0.5, lambda: LOSE)

    async def _kill_at(self, place):
        fleet = self._stage.fleet
        async with self._trap_lock:
            (fleet.folder / place).touch()
            await until(lambda: not (fleet.folder / place).exists())
            (sprung,) = fleet.folder.glob(f"{place}.*")
            sprung.unlink()
        process = next(each for each in fleet.started[::-1] if f".{each.pid}" == sprung.suffix)
        process.signal(signal.SIGKILL)
        await process.ended()
        self.harm[f"workers killed at {place}"] += 1

    async def kill_copier(self, throw):
        await self._kill_at(throw.choice(traps.IN_A_COPY))

    async def kill_evictor(self, throw):
        await self._kill_at(throw.choice(traps.IN_AN_EVICTION))

    async def kill_postgres(self, throw):
        """It stays down until a driver has been refused for want of it."""
        history, counts = self._stage.history, self._load.counts
        async with self._history_lock:
            before = counts[REFUSED_FOR_HISTORY]
            self._stage.history_down_until = float("inf")
            await asyncio.to_thread(history.kill)
            await asyncio.sleep(throw.uniform(0, 1.5))
            # Until something is evicted, nothing needs history. A stopped tenant asks it nothing.
            with suppress(TimeoutError):
                async with asyncio.timeout(3):
                    await until(lambda: counts[REFUSED_FOR_HISTORY] > before)
            await asyncio.to_thread(history.start)
            self._stage.history_down_until = time.monotonic() + _HISTORYS_REST

    async def flush_store(self, throw):
        async with self._loss_lock, self._store_lock:
            await self._losses.flush(throw)

    async def restore_store(self, throw):
        """The backup is a new one, or one that is older than earlier recoveries."""
        async with self._loss_lock, self._store_lock:
            if not self._backups or throw.random() < 0.7:
                self._backups.append(await self._losses.back_up())
                backup = self._backups[-1]
            else:
                backup = throw.choice(self._backups)
            await self._losses.restore(backup, throw)

    async def restore_history(self, throw):
        async with self._loss_lock, self._store_lock, self._history_lock:
            self._stage.history_down_until = float("inf")
            await self._losses.restore_history()
            self._stage.history_down_until = time.monotonic() + _HISTORYS_REST


KINDS = [
    name.replace("_", "-")
    for name in vars(Faults)
    if not name.startswith("_")
    and name not in ("inflict", None if CAN_KILL_MID_WRITE else "tear_store")
]
_NEED_A_HISTORY = {
    "kill-copier",
    "kill-evictor",
    "kill-postgres",
    "flush-store",
    "restore-store",
    "restore-history",
}


def kinds_for(history):
    impossible = {"postgres": (), "sqlite": ("kill-postgres",), "none": _NEED_A_HISTORY}[history]
    return [kind for kind in KINDS if kind not in impossible]
