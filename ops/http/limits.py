"""How much of a server's time and memory its senders may hold, and who gives way at a limit."""

import resource
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final, Literal, Protocol, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

MIB: Final = 2**20

Reason = Literal["timeout", "memory", "connections", "headers", "pipelining", "malformed"]

_WAITING_CONNECTIONS: Final = 4_096


def allow_more_open_files() -> None:
    """Many systems start a process with a limit of 1,024, and leave it to a server to raise it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * _WAITING_CONNECTIONS
    if 0 <= soft < wanted:  # A negative limit is no limit.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < wanted else wanted, hard))


def _waiting_connections() -> int:
    """Half of the process's file descriptors are kept for requests in hand and for the store."""
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(soft // 2, _WAITING_CONNECTIONS) if soft >= 0 else _WAITING_CONNECTIONS


@dataclass(frozen=True)
class Limits:
    """Each time is for the whole step, so sending a byte now and then does not extend it."""

    header_seconds: float = 10
    body_seconds: float = 50
    # Load balancers keep idle connections for less than this, so they never reuse a closed one.
    idle_seconds: float = 75
    header_bytes: int = 64 * 1024
    unverified_bytes: int = 128 * MIB
    # A larger request may fill only three quarters of `unverified_bytes`. Large ones can wait
    # a while for their turn to be read, and must leave room for ordinary ones meanwhile.
    ordinary_bytes: int = MIB
    waiting_connections: int = field(default_factory=_waiting_connections)


class Sender(Protocol):
    """A connection on which the server waits for the other side."""

    @property
    def arriving_bytes(self) -> int: ...

    def drop(self, reason: Reason) -> None:
        """Ends the wait, and releases the sender's bytes at once."""


class WaitingRoom:
    """One listener's idle connections and unfinished requests, and all its unverified bytes.

    At a limit, whoever has kept the server waiting longest gives way. An ordinary delivery
    arrives in a moment, so it is the last to go, whatever the size or number of the others.
    """

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.unverified_bytes = 0
        self.bytes_for_large = limits.unverified_bytes * 3 // 4
        # The times are on the event loop's clock, and in the order in which the waits began.
        self.deadlines: dict[Sender, float] = {}
        self.dropped: Counter[Reason] = Counter()

    def begin_wait(self, sender: Sender, deadline: float) -> None:
        self.deadlines.pop(sender, None)
        self.deadlines[sender] = deadline
        while len(self.deadlines) > self.limits.waiting_connections:
            oldest = next(iter(self.deadlines))
            del self.deadlines[oldest]
            oldest.drop("connections")

    def make_room(self, sender: Sender, more: int) -> bool:
        """Drops older requests to make room for `more` bytes. Returns whether they fit."""
        large = sender.arriving_bytes + more > self.limits.ordinary_bytes
        limit = self.bytes_for_large if large else self.limits.unverified_bytes
        if self.unverified_bytes + more > limit:
            # A little more is freed than is needed, or a flood would cost a search for each read.
            enough = limit - limit // 32 - more
            for other in list(self.deadlines):
                if other is sender or self.unverified_bytes <= enough:
                    break
                if other.arriving_bytes:
                    other.drop("memory")
        return self.unverified_bytes + more <= limit

    def drop_overdue(self, now: float) -> None:
        for sender in [sender for sender, deadline in self.deadlines.items() if deadline <= now]:
            if self.deadlines.pop(sender, None) is not None:
                sender.drop("timeout")

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "counterfoil_http_unverified_bytes",
            "Memory held for requests whose sender is not yet known.",
            self.unverified_bytes,
        )
        yield GaugeMetricFamily(
            "counterfoil_http_waiting_connections",
            "Connections that are idle, or whose request has not all arrived.",
            len(self.deadlines),
        )
        dropped = CounterMetricFamily(
            "counterfoil_http_dropped_requests", "Requests dropped at a limit.", labels=["reason"]
        )
        for reason in get_args(Reason):
            dropped.add_metric([reason], self.dropped[reason])
        yield dropped
