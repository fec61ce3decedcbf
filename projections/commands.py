"""What a command is, and what it sees while it decides.

A command is a pure rule: it reads states and counters through a `View`, and returns events. The
view notes each read, so that the commit can check that the decision is still right.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..ledger.events.bodies import Body, body_key
from ..ledger.events.envelope import Draft, Fact
from ..ledger.store.indexes import Item, parse_member
from ..ledger.store.log import Snapshot, counter_field, parse_count, parse_state, split_count

_NEW = (0, None)


class Command(Protocol):
    def wants(self, wants: "Wants", about_now_us: int) -> None:
        """Names what `decide` is likely to read. Leaving something out costs a round trip."""

    def decide(self, view: "View") -> Sequence[Draft]:
        """Returns the events to commit, or raises a CounterfoilError to turn the command down.

        It must have no effect of its own, since it is called again if the state changes meanwhile.
        """


@dataclass(slots=True)
class SubjectCommand:
    """The base of a command that reads the state of one subject."""

    subject: str

    def wants(self, wants: "Wants", about_now_us: int) -> None:
        wants.state(self.subject)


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
    """A command read something that was not loaded. The writer loads it, and decides again."""

    def __init__(self, want: Callable[[Wants], None]) -> None:
        self.want = want


class Kinds(Protocol):
    """The module `kinds`. It is passed in, since the states that it lists have commands too."""

    def decode(self, subject: str, payload: bytes) -> Any: ...
    def evolve(self, state: Any, fact: Fact) -> Any: ...


class RoundState:
    """A snapshot of the store, plus the changes of the commands that were decided on it so far."""

    def __init__(
        self,
        kinds: Kinds,
        snapshot: Snapshot,
        indexes: Mapping[str, int] = {},
        guesses: Mapping[str, tuple[int, Any]] = {},
        *,
        guessed: bool = False,
        config_digest: str = "",
    ) -> None:
        """`guesses` stand in for states. With `guessed`, the time and counters are guesses too."""
        self.kinds = kinds
        self.snapshot = snapshot
        self.guessed = guessed
        self.config_digest = config_digest
        self.guesses = guesses
        self.states = dict(guesses)  # A version below 0 marks a state that is not yet committed.
        self.counts: dict[str, int] = {}
        self.uncommitted_counters: set[str] = set()
        self.bodies = snapshot.bodies
        self.indexes = {
            index: (most, items)
            for (index, most), items in zip(indexes.items(), snapshot.ranges, strict=False)
        }

    def require_known(self, name: str) -> None:
        """Fails the command if it reads a field or an index that history could not give."""
        if fault := self.snapshot.unknown.get(name):
            raise fault

    def _field(self, field: str) -> bytes | None:
        if self.snapshot.unknown:
            self.require_known(field)
        try:
            return self.snapshot.fields[field]
        except KeyError:
            raise NotLoaded(lambda wants: wants.fields.add(field)) from None

    def state(self, subject: str) -> tuple[int, Any]:
        if (known := self.states.get(subject)) is None:
            if (stored := self._field(subject)) is None:
                return _NEW
            version, payload = parse_state(stored)
            known = self.states[subject] = version, self.kinds.decode(subject, payload)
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
    """One command's reads. If any of them no longer holds, the commit is refused as stale."""

    __slots__ = ("_assumed", "_round", "guards", "now_us", "provisional", "states", "versions")

    def __init__(self, round_: RoundState, now_us: int) -> None:
        self._round = round_
        self._assumed: dict[str, Any] = {}  # The states, counts and bodies that `assume` added.
        self.now_us = now_us
        self.states: dict[str, Any] = {}  # After the commit, these are as the command left them.
        self.versions: list[str | int] = []
        self.guards: list[tuple[Sequence[str], int, int, bool]] = []
        # A provisional view has seen a guess or an uncommitted change, so no caller may be
        # answered from it until a commit has confirmed it.
        self.provisional = round_.guessed

    def state(self, subject: str) -> Any:
        if subject not in self.states:
            version, self.states[subject] = self._round.state(subject)
            self.versions += (subject, version)
            self.provisional |= version < 0 or subject in self._round.guesses
        return self._assumed.get(subject, self.states[subject])

    def revision(self, subject: str) -> int:
        """Returns the seq of the subject's latest event. It is below 0 if not yet committed."""
        self.state(subject)
        return int(self.versions[self.versions.index(subject) + 1])

    @property
    def config_digest(self) -> str:
        """The digest of the config that this process decides under, or "" if it has none."""
        return self._round.config_digest

    def include(self, command: Command) -> Sequence[Draft]:
        """Decides another command for the same commit. The caller must return its events too."""
        self.assume(events := command.decide(self))
        return events

    def assume(self, events: Sequence[Draft]) -> None:
        """Makes later reads see these events, which the command must then return."""
        for event in events:
            fact = event.fact()
            self._assumed[fact.subject] = self._round.kinds.evolve(self.state(fact.subject), fact)
            self._assumed[body_key(fact.body_digest)] = event.body
            for name, delta in fact.data.get("counts", {}).items():
                field = counter_field(name)
                self._assumed[field] = self._assumed.get(field, 0) + delta

    def assume_only(self, events: Sequence[Draft]) -> None:
        self._assumed.clear()
        self.assume(events)

    def before(self, subject: str) -> Any:
        """Returns the state as it was loaded, whatever has been assumed since."""
        self.state(subject)
        return self.states[subject]

    def body(self, key: str) -> Body | None:
        """Returns None if the body has been erased."""
        try:
            body: Body | None = self._assumed.get(key) or self._round.bodies[key]
        except KeyError:
            raise NotLoaded(lambda wants: wants.bodies.add(key)) from None
        return body

    def latest(self, index: str, most: int) -> list[Item]:
        """Returns the newest items of an index that only grows. The commit does not check them."""
        self._round.require_known(index)
        loaded, items = self._round.indexes.get(index, (0, []))
        if loaded < most:
            raise NotLoaded(lambda wants: wants.latest(index, most))
        return items[:most]

    def count(self, *counters: str) -> int:
        """Sums counters for a message. The commit does not check this, so decide with `fits`."""
        fields = [counter_field(name) for name in counters]
        if self._round.guessed:
            raise NotLoaded(lambda wants: wants.fields.update(fields))
        return sum(self._round.count(field) + self._assumed.get(field, 0) for field in fields)

    def fits(self, amount: int, limit: int, *counters: str) -> bool:
        """Says whether the counters' sum has room for an amount.

        The commit checks that this answer still holds, not that the counters are unchanged, so
        any number of writers can share a counter without making each other stale.
        """
        fields = [counter_field(name) for name in counters]
        if self._assumed:
            amount += sum(self._assumed.get(field, 0) for field in fields)
        answer = sum(map(self._round.count, fields)) <= limit - amount
        self.guards.append((fields, *split_count(limit - amount), answer))
        self.provisional |= not self._round.uncommitted_counters.isdisjoint(fields)
        return answer
