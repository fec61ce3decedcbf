"""TCP proxies on loopback that forward every request, and lose or delay chosen replies."""

import asyncio
import socket
import threading
from contextlib import suppress

LOSE = -1


class Listener:
    """Takes every waiting connection at once. uvloop takes one a turn, and falls behind if busy."""

    def __init__(self, serve):
        self._serve = serve
        self._tasks = set()
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._socket.setblocking(False)
        self.port = self._socket.getsockname()[1]
        asyncio.get_running_loop().add_reader(self._socket.fileno(), self._accept)

    def _accept(self):
        with suppress(BlockingIOError, ConnectionError):
            while True:
                accepted, _ = self._socket.accept()
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                task = asyncio.create_task(self._serve(accepted))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    async def close(self):
        asyncio.get_running_loop().remove_reader(self._socket.fileno())
        self._socket.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


class _End(asyncio.Protocol):
    def __init__(self, on_data, broken):
        self.transport = None
        self.data_received = on_data
        self._broken = broken

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        self._broken.set()


class Relay(Listener):
    """Runs on the caller's event loop. `target()` gives the port for each new connection.

    `fate(request, reply)` is asked about each piece of a reply, with what was sent since the one
    before. It gives `LOSE`, which breaks the connection, or the seconds to hold the piece back.
    """

    def __init__(self, target, fate):
        super().__init__(self._link)
        self._target = target
        self._fate = fate

    async def _link(self, accepted):
        loop, broken, sent = asyncio.get_running_loop(), asyncio.Event(), []

        def request(data):
            sent.append(data)
            if not server.transport.is_closing():
                server.transport.write(data)

        def reply(data):
            seconds = self._fate(b"".join(sent), data)
            sent.clear()
            if seconds == LOSE:
                server.transport.close()
            elif seconds:
                server.transport.pause_reading()
                loop.call_later(seconds, release, data)
            elif not client.transport.is_closing():
                client.transport.write(data)

        def release(data):
            if not client.transport.is_closing() and not server.transport.is_closing():
                client.transport.write(data)
                server.transport.resume_reading()

        client, server = _End(request, broken), _End(reply, broken)
        try:
            with suppress(OSError):
                await loop.create_connection(lambda: server, "127.0.0.1", self._target())
                await loop.connect_accepted_socket(lambda: client, accepted)
                await broken.wait()
        finally:
            (client.transport or accepted).close()
            if server.transport:
                server.transport.close()


class Proxy:
    """In front of Redis, on a thread of its own: forwards a chosen write and loses its reply."""

    def __init__(self, port):
        self.lose_reply_to = []  # Each marker costs the first request that holds it its reply.
        self.lost = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._relay = self._run(self._open(port))
        self.url = f"redis://127.0.0.1:{self._relay.port}"

    def close(self):
        self._run(self._relay.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _open(self, port):
        return Relay(lambda: port, self._fate)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _fate(self, request, reply):
        marker = next((marker for marker in self.lose_reply_to if marker in request), None)
        if marker is None or reply.startswith(b"-NOSCRIPT"):
            return 0
        self.lose_reply_to.remove(marker)
        self.lost.append(marker)
        return LOSE
