"""Runs uvicorn on a socket that is bound beforehand, so that a busy port is a plain error."""

import asyncio
import errno
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Final

import uvicorn
from starlette.types import ASGIApp

from ...ledger.errors import InputError
from .connection import LimitedProtocol
from .limits import WaitingRoom

_BACKLOG: Final = 2_048
_GRACE_SECONDS = 10


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address[:2], family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} of {host} is in use. Stop what is there, or choose another --port."
            ) from None
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host}, port {port}: {cause}. Check --host and --port."
        ) from None


def settings(app: ASGIApp, protocol: Any = "httptools") -> uvicorn.Config:
    return uvicorn.Config(
        app,
        interface="asgi3",
        http=protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    """Make and run it on the ledger's event loop. Callers queue at the socket until it runs."""

    def __init__(self, app: ASGIApp, listener: socket.socket, room: WaitingRoom) -> None:
        super().__init__(settings(app, partial(LimitedProtocol, room)))
        self.room = room
        self._listener = listener
        self.url = url_of(listener)
        logging.getLogger("uvicorn").handlers = logging.getLogger("counterfoil").handlers

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The command handles signals, since it has more than this server to stop.

    async def on_tick(self, counter: int) -> bool:
        """uvicorn calls it ten times a second, which is cheaper than a timer for each request."""
        self.room.drop_overdue(asyncio.get_running_loop().time())
        return await super().on_tick(counter)

    async def answer_until_stopped(self) -> None:
        await self.serve([self._listener])

    def stop(self) -> None:
        self.should_exit = True
