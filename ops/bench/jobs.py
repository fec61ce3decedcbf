"""The work that is measured. Every system runs these same functions.

The peers import this file as a top-level module, so it must not import Counterfoil.
"""

import asyncio
import os
import random
import time
from functools import cache
from hashlib import sha256
from typing import Any

import httpx

RECEIVER = "BENCH_RECEIVER"
WAIT_SECONDS = 0.05
WORDS = (
    "my order came late and the box was open so I would like a refund please of course let me "
    "look that up for you can you tell me which card it went on yes thanks it should be back in "
    "five days is there anything else we could help with today no that is all goodbye"
)


def args_of(order: int) -> dict[str, int]:
    return {"order": order, "amount": 20}


def id_of(prefix: str, number: int) -> str:
    return f"{prefix}_{sha256(f'{prefix}{number}'.encode()).hexdigest()[:32]}"


def refund_args(order: int) -> dict[str, Any]:
    """They take about 500 bytes."""
    return args_of(order) | {
        "payment": id_of("pi", order),
        "customer": {"id": id_of("cus", order), "email": f"customer-{order}@example.com"},
        "reason": "damaged",
        "note": " ".join(random.Random(order).choices(WORDS.split(), k=64)),
    }


def args_for(job: str, order: int) -> dict[str, Any]:
    if job != "realistic":
        return args_of(order)
    args = refund_args(order)
    args["customer"] |= {"risk": order % 100 / 100, "lifetime_value": 1234.56}
    return args | {"amount": 19.99}


@cache
def http_client() -> httpx.Client:
    return httpx.Client(trust_env=False, timeout=30)


@cache
def _async_http_client() -> httpx.AsyncClient:
    return httpx.AsyncClient(trust_env=False, timeout=30)


def nothing(args: dict[str, Any]) -> None:
    pass


async def nothing_async(args: dict[str, Any]) -> None:
    pass


def realistic(args: dict[str, Any]) -> dict[str, Any]:
    return {"id": f"re_{args['payment'][3:]}", "status": "succeeded", "amount": args["amount"]}


async def realistic_async(args: dict[str, Any]) -> dict[str, Any]:
    return realistic(args)


def wait(args: dict[str, Any]) -> None:
    time.sleep(WAIT_SECONDS)


async def wait_async(args: dict[str, Any]) -> None:
    await asyncio.sleep(WAIT_SECONDS)


def post(args: dict[str, Any]) -> Any:
    return http_client().post(os.environ[RECEIVER], json=args).raise_for_status().json()


async def post_async(args: dict[str, Any]) -> Any:
    reply = await _async_http_client().post(os.environ[RECEIVER], json=args)
    return reply.raise_for_status().json()


def slow_post(args: dict[str, Any]) -> None:
    """A kill is as likely to come before the effect as after it."""
    wait(args)
    post(args)
    wait(args)


async def slow_post_async(args: dict[str, Any]) -> None:
    await wait_async(args)
    await post_async(args)
    await wait_async(args)


ASYNC = (nothing_async, realistic_async, wait_async, post_async, slow_post_async)
