"""What a command sees while it decides, and the record of what its decision rested on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from ..ledger.events.bodies import Body, body_key
from ..ledger.events.envelope import Draft, Fact
from ..ledger.store.indexes import Item, parse_member
from ..ledger.store.log import Snapshot, counter_field, parse_count, parse_state, split_count
from . import kinds

_NEW = (0, None)


class Wants:
    """What to load before deciding."""

    def __init__(self) -> None:
        self.fields: set[str] = set()
        self.bodies: set[str] = set()
        self.guesses: dict[str, tuple[int, Any]] = {}
        self.counters: set[str] = set()
        self.indexes: dict[str, int] = {}

    def state(self, subject: str) -> None:
        self.fields.add(subject)

    def likely_new(self, subject: str) -> None:
        self.guesses[subject] = _NEW

    def likely(self, subject: str, version: int, state: Any) -> None:
        self.guesses[subject] = version, state

    def counter(self, name: str) -> None:
        self.counters.add(counter_field(name))

    def latest(self, index: str, most: int) -> None:
        self.indexes[index] = max(most, self.indexes.get(index, 0))


class NotLoaded(Exception):
    """A command looked at something that was not loaded. It is loaded, and decided again."""

    def __init__(self, want: Callable[[Wants], None]) -> None:
        self.want = want


class Command(Protocol):
    def wants(self, wants: Wants, about_now_us: int) -> None:
        """Names what `decide` is likely to read. Leaving something out costs a round trip."""

    def decide(self, view: "View") -> Sequence[Draft]:
        """Pure: it may be called again. It raises a CounterfoilError to turn the command down."""


class Board:
    """One snapshot, with the changes of the commands decided on it so far laid over it."""

    def __init__(
        self,
        snapshot: Snapshot,
        indexes: Mapping[str, int],
        guesses: Mapping[str, tuple[int, Any]],
        *,
        guessed: bool,
        config_digest: str = "",
    ) -> None:
        """`guesses` stand in for states. With `guessed`, the time and counters are guesses too."""
        self.snapshot = snapshot
        self.guessed = guessed
        self.config_digest = config_digest
        self.guesses = guesses
        self.states = dict(guesses)  # A version below 0: not yet committed.
        self.counts: dict[str, int] = {}
        self.uncommitted_counters: set[str] = set()
        self.bodies = snapshot.bodies
        self.indexes = {
            index: (most, items)
            for (index, most), items in zip(indexes.items(), snapshot.ranges, strict=True)
        }

    def _field(self, field: str) -> bytes | None:
        try:
            return self.snapshot.fields[field]
        except KeyError:
            raise NotLoaded(lambda wants: wants.fields.add(field)) from None

    def state(self, subject: str) -> tuple[int, Any]:
        if (known := self.states.get(subject)) is None:
            if (stored := self._field(subject)) is None:
                return _NEW
            version, payload = parse_state(stored)
            known = self.states[subject] = version, kinds.decode(subject, payload)
        return known

    def count(self, field: str) -> int:
        if (count := self.counts.get(field)) is None:
            count = self.counts[field] = parse_count(self._field(field))
        return count

    def add(self, field: str, delta: int) -> None:
        if field in self.snapshot.fields:
            self.counts[field] = self.count(field) + delta
            self.uncommitted_counters.add(field)

    def add_members(self, members: Sequence[str]) -> None:
        for member in members:
            if loaded := self.indexes.get(member.partition(" ")[0]):
                loaded[1].insert(0, parse_member(member.encode()))


class View:
    """One command's reads. The commit is refused as stale if any no longer holds."""

    __slots__ = ("_assumed", "_board", "guards", "now_us", "provisional", "states", "versions")

    def __init__(self, board: Board, now_us: int) -> None:
        self._board = board
        self._assumed: dict[str, Any] = {}  # States, counters' changes and bodies, by their keys.
        self.now_us = now_us
        self.states: dict[str, Any] = {}  # After the commit: as the command left them.
        self.versions: list[str | int] = []
        self.guards: list[tuple[Sequence[str], int, int, bool]] = []
        self.provisional = board.guessed  # Only a commit can show that what it saw is true.

    def state(self, subject: str) -> Any:
        if subject not in self.states:
            version, self.states[subject] = self._board.state(subject)
            self.versions += (subject, version)
            self.provisional |= version < 0 or subject in self._board.guesses
        return self._assumed.get(subject, self.states[subject])

    def revision(self, subject: str) -> int:
        """The seq of the subject's latest event. Below 0 if that event is in this same batch."""
        self.state(subject)
        return int(self.versions[self.versions.index(subject) + 1])

    @property
    def config_digest(self) -> str:
        """The digest of the config that this process decides under, or "" if it has none."""
        return self._board.config_digest

    def assume(self, events: Sequence[Draft]) -> None:
        """For a command made of several: later reads see these events, which it must return."""
        for type_, subject, actor, data, body in events:
            digest = body.digest() if body else ""
            fact = Fact(type_, subject, actor, data, digest)
            self._assumed[subject] = kinds.evolve(self.state(subject), fact)
            self._assumed[body_key(digest)] = body
            for name, delta in data.get("counts", {}).items():
                field = counter_field(name)
                self._assumed[field] = self._assumed.get(field, 0) + delta

    def assume_only(self, events: Sequence[Draft]) -> None:
        self._assumed.clear()
        self.assume(events)

    def before(self, subject: str) -> Any:
        """The state as it was loaded, whatever has been assumed."""
        self.state(subject)
        return self.states[subject]

    def body(self, key: str) -> Body | None:
        """None if it has been erased."""
        try:
            body: Body | None = self._assumed.get(key) or self._board.bodies[key]
        except KeyError:
            raise NotLoaded(lambda wants: wants.bodies.add(key)) from None
        return body

    def latest(self, index: str, most: int) -> list[Item]:
        """The newest items of an index that only grows. The commit does not check this read."""
        loaded, items = self._board.indexes.get(index, (0, []))
        if loaded < most:
            raise NotLoaded(lambda wants: wants.latest(index, most))
        return items[:most]

    def count(self, *counters: str) -> int:
        """The sum of counters, as a figure to report. Decisions rest on `fits`."""
        fields = [counter_field(name) for name in counters]
        if self._board.guessed:
            raise NotLoaded(lambda wants: wants.fields.update(fields))
        return sum(self._board.count(field) + self._assumed.get(field, 0) for field in fields)

    def fits(self, amount: int, limit: int, *counters: str) -> bool:
        """Whether the counters' sum has room for an amount.

        The commit checks that this answer still holds, not that the counters are unchanged, so
        any number of writers can share a counter without making each other stale.
        """
        fields = [counter_field(name) for name in counters]
        if self._assumed:
            amount += sum(self._assumed.get(field, 0) for field in fields)
        answer = sum(map(self._board.count, fields)) <= limit - amount
        self.guards.append((fields, *split_count(limit - amount), answer))
        self.provisional |= not self._board.uncommitted_counters.isdisjoint(fields)
        return answer
