"""The drivers: agents, an operator and a provider. Each writes down what it was told."""

import asyncio
import itertools
import time
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import orjson
from redis import RedisError

from chaos import plan, wire
from chaos.approvers import Approvers
from chaos.record import Ack
from counterfoil.ledger import Conflict, NotFound, StoreUnavailable
from counterfoil.ledger.history.sql import HistoryUnavailable
from counterfoil.ledger.store.keys import Keys
from counterfoil.ledger.store.log import WentBack
from support.signing import SECRET, signed

REFUSED_FOR_HISTORY = "calls refused while history was down"

_SMALL_BATCH, _LARGE_BATCH = 50, 400
_REPEATS = 10
_BACKLOG = 1_200
_AGAIN_SECONDS = 0.1
_ANSWER_SECONDS = 75
_UNFINISHED = ("awaiting_approval", "queued", "running", "unknown")


class Load:
    def __init__(self, stage, keys):
        self.submitted = 0
        self.allowed = 0  # Past this many submissions there is only a trickle.
        self.order_answers = 0
        self.counts = Counter()
        self.surprises = []
        self._stage = stage
        self._seed = stage.seed
        self._tenants = stage.tenants
        self._records = stage.records
        self._keys = keys
        self._approvers = Approvers(stage, self)
        self.stopping = False
        self._errands = set()
        self._arrived = set()
        self._judged = set()
        self._reserved = set()
        self._answered = {tenant: [] for tenant in self._tenants}
        self._numbers = {tenant: itertools.count() for tenant in self._tenants}
        stage.receiver.on_arrival = self._on_arrival
        stage.receiver.on_payout = lambda *webhook: self.errand(self._deliver(*webhook))

    def start(self):
        for tenant in self._tenants:
            self.errand(self._agent(tenant))
            self.errand(self._repeat_old_ids(tenant))
        self.errand(self._orders())

    def stop(self):
        """No new actions. What has been begun is seen through."""
        self.stopping = True

    async def unfinished(self):
        """How much is still open, among the drivers and in the ledger."""
        count = len(self._errands)
        for tenant in self._tenants:
            count += len(await self._listed(tenant, _UNFINISHED))
        return count + len(self._errands)

    async def abandon(self):
        for errand in self._errands:
            errand.cancel()
        await asyncio.gather(*self._errands, return_exceptions=True)

    def errand(self, work):
        def ended(task):
            self._errands.discard(task)
            if not task.cancelled() and task.exception():
                self.surprises.append(f"A driver got {task.exception()!r}.")
                traceback.print_exception(task.exception())

        task = asyncio.create_task(work)
        self._errands.add(task)
        task.add_done_callback(ended)
        return task

    async def _once(self, call):
        """A stopped tenant counts as an outage, but only between a loss and its recovery."""
        began = time.monotonic()
        try:
            return await call()
        except HistoryUnavailable:
            self.counts[REFUSED_FOR_HISTORY] += 1
            raise
        except WentBack as error:
            if began > self._stage.stopped_until:
                raise
            self.counts["calls refused until a recovery"] += 1
            raise StoreUnavailable(str(error)) from None

    async def persist(self, call):
        """As the manual tells callers to: the same request again, until it is answered."""
        while True:
            with suppress(StoreUnavailable, *wire.BROKEN):
                return await self._once(call)
            await asyncio.sleep(_AGAIN_SECONDS)

    def _may_be_lost(self, tenant, action_id):
        """Says whether a loss can have changed the action. The checker has the last word."""
        subject = f"action:{action_id}"
        return self._stage.stopped_until > time.monotonic() or any(
            event["subject"] == subject and event["seq"] > loss.position
            for loss in self._records[tenant].losses
            for event in loss.events
        )

    async def read(self, tenant, action_id, what="action"):
        """If the action was lost, its agent asks for it again."""
        while True:
            try:
                return await self.persist(
                    lambda: getattr(self._stage.client(tenant), what)(action_id)
                )
            except NotFound:
                if not self._may_be_lost(tenant, action_id):
                    raise
            await self.submit_many(tenant, [self._records[tenant].asked[action_id]])

    def new_request(self, tenant, capability, amount):
        """One that the other drivers will not approve, cancel or retry."""
        ref = f"s{next(self._numbers[tenant])}"
        args = {"ref": ref, "amount": amount, "customer": ref}
        request = {"action_id": ref, "capability": capability, "args": args}
        self._records[tenant].asked[ref] = request
        self._judged.add((tenant, ref))
        return request

    @contextmanager
    def reserved(self, tenant, ref):
        """Keeps the regular operator from resolving the action first."""
        self._reserved.add((tenant, ref))
        try:
            yield
        finally:
            self._reserved.discard((tenant, ref))

    async def _listed(self, tenant, statuses):
        async def read():
            return [action async for action in self._stage.client(tenant).actions(status=statuses)]

        return await self.persist(read)

    async def _post(self, path, body, headers, expected):
        began = time.monotonic()
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                status, answer = await wire.post(self._stage.links["api"].port, path, body, headers)
        except TimeoutError:
            raise RuntimeError(f"{path} gave no answer in {_ANSWER_SECONDS} seconds") from None
        if status == 503 and answer["code"] == "store_unavailable":
            raise StoreUnavailable(answer["detail"])
        if status == 503 and answer["code"] == "store_unusable":
            raise WentBack(answer["detail"])
        if status == 401 and began < self._stage.history_down_until:
            # A new server that cannot ask history cannot tell a flushed store from an empty one.
            raise WentBack(answer["detail"])
        if status == 404:
            raise NotFound(answer["detail"])
        if status == 409:
            raise Conflict(answer["detail"])
        if status not in expected:
            raise RuntimeError(f"{path} answered {status}: {answer}")
        return answer

    async def post(self, tenant, name, path, body, expected):
        headers = {"Authorization": f"Bearer {self._keys[tenant, name]}"}
        return await self.persist(lambda: self._post(path, body, headers, expected))

    def has_arrived(self, tenant, ref):
        return (tenant, ref) in self._arrived

    async def _agent(self, tenant):
        while not self.stopping:
            room = (self.allowed - self.submitted) // len(self._tenants)
            size = (
                min(max(room, _SMALL_BATCH), _LARGE_BATCH) if self.submitted < self.allowed else 1
            )
            await self.submit_new(tenant, size)
            await asyncio.sleep(0.02 if size > 1 else 0.2)
            for _ in range(50):
                if await self._backlog(tenant) * len(self._tenants) <= _BACKLOG:
                    break
                await asyncio.sleep(0.1)

    async def _backlog(self, tenant):
        """Counts its queued actions, past the link, so that the load keeps to the workers' pace."""
        with suppress(RedisError):
            index = Keys.of(tenant).index
            return await self._stage.redis("ZLEXCOUNT", index, "[s:queued ", "(s:queued!")
        return 0

    async def submit_new(self, tenant, size):
        batch = [plan.request(self._seed, tenant, next(self._numbers[tenant])) for _ in range(size)]
        self._records[tenant].asked.update((each["action_id"], each) for each in batch)
        self.submitted += size
        # One in twenty goes by the API alone, and one in twenty by both ways at once.
        ways = [plan.dice(self._seed, "way", each["action_id"]).random() for each in batch]
        pairs = list(zip(batch, ways, strict=True))
        await asyncio.gather(
            self.submit_many(tenant, [each for each, way in pairs if way >= 0.05]),
            *(self._submit_by_api(tenant, each) for each, way in pairs if way < 0.1),
        )

    async def _repeat_old_ids(self, tenant):
        """Half are of any age. The rest are recent, so they are just leaving Redis, or lost."""
        answered, throw = self._answered[tenant], plan.dice(self._seed, "repeats", tenant)
        while not self.stopping:
            await asyncio.sleep(0.2)
            if answered:
                ids = throw.choices(answered, k=_REPEATS) + throw.choices(
                    answered[-300:], k=_REPEATS
                )
                first, *rest = (self._records[tenant].asked[id_] for id_ in dict.fromkeys(ids))
                await asyncio.gather(
                    self._submit_by_api(tenant, first), self.submit_many(tenant, rest)
                )
                self.counts["old ids resubmitted"] += 1 + len(rest)

    async def submit_many(self, tenant, batch):
        for action in await self.persist(lambda: self._stage.client(tenant).submit_many(batch)):
            self.counts["submissions by client"] += 1
            self._submitted(action)

    async def _submit_by_api(self, tenant, request):
        answer = await self.post(tenant, "agent", "/v1/actions", request, (200, 202, 422))
        self.counts["submissions by API"] += 1
        self._submitted(SimpleNamespace(**answer))

    def _submitted(self, action):
        tenant, ack = action.tenant, Ack("submit", action.action_id, action.status, action.digest)
        self._records[tenant].acks.append(ack)
        which = tenant, ack.action_id
        if ack.status == "refused" or which in self._judged:
            return
        self._judged.add(which)
        self._answered[tenant].append(ack.action_id)
        throw = plan.dice(self._seed, "whim", *which).random()
        if ack.status == "awaiting_approval":
            self.errand(self._approvers.decide(action))
        elif throw < 0.02:
            self.errand(self.decide(action, "cancel"))
        elif throw < 0.04:
            request = self._records[tenant].asked[ack.action_id]
            self.errand(self._submit_with(tenant, request, plan.changed(request["args"])))

    async def _submit_with(self, tenant, request, args):
        if request["capability"] in plan.CORRECTABLE:
            self._records[tenant].amendments.setdefault(request["action_id"], []).append(args)
        await self._submit_by_api(tenant, request | {"args": args})

    async def decide(self, page, verb, *arguments, by="operator", **options):
        """Decides on the action as `page` shows it. Returns None if that was not accepted."""

        def send():
            method = getattr(self._stage.client(page.tenant), verb)
            return method(page.action_id, *arguments, by=by, if_revision=page.revision, **options)

        record = self._records[page.tenant]
        if verb == "approve":
            record.approvers.setdefault(page.action_id, []).append(by)
        if "args" in options:
            record.amendments.setdefault(page.action_id, []).append(page.args | options["args"])
        with suppress(Conflict, StoreUnavailable), self._unless_lost(page):
            action = await self._once(send)
            record.acks.append(Ack(verb, page.action_id, action.status, action.digest))
            return action

    @contextmanager
    def _unless_lost(self, page):
        try:
            yield
        except NotFound:
            if not self._may_be_lost(page.tenant, page.action_id):
                raise

    def _on_arrival(self, tenant, ref, status):
        self._arrived.add((tenant, ref))
        again = status == 402 and plan.dice(self._seed, "retry", tenant, ref).random() < 0.4
        if again and ref.startswith("a") and (tenant, ref, "retry") not in self._judged:
            self._judged.add((tenant, ref, "retry"))
            self.errand(self._retry(tenant, ref))

    async def _retry(self, tenant, action_id):
        await asyncio.sleep(0.5)
        page = await self.read(tenant, action_id)
        throw = plan.dice(self._seed, "key", tenant, action_id)
        request, change = (
            self._records[tenant].asked[action_id],
            {"amount": plan.other_amount(throw)},
        )
        if page.capability in plan.CORRECTABLE and throw.random() < 0.5:
            await self._submit_with(tenant, request, request["args"] | change)
            return
        options = throw.choice(({}, {"new_key": True}, {"args": change}))
        with self.reserved(tenant, action_id):
            await self.decide(page, "retry", **options)
            # Its answer may have been lost, and new args may need approval.
            page = await self.read(tenant, action_id)
            if page.status == "awaiting_approval":
                await self._approvers.decide(page)

    async def operate(self):
        """Resolves, on the receiver's word, only what the manual says is left to a person."""
        while True:
            await asyncio.sleep(1 if self.stopping else 4)
            for tenant in self._tenants:
                await asyncio.gather(
                    *(
                        self._resolve(tenant, action)
                        for action in await self._listed(tenant, "unknown")
                        if action.capability not in plan.LOOKED_UP
                        and not action.capability.startswith("forward.")
                        and not action.next_attempt_at
                        and (tenant, action.action_id) not in self._reserved
                    )
                )
                if self._stage.stopped_until:
                    await self._decide_what_was_held(tenant)

    async def _decide_what_was_held(self, tenant):
        """After a loss, an approval may be asked for a second time."""
        await asyncio.gather(
            *(
                self._approvers.decide(action)
                for action in await self._listed(tenant, "awaiting_approval")
                if (tenant, action.action_id) not in self._reserved
            )
        )

    async def _resolve(self, tenant, action):
        receipt = self._stage.receiver.receipt_or_void(tenant, action.args["ref"])
        outcome = "succeeded" if receipt else "failed"
        await self.decide(action, "resolve", outcome, receipt=receipt, note="Asked them.")

    async def _orders(self):
        for number in itertools.count():
            if self.stopping:
                return
            tenant, ref = self._tenants[number % len(self._tenants)], f"order{number}"
            self._records[tenant].asked[ref] = {"capability": "thank", "args": {"ref": ref}}
            order = {"id": f"evt_{ref}", "type": "order.paid", "ref": ref}
            await self._deliver(tenant, order | {"customer": f"o{number // 20}"})
            await asyncio.sleep(0.2)

    async def _deliver(self, tenant, payload):
        """As a provider does: until it is answered 200, and sometimes once more."""

        async def send():
            headers = signed("standard", SECRET, orjson.dumps(payload).decode(), id=payload["id"])
            try:
                await self._post(f"/v1/webhooks/bank/{tenant}", payload, headers, (200,))
            except (StoreUnavailable, WentBack):
                self.order_answers += payload["type"] == "order.paid"
                raise
            self.order_answers += payload["type"] == "order.paid"

        await self.persist(send)
        self._records[tenant].webhooks.append(payload)
        if plan.dice(self._seed, "repeat", payload["id"]).random() < 0.2:
            await self.persist(send)
            self.counts["webhooks repeated"] += 1
