"""A driver's command line: `python -m drivers.on_PEER ROLE URL SETTINGS`.

A worker prints a line when it is ready. A submitter then answers each line of JSON with another.
Both end when their standard input closes, so neither can outlive the benchmark.
"""

import asyncio
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

POLL_SECONDS = 0.005
BATCH = 100
KEEP_RESULTS_SECONDS = 3_600


def say(answer: object) -> None:
    os.write(1, json.dumps(answer).encode() + b"\n")


async def in_lanes(lanes: int, work: Callable[[Any], Awaitable[Any]], items: Iterable[Any]) -> None:
    """Does the work for every item, with at most `lanes` of them in hand at once."""
    shared = iter(items)

    async def lane() -> None:
        for item in shared:
            await work(item)

    await asyncio.gather(*(lane() for _ in range(lanes)))


def follow_parent() -> None:
    """Kills this process's group once the benchmark's end of standard input has closed."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def main(work: Callable[..., None], submitter: Callable[..., Any]) -> None:
    role, url, settings = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    if role == "work":
        work(url, **settings)
        return
    peer = submitter(url, **settings)
    say("ready")
    for line in sys.stdin:
        verb, *arguments = json.loads(line)
        started = time.perf_counter()
        value = getattr(peer, verb)(*arguments)
        say({"value": value, "seconds": time.perf_counter() - started})
    os._exit(0)  # A peer's own threads would keep the process alive.
