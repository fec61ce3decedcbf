"""The work that is measured. Every system runs these same functions.

The peers import this file as a top-level module, so it must not import Counterfoil.
"""

import asyncio
import os
import time
from functools import cache
from typing import Any

import httpx

RECEIVER = "BENCH_RECEIVER"
WAIT_SECONDS = 0.05


def args_of(order: int) -> dict[str, int]:
    return {"order": order, "amount": 20}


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


async def refund(args: dict[str, Any]) -> dict[str, Any]:
    return {"id": f"re_{args['payment'][3:]}", "status": "succeeded", "amount": args["amount"]}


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


ASYNC = (nothing_async, wait_async, post_async, slow_post_async)
