"""A loopback receiver that costs little, and keeps its own count of each order that it is sent."""

import asyncio
import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from typing import Any

import httptools
import orjson
import uvloop

from ...workers import Receipt, Retry
from . import jobs
from .children import first_line, spawn

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


class Receiver:
    def __init__(self, exits: ExitStack) -> None:
        process = spawn(exits, [sys.executable, "-P", "-m", __name__], stdout=subprocess.PIPE)
        self.url = f"http://127.0.0.1:{int(first_line(process))}/"

    def counts(self) -> Counter[int]:
        return _counts(self.url)


def _counts(url: str) -> Counter[int]:
    return Counter(dict(jobs.http_client().get(url).json()))


def look_up(args: dict[str, Any]) -> Receipt:
    """This is the `reconcile` handler of the kill test."""
    if not _counts(os.environ[jobs.RECEIVER])[args["order"]]:
        raise Retry("The receiver has no such order.")
    return Receipt(id=f"re_{args['order']}")


class _Tallier(asyncio.Protocol):
    """A request with a body is an effect; one without asks for the counts."""

    def __init__(self, counts: Counter[int]) -> None:
        self._counts = counts
        self._parser = httptools.HttpRequestParser(self)
        self._body = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        body, self._body = self._body, b""
        if body:
            order = orjson.loads(body)["order"]
            self._counts[order] += 1
            reply = b'{"id":"re_%d"}' % order
        else:
            reply = orjson.dumps(list(self._counts.items()))
        self._transport.write(_HEAD % len(reply) + reply)


async def _serve() -> None:
    counts: Counter[int] = Counter()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Tallier(counts), "127.0.0.1", 0, backlog=2_048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # It returns once the benchmark has gone.


if __name__ == "__main__":
    uvloop.run(_serve())
