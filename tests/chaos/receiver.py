"""The outside world: it has effects, misbehaves by the seed, and writes down every request."""

import asyncio
import time
from contextlib import suppress

from chaos import plan, wire
from chaos.record import Arrival
from support.proxy import Listener

_MOODS = {"well": 900, "decline": 25, "busy": 20, "fail before": 20, "fail after": 30, "slow": 5}
_REFUSALS = {"decline": 402, "busy": 429, "fail before": 500}


class Receiver(Listener):
    """Only `/keyed` honours an idempotency key. `/plain` acts as often as it is asked."""

    def __init__(self, seed, records):
        super().__init__(self._answer)
        self.on_arrival = lambda tenant, ref, status: None
        self.on_payout = lambda tenant, payload: None
        self._seed = seed
        self._records = records
        self._done = {}  # By tenant and ref.
        self._by_key = {}  # For all tenants together, as one account at a provider would be.
        self._voided = set()
        self._bounced = set()
        self._pending = set()
        self._count = 0

    def receipt_or_void(self, tenant, ref):
        """For an operator: the receipt, or else a promise that there will never be one."""
        if done := self._done.get((tenant, ref)):
            return done["id"]
        self._voided.add((tenant, ref))
        return None

    async def _answer(self, accepted):
        reader, writer = await asyncio.open_connection(sock=accepted)
        with suppress(*wire.BROKEN, asyncio.CancelledError):
            while True:
                request = await wire.read(reader)
                which = request.body["tenant"], request.body["args"]["ref"]
                if request.target == "/find":
                    status, body = self._find(which)
                else:
                    status, body = await self._act(which, request)
                wire.write(writer, f"HTTP/1.1 {status} -", {}, body)
        writer.close()

    def _find(self, which):
        if which in self._pending:
            return 200, {"status": "pending"}
        if which in self._done:
            return 200, self._done[which]
        return 402 if which in self._bounced else 404, {}

    async def _act(self, which, request):
        (tenant, ref), body = which, request.body
        throw = plan.dice(self._seed, "mood", *which, body["attempt"])
        (mood,) = throw.choices(list(_MOODS), _MOODS.values())
        if mood == "slow":  # It acts when the attempt has timed out, or is about to.
            await asyncio.sleep(plan.TIMEOUT - 0.2)
        arrival = Arrival(
            ref, body["attempt"], body["args"], time.time(), began=body.get("began", 0)
        )
        key = request.headers["idempotency-key"] if request.target == "/keyed" else None
        if key in self._by_key:
            status, reply = 200, self._by_key[key]
        elif which in self._voided or which in self._bounced:
            status, reply = 402, {}
        elif mood in _REFUSALS:
            status, reply = _REFUSALS[mood], {}
        else:
            status, reply = 500 if mood == "fail after" else 200, self._perform(body, throw)
            if which not in self._bounced:
                self._done[which] = reply | {"status": "done"}
                arrival = arrival._replace(receipt=reply["id"], charged=reply["charged"])
            if key:
                self._by_key[key] = reply
        self._records[tenant].arrivals.append(arrival)
        self.on_arrival(tenant, ref, status)
        return status, reply

    def _perform(self, body, throw):
        self._count += 1
        capability, args = body["capability"], body["args"]
        charged = args.get("amount", 0) - (capability == "refund")  # Less than was held for it.
        reply = {"id": f"re_{self._count}", "status": "done", "charged": charged}
        if capability != "payout":
            return reply
        which = body["tenant"], args["ref"]
        self._pending.add(which)
        if throw.random() < 0.15 and which not in self._done:
            self._bounced.add(which)
        # Some webhooks overtake the reply, and some lose to the look-up.
        seconds = throw.choice((0, 0.05, 0.2, 1))
        asyncio.get_running_loop().call_later(seconds, self._settle, which, reply["id"])
        return reply | {"status": "pending"}

    def _settle(self, which, receipt):
        self._pending.discard(which)
        event = "payout.bounced" if which in self._bounced else "payout.paid"
        payload = {"id": f"evt_{receipt}", "type": event, "ref": which[1], "receipt": receipt}
        self.on_payout(which[0], payload | {"timestamp": time.time()})
