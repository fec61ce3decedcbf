"""What a command sees while it decides, and the record of what its decision rested on."""

from collections.abc import Sequence
from typing import Any, Protocol

from ..ledger.bodies import Body
from ..ledger.events import Draft
from ..ledger.log import Snapshot, counter_field, parse_count, parse_state, split_count
from . import fold


class Wants:
    """What to load before deciding."""

    def __init__(self) -> None:
        self.fields: set[str] = set()
        self.bodies: set[str] = set()
        self.new_subjects: set[str] = set()
        self.counters: set[str] = set()

    def state(self, subject: str) -> None:
        self.fields.add(subject)

    def likely_new(self, subject: str) -> None:
        self.new_subjects.add(subject)

    def counter(self, name: str) -> None:
        self.counters.add(counter_field(name))


class NotLoaded(Exception):
    """A command looked at something that was not loaded. It is loaded, and decided again."""

    def __init__(self, *, field: str = "", body: str = "") -> None:
        self.field, self.body = field, body


class Command(Protocol):
    def wants(self, wants: Wants, about_now_us: int) -> None:
        """Names what `decide` is likely to read. Leaving something out costs a round trip."""

    def decide(self, view: "View") -> Sequence[Draft]:
        """Pure: it may be called again. It raises a CounterfoilError to turn the command down."""


class Board:
    """One snapshot, with the changes of the commands decided on it so far laid over it."""

    def __init__(self, snapshot: Snapshot, *, guessed: bool) -> None:
        self.snapshot = snapshot
        self.guessed = guessed
        self.states: dict[str, tuple[int, Any]] = {}  # A version below 0: not yet committed.
        self.counts: dict[str, int] = {}
        self.uncommitted_counters: set[str] = set()
        self.bodies = snapshot.bodies

    def _field(self, field: str) -> bytes | None:
        try:
            return self.snapshot.fields[field]
        except KeyError:
            raise NotLoaded(field=field) from None

    def state(self, subject: str) -> tuple[int, Any]:
        if (known := self.states.get(subject)) is None:
            if (stored := self._field(subject)) is None:
                return 0, None
            version, payload = parse_state(stored)
            known = self.states[subject] = version, fold.decode(subject, payload)
        return known

    def count(self, field: str) -> int:
        if (count := self.counts.get(field)) is None:
            count = self.counts[field] = parse_count(self._field(field))
        return count

    def add(self, field: str, delta: int) -> None:
        if field in self.snapshot.fields:
            self.counts[field] = self.count(field) + delta
            self.uncommitted_counters.add(field)


class View:
    """One command's reads. The commit is refused as stale if any no longer holds."""

    __slots__ = ("_board", "guards", "now_us", "provisional", "states", "versions")

    def __init__(self, board: Board, now_us: int) -> None:
        self._board = board
        self.now_us = now_us
        self.states: dict[str, Any] = {}  # After the commit: as the command left them.
        self.versions: list[str | int] = []
        self.guards: list[tuple[Sequence[str], int, int, bool]] = []
        self.provisional = board.guessed  # Only a commit can show that what it saw is true.

    def state(self, subject: str) -> Any:
        if subject not in self.states:
            version, self.states[subject] = self._board.state(subject)
            self.versions += (subject, version)
            self.provisional |= version < 0
        return self.states[subject]

    def body(self, key: str) -> Body | None:
        """None if it has been erased."""
        try:
            return self._board.bodies[key]
        except KeyError:
            raise NotLoaded(body=key) from None

    def count(self, *counters: str) -> int:
        """The sum of counters, as a figure to report. Decisions rest on `fits`."""
        if self._board.guessed:
            raise NotLoaded(field=counter_field(counters[0]))
        return sum(self._board.count(counter_field(name)) for name in counters)

    def fits(self, amount: int, limit: int, *counters: str) -> bool:
        """Whether the counters' sum has room for an amount.

        The commit checks that this answer still holds, not that the counters are unchanged, so
        any number of writers can share a counter without making each other stale.
        """
        fields = [counter_field(name) for name in counters]
        answer = sum(map(self._board.count, fields)) <= limit - amount
        self.guards.append((fields, *split_count(limit - amount), answer))
        self.provisional |= not self._board.uncommitted_counters.isdisjoint(fields)
        return answer
