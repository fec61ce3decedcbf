"""TCP proxies on loopback that forward every request, and lose or delay chosen replies."""

import asyncio
import socket
import threading
import time
from contextlib import suppress

from support.loop_thread import LoopThread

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

    def write(self, data):
        if not self.transport.is_closing():
            self.transport.write(data)


class Connection:
    """Forwards what one client and its server send each other, until either hangs up."""

    def __init__(self, fate):
        self._fate = fate
        self._sent = []
        self._broken = asyncio.Event()
        self._client = _End(self._request, self._broken)
        self._server = _End(self._reply, self._broken)

    async def forward(self, accepted, port):
        loop = asyncio.get_running_loop()
        try:
            with suppress(OSError):
                await loop.create_connection(lambda: self._server, "127.0.0.1", port)
                await loop.connect_accepted_socket(lambda: self._client, accepted)
                await self._broken.wait()
        finally:
            (self._client.transport or accepted).close()
            if self._server.transport:
                self._server.transport.close()

    def _request(self, data):
        self._sent.append(data)
        self._server.write(data)

    def _reply(self, data):
        seconds = self._fate(b"".join(self._sent), data)
        self._sent.clear()
        if seconds == LOSE:
            self._server.transport.close()
        elif seconds:
            self._server.transport.pause_reading()
            asyncio.get_running_loop().call_later(seconds, self._release, data)
        else:
            self._client.write(data)

    def _release(self, data):
        if not self._server.transport.is_closing():
            self._client.write(data)
            self._server.transport.resume_reading()


class Relay(Listener):
    """A proxy on the caller's event loop. `target()` gives the port for each new connection.

    `fate(request, reply)` is asked about each piece of a reply, with what was sent since the one
    before. It gives `LOSE`, which breaks the connection, or the seconds to hold the piece back.
    """

    def __init__(self, target, fate):
        super().__init__(lambda accepted: Connection(fate).forward(accepted, target()))


class Proxy:
    """A proxy in front of Redis that forwards a chosen write and loses its reply."""

    def __init__(self, port):
        self.lose_reply_to = []  # Each marker costs the first request that holds it its reply.
        self.lost = []
        self._thread = LoopThread()
        self._relay = self._thread.call(Relay, lambda: port, self._fate)
        self.url = f"redis://127.0.0.1:{self._relay.port}"

    def close(self):
        self._thread.run(self._relay.close())
        self._thread.close()

    def _fate(self, request, reply):
        marker = next((marker for marker in self.lose_reply_to if marker in request), None)
        if marker is None or reply.startswith(b"-NOSCRIPT"):
            return 0
        self.lose_reply_to.remove(marker)
        self.lost.append(marker)
        return LOSE


class SlowLink:
    """A server's public port. What it sends to its replicas is late; clients are not held up."""

    def __init__(self):
        self.lag = 0
        self.stall_at = None  # Replication stops at these bytes, until `flowing` is set.
        self.flowing = threading.Event()
        self.flowing.set()
        self.target = None
        self._connections = []
        self._thread = LoopThread()
        self._listener = self._thread.call(Listener, self._forward)
        self.port = self._listener.port

    def lose_replication(self):
        """Makes sure that what is on its way to the replicas never arrives."""
        self._thread.call(lambda: [each.hang_up() for each in self._connections if each.delivery])

    def cut(self):
        self._thread.call(lambda: [each.hang_up() for each in self._connections])

    def close(self):
        self._thread.run(self._listener.close())
        self._thread.close()

    async def _forward(self, accepted):
        self._connections.append(connection := _SlowConnection(self))
        try:
            await connection.forward(accepted, self.target)
        finally:
            self._connections.remove(connection)
            connection.hang_up()


class _SlowConnection(Connection):
    def __init__(self, link):
        super().__init__(lambda request, reply: 0)
        self.delivery = None  # This task starts when the client shows itself to be a replica.
        self._link = link
        self._late = asyncio.Queue()

    def hang_up(self):
        self._broken.set()
        if self.delivery:
            self.delivery.cancel()

    def _request(self, data):
        if not self.delivery and b"PSYNC" in data:
            self.delivery = asyncio.create_task(self._deliver())
        super()._request(data)

    def _reply(self, data):
        if self.delivery:
            self._late.put_nowait((time.monotonic() + self._link.lag, data))
        else:
            super()._reply(data)

    async def _deliver(self):
        while True:
            due, data = await self._late.get()
            await asyncio.sleep(due - time.monotonic())
            if self._link.stall_at and self._link.stall_at in data:
                self._link.flowing.clear()
            while not self._link.flowing.is_set():
                await asyncio.sleep(0.01)
            super()._reply(data)
