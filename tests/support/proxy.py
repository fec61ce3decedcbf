"""A TCP proxy in front of Redis that forwards a chosen write and loses its reply."""

import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, port):
        self.lose_reply_to = []  # Each marker costs the first request that holds it its reply.
        self.lost = []
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        _hang_up(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._port))
                doomed = []
                for pump in (self._requests, self._replies):
                    threading.Thread(
                        target=pump, args=(client, server, doomed), daemon=True
                    ).start()

    def _requests(self, client, server, doomed):
        with suppress(OSError):
            while data := client.recv(1 << 20):
                doomed += [marker for marker in self.lose_reply_to if marker in data]
                server.sendall(data)
        _hang_up(client, server)

    def _replies(self, client, server, doomed):
        with suppress(OSError):
            while data := server.recv(1 << 20):
                if doomed and not data.startswith(b"-NOSCRIPT"):
                    self.lose_reply_to.remove(doomed[0])
                    self.lost.append(doomed[0])
                    break
                doomed.clear()
                client.sendall(data)
        _hang_up(client, server)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
