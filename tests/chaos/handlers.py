"""The Python handler and the look-up that the workers run."""

import os
import time

from chaos import wire
from counterfoil.workers import Failed, Receipt, Retry


async def _ask(path, args, ctx):
    facts = {"tenant": ctx.tenant, "capability": ctx.capability, "attempt": ctx.attempt}
    body = facts | {"args": args, "began": time.time()}
    return await wire.post(int(os.environ["CHAOS_RECEIVER_PORT"]), path, body)


def _receipt(status, body):
    if status == 402:
        raise Failed("Declined.")
    if status in (404, 429):
        raise Retry("The receiver has not done it.")
    if status != 200:
        raise RuntimeError(f"HTTP {status}")
    if body["status"] == "pending":
        return None
    return Receipt(id=body["id"], usage={"usd": body["charged"]})


async def refund(args, ctx):
    return _receipt(*await _ask("/plain", args, ctx))


async def find(args, ctx):
    return _receipt(*await _ask("/find", args, ctx))
