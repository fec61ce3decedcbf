"""A load generator that costs little: requests are built beforehand and written as they are."""

import asyncio
import time
from collections.abc import Iterator, Sequence

import httptools
import uvloop

CONNECTIONS = 64


class _Sender(asyncio.Protocol):
    """Sends its next request as soon as the last one is answered."""

    def __init__(self, requests: Iterator[bytes]) -> None:
        self.finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._requests = requests
        self._parser = httptools.HttpResponseParser(self)
        self._transport: asyncio.Transport

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport
        self._send_next()

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 300:
            self.finished.set_exception(RuntimeError(f"The server answered {status}."))
        else:
            self._send_next()

    def _send_next(self) -> None:
        if request := next(self._requests, None):
            self._transport.write(request)
        else:
            self.finished.set_result(None)
            self._transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.finished.done():
            self.finished.set_exception(RuntimeError("The server hung up."))


def requests_a_second(port: int, requests: Sequence[bytes]) -> float:
    """Raises unless every request gets a 2xx."""

    async def send_all() -> float:
        loop, shared, started = asyncio.get_running_loop(), iter(requests), time.perf_counter()
        senders = []
        for _ in range(CONNECTIONS):
            _, sender = await loop.create_connection(lambda: _Sender(shared), "127.0.0.1", port)
            senders.append(sender)
        await asyncio.gather(*(sender.finished for sender in senders))
        return len(requests) / (time.perf_counter() - started)

    return uvloop.run(send_all())
