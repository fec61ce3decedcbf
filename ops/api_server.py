"""The server behind `serve` and `up`: the API, the console, health and metrics on one port."""

import socket
from collections.abc import Sequence

from ..producers.api import create_app
from ..projections.ledger import Ledger
from .console.routes import add_console
from .http.limits import Limits, WaitingRoom
from .http.server import Server
from .monitoring.health import WorkerCheck
from .monitoring.routes import monitored


class ApiServer(Server):
    """`workers` has a health check for each worker that this process runs."""

    def __init__(
        self,
        ledger: Ledger,
        listener: socket.socket,
        workers: Sequence[WorkerCheck] = (),
        limits: Limits | None = None,
    ) -> None:
        self.app = create_app(ledger)
        add_console(self.app)
        room = WaitingRoom(limits or Limits())
        super().__init__(monitored(self.app, ledger, workers, room), listener, room)

    def stop(self) -> None:
        """Requests in hand are answered first. Streams and waits end now."""
        self.app.state.closing.set()
        super().stop()
