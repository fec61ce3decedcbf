"""TCP proxies on loopback that forward every request, and lose or delay chosen replies."""

import asyncio
import threading
from contextlib import suppress

LOSE = -1


class Relay:
    """Runs on the caller's event loop. `target()` gives the port for each new connection.

    `fate(request, reply)` is asked about each piece of a reply, with what was sent since the one
    before. It gives `LOSE`, which breaks the connection, or the seconds to hold the piece back.
    """

    def __init__(self, target, fate):
        self._target = target
        self._fate = fate
        self._links = set()

    async def start(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, backlog=1024)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def close(self):
        self._server.close()
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    def _accept(self, reader, writer):
        link = asyncio.create_task(self._link(reader, writer))
        self._links.add(link)
        link.add_done_callback(self._links.discard)

    async def _link(self, from_client, to_client):
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target())
        except OSError:
            to_client.close()
            return
        sent = []
        requests = asyncio.create_task(self._requests(from_client, to_server, sent))
        try:
            with suppress(OSError):
                await self._replies(from_server, to_client, sent)
        finally:
            requests.cancel()
            to_client.close()
            to_server.close()

    async def _requests(self, from_client, to_server, sent):
        with suppress(OSError):
            while (data := await from_client.read(1 << 20)) and not to_server.is_closing():
                sent.append(data)
                to_server.write(data)
        to_server.close()

    async def _replies(self, from_server, to_client, sent):
        while data := await from_server.read(1 << 20):
            seconds = self._fate(b"".join(sent), data)
            sent.clear()
            if seconds > 0:
                await asyncio.sleep(seconds)
            if seconds == LOSE or to_client.is_closing():
                return
            to_client.write(data)


class Proxy:
    """In front of Redis, on a thread of its own: forwards a chosen write and loses its reply."""

    def __init__(self, port):
        self.lose_reply_to = []  # Each marker costs the first request that holds it its reply.
        self.lost = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._relay = self._run(Relay(lambda: port, self._fate).start())
        self.url = f"redis://127.0.0.1:{self._relay.port}"

    def close(self):
        self._run(self._relay.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _fate(self, request, reply):
        marker = next((marker for marker in self.lose_reply_to if marker in request), None)
        if marker is None or reply.startswith(b"-NOSCRIPT"):
            return 0
        self.lose_reply_to.remove(marker)
        self.lost.append(marker)
        return LOSE
