"""The people who approve, deny and amend over HTTP. Some actions need both of them."""

import itertools
import time
from collections import Counter
from types import SimpleNamespace

from chaos import plan
from chaos.record import Ack
from counterfoil.ledger import Conflict, NotFound

NAMES = ("approver", "colleague")

_PAGE_SECONDS = 15  # A reply that was delayed can show an action as it was this long ago.
_ENOUGH_TURNS = 5  # An amendment makes one approval lapse, or is turned down.


class Approvers:
    def __init__(self, stage, load):
        self._stage = stage
        self._load = load
        self._taken_up = Counter()

    async def decide(self, page):
        stage, began = self._stage, time.monotonic()
        self._taken_up[which := (page.tenant, page.action_id)] += 1
        try:
            with self._load.reserved(page.tenant, page.action_id):
                await self._take_turns(page)
        except (Conflict, NotFound):
            # A recovery holds whatever is open, so a page from before it is out of date.
            # After a loss, the operator may also take an action up before its agent has an answer.
            is_alone = began > stage.stopped_until + _PAGE_SECONDS and self._taken_up[which] == 1
            if is_alone and (await self._load.read(*which)).reason != "dependency_failed":
                raise

    async def _take_turns(self, page):
        throw = plan.dice(self._stage.seed, "whim", page.tenant, page.action_id)
        verb = "approve" if throw.random() < 0.8 else "deny"
        amends_at, amount = throw.randrange(3), plan.other_amount(throw)
        for turn, name in zip(range(_ENOUGH_TURNS), itertools.cycle(NAMES)):
            change = {"amount": amount} if verb == "approve" and turn == amends_at else {}
            page = await self._send(page, verb, name, {} if page.amended else change)
            if page.status != "awaiting_approval":
                return
        if not self._stage.stopped_until:
            raise RuntimeError(f"{page.action_id} still awaits approval")

    async def _send(self, page, verb, name, change):
        load, record = self._load, self._stage.records[page.tenant]
        path = f"/v1/actions/{page.action_id}/{verb}"
        body = {"digest": page.digest, "if_revision": page.revision}
        if change:
            body["args"] = change
            record.amendments.setdefault(page.action_id, []).append(page.args | change)
        if verb == "approve":
            record.approvers.setdefault(page.action_id, []).append(name)
        try:
            answer = await load.post(page.tenant, name, path, body, (200,))
        except Conflict:
            if not change:
                raise
            load.counts["amendments turned down"] += 1
            return await load.read(page.tenant, page.action_id)
        record.acks.append(Ack(verb, page.action_id, answer["status"], answer["digest"]))
        return SimpleNamespace(**answer)
