"""Honest operators: one pauses work, one answers a 504 too soon, and one uses an old page."""

import asyncio
import itertools
import time
from functools import partial

from chaos import plan
from chaos.record import Form, Pause
from chaos.stage import meddling
from counterfoil.ledger import Conflict

_POLL_SECONDS = 0.05
_LONGEST_PAUSE = 5  # Seconds.
_LEAST_PAUSES = 2  # Even the shortest run has so many in which a worker could have gone wrong.
_BUSY = ("queued", "running")


class People:
    def __init__(self, stage, load):
        self._stage = stage
        self._load = load

    async def keep_pausing(self):
        """Pauses a capability or a tenant, now and then, and gives it something to hold back."""
        stage, load = self._stage, self._load
        throw, tried = plan.dice(stage.seed, "pauses"), 0
        for capability in itertools.cycle(("send", "book", "", "charge", "quote")):
            tried += await self._pause(throw.choice(stage.tenants), capability)
            await asyncio.sleep(throw.uniform(0.2, 1.5))
            # A loss can take a resume, which leaves its pause in force.
            for tenant in stage.tenants if stage.stopped_until else ():
                await load.persist(partial(self._resume_all, tenant))
            if load.stopping and tried >= _LEAST_PAUSES:
                return

    async def _pause(self, tenant, capability):
        """Says whether the workers were seen at work during the pause, which an outage prevents."""
        stage, load = self._stage, self._load
        scope = {"capability": capability or None, "by": "operator"}
        asked = time.time()
        await load.persist(lambda: stage.client(tenant).pause(**scope))
        since = time.time()
        held, free = (
            load.new_request(tenant, name, 10) for name in (capability or "send", "thank")
        )
        await load.submit_many(tenant, [held, free])
        # Once the second has arrived, a worker has had its chance to start the first.
        while capability and time.time() < since + _LONGEST_PAUSE:
            if load.has_arrived(tenant, free["action_id"]):
                break
            await asyncio.sleep(_POLL_SECONDS)
        was_tried = load.has_arrived(tenant, free["action_id"])
        await asyncio.sleep(0.2)
        stage.records[tenant].pauses.append(Pause(capability, asked, since, time.time()))
        await load.persist(partial(self._resume, tenant, scope["capability"]))
        return was_tried

    async def _resume(self, tenant, capability):
        try:
            await self._stage.client(tenant).resume(capability=capability, by="operator")
        except Conflict:  # A loss can take this pause, and bring back an earlier one.
            if not self._stage.stopped_until:
                raise

    async def _resume_all(self, tenant):
        for pause in [pause async for pause in self._stage.client(tenant).pauses()]:
            await self._resume(tenant, pause.capability)

    async def _history(self, tenant, ref):
        return await self._load.read(tenant, ref, "history")

    async def _at_rest(self, tenant, ref):
        while (action := await self._load.read(tenant, ref)).status in _BUSY:
            await asyncio.sleep(_POLL_SECONDS)
        return action

    async def follow_a_504(self, request, hasty, hold_seconds):
        """The request reaches the receiver while its attempt's grace lasts, or else never.

        A hasty operator first finds nothing at the receiver, resolves the action as failed, and
        retries it if that is accepted. Returns what happened, in words for the report.
        """
        body, happened = request.body, []
        tenant, ref, attempt = body["tenant"], body["args"]["ref"], body["attempt"]
        quiet = max(
            (
                (event.data["deadline"] + event.data["grace"]) / 1e6
                for event in await self._history(tenant, ref)
                if event.type == "action.dispatched" and event.data["attempt"] == attempt
            ),
            default=0,
        )
        resolved = None
        if not hasty:
            await asyncio.sleep(hold_seconds)
        else:
            page = await self._at_rest(tenant, ref)
            if (page.status, page.attempts) == ("unknown", attempt) and time.time() < quiet:
                happened.append("resolves sent during the grace")
                resolved = await self._load.decide(page, "resolve", "failed", note="Not there.")
        if time.time() < quiet:
            await self._stage.receiver.act(request, "well")
            happened.append("requests that arrived after their 504")
        if resolved:
            await self._load.decide(resolved, "retry")
        return happened

    async def decide_from_an_old_page(self, tenant, verb):
        """Opens a new action's page, and sends its form after a colleague has had it dispatched.

        Returns False if other faults took the action elsewhere, so that no old form was sent.
        """
        capability, amount, status, moods = {
            "approve": ("charge", plan.APPROVAL_ABOVE + 1, "awaiting_approval", ["well"]),
            "retry": ("send", 10, "failed", ["decline", "decline"]),
            "resolve": ("send", 10, "unknown", ["fail before", "fail after"]),
        }[verb]

        def scripted(arrived):
            is_ours = (arrived.body["tenant"], arrived.body["args"]["ref"]) == (tenant, ref)
            return moods.pop(0) if is_ours and moods else None

        request = self._load.new_request(tenant, capability, amount)
        ref = request["action_id"]
        with self._load.reserved(tenant, ref), meddling(self._stage.receiver, scripted):
            await self._load.submit_many(tenant, [request])
            page = await self._at_rest(tenant, ref)
            seen = (await self._history(tenant, ref))[-1].seq
            receipt = self._stage.receiver.receipt_or_void(tenant, ref, page.attempts)
            if page.status != status or receipt or not await self._dispatched_again(page):
                return False
            self._stage.records[tenant].forms.append(Form(verb, ref, "latecomer", seen))
            outcome = ["failed"] if verb == "resolve" else []
            decided = await self._load.decide(page, verb, *outcome, by="latecomer", note="As seen.")
            if decided and decided.status == "failed":
                await self._load.decide(decided, "retry")
            return True

    async def _dispatched_again(self, page):
        """The colleague's part. Each of their decisions is made on a fresh page."""
        while (now := await self._at_rest(page.tenant, page.action_id)).attempts == page.attempts:
            if now.status == "awaiting_approval":
                await self._load.decide(now, "approve")
            elif now.status == "unknown":
                await self._load.decide(now, "resolve", "failed", note="Asked them.")
            elif now.status == "failed":
                await self._load.decide(now, "retry")
            else:
                return False
            await asyncio.sleep(_POLL_SECONDS)
        return True
