"""What a command is, and what it sees while it decides.

A command is a pure rule: it reads states and counters through a `View`, and returns events. The
view notes each read, so that the commit can check that the decision is still right.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..ledger.events.bodies import Body, body_key
from ..ledger.events.envelope import Draft, Fact
from ..ledger.store.indexes import Item, Range, parse_member
from ..ledger.store.log import Guard, Snapshot, counter_field, parse_count, parse_state, split_count
from .index_pages import Edits, End, Page, note_edits

_NEW = (0, None)
_MAX_PAGE = 2_000
_ANY_NUMBER = 10**12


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

    def __init__(self, people_key: bytes | None = None) -> None:
        self.fields: set[str] = set()
        self.bodies: set[str] = set()
        self.guesses: dict[str, tuple[int, Any]] = {}
        # These are the counters and the steady states. Their latest load can serve as a guess.
        self.counters: set[str] = set()
        self.indexes: dict[str, int] = {}
        self.pages: dict[End, int] = {}
        self.paged_states: set[End] = set()
        self.needs_people_key = False
        self._people_key = people_key

    def state(self, subject: str) -> None:
        self.fields.add(subject)

    def likely_new(self, subject: str) -> None:
        self.guesses[subject] = _NEW

    def likely(self, subject: str, version: int, state: Any) -> None:
        self.guesses[subject] = version, state

    def steady(self, subject: str) -> None:
        """Names a state that a command can do with a guess at, from a recent load."""
        self.counters.add(subject)

    def people_key(self) -> bytes | None:
        """Asks for the key, and gives it if it is known. Otherwise the command is asked again."""
        self.needs_people_key = True
        return self._people_key

    def counter(self, *names: str) -> None:
        self.counters.update(map(counter_field, names))

    def latest(self, index: str, most: int) -> None:
        self.indexes[index] = max(most, self.indexes.get(index, 0))

    def first(self, index: str, most: int) -> None:
        """Names what `View.first` reads. Wants add up, since each command may take items."""
        end = End(index)
        self.pages[end] = min(self.pages.get(end, 0) + most, _MAX_PAGE)
        self.paged_states.add(end)

    def page(self, index: str, most: int, *, last: bool = False) -> None:
        """Names what `View.size` or `View.last_time` reads."""
        end = End(index, last)
        self.pages[end] = max(self.pages.get(end, 0), most)

    def ranges(self) -> list[Range]:
        return [
            *(Range(index, most, reverse=True) for index, most in self.indexes.items()),
            *(Range(index, most, reverse=last) for (index, last), most in self.pages.items()),
        ]


class NotLoaded(Exception):
    """A command read something that was not loaded. The writer loads it, and decides again."""

    def __init__(self, want: Callable[[Wants], None]) -> None:
        self.want = want

    @classmethod
    def together(cls, missed: Iterable[Callable[[Wants], None]]) -> "NotLoaded":
        """Asks for several things in one round trip."""

        def want_all(wants: Wants) -> None:
            for want in missed:
                want(wants)

        return cls(want_all)


class Kinds(Protocol):
    """The module `kinds`. It is passed in, since the states that it lists have commands too."""

    def decode(self, subject: str, payload: bytes) -> Any: ...
    def evolve(self, state: Any, fact: Fact) -> Any: ...
    def reindex(
        self, subject: str, before: Any, after: Any, removed: list[str], added: list[str]
    ) -> None: ...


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
        pages: Mapping[End, int] = {},
        people_key: bytes | None = None,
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
        loaded = zip(pages.items(), snapshot.ranges[len(indexes) :], strict=False)
        self.pages = {end: Page(most, items) for (end, most), items in loaded}
        self.paged = dict.fromkeys(end.name for end in pages)
        self.edits: dict[str, Edits] = {}
        self.people_key = people_key
        # The subjects and keys of the commands that were put off to the next round.
        self.put_off: set[str] = set()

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
                self.states[subject] = _NEW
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

    def edit_pages(self, removed: Sequence[str], added: Sequence[str]) -> None:
        note_edits(self.edits, self.paged, removed, added=False)
        note_edits(self.edits, self.paged, added, added=True)


class View:
    """One command's reads. If any of them no longer holds, the commit is refused as stale."""

    __slots__ = (
        "_assumed",
        "_edits",
        "_round",
        "_unindexed",
        "guards",
        "now_us",
        "provisional",
        "states",
        "turns",
        "versions",
    )

    def __init__(self, round_: RoundState, now_us: int) -> None:
        self._round = round_
        # This has the states, counts and bodies that `assume` added, and its events by their `id`.
        self._assumed: dict[str | int, Any] = {}
        self._edits: dict[str, Edits] = {}  # What those events did to the pages.
        self._unindexed: tuple[tuple[str, Any, Any], ...] = ()  # Their changes that it lacks.
        self.turns: Sequence[str] = ()
        self.now_us = now_us
        self.states: dict[str, Any] = {}  # After the commit, these are as the command left them.
        self.versions: list[str | int] = []
        self.guards: list[Guard] = []
        # A provisional view has seen a guess or an uncommitted change, so no caller may be
        # answered from it until a commit has confirmed it.
        self.provisional = round_.guessed

    def state(self, subject: str) -> Any:
        if subject not in (states := self.states):
            round_ = self._round
            version, states[subject] = round_.states.get(subject) or round_.state(subject)
            self.versions += (subject, version)
            if version < 0 or subject in round_.guesses:
                self.provisional = True
        return self._assumed.get(subject, states[subject]) if self._assumed else states[subject]

    def states_of(self, subjects: Sequence[str]) -> list[Any]:
        """Reads several states, and asks in one round trip for those that were not loaded."""
        try:
            return [self.state(subject) for subject in subjects]
        except NotLoaded:
            raise NotLoaded(lambda wants: wants.fields.update(subjects)) from None

    def is_only_in_history(self, subject: str) -> bool:
        """Says whether a subject has left Redis, and no command has brought it back yet."""
        round_ = self._round
        return bool(
            round_.snapshot.looked_up.get(subject)
            and self.revision(subject) > 0
            and subject not in self._assumed
        )

    def unchecked(self) -> "View":
        """Gives a view whose reads the commit does not check. It is for hints and messages."""
        return View(self._round, self.now_us)

    @property
    def people_key(self) -> bytes:
        """The tenant's secret, under which whatever may name a person is hashed."""
        if (key := self._round.people_key) is None:
            raise NotLoaded(lambda wants: setattr(wants, "needs_people_key", True))
        return key

    def take_turn(self, names: Sequence[str]) -> None:
        """Keeps this command behind the earlier ones of its batch that concern these names.

        One of those may have been put off, because something that it reads was not loaded.
        """
        self.turns = [*self.turns, *names]
        if not self._round.put_off.isdisjoint(names):
            raise NotLoaded(lambda _wants: None)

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
            if id(event) in self._assumed:
                continue
            fact, round_ = event.fact(), self._round
            before = self.state(fact.subject)
            after = self._assumed[fact.subject] = round_.kinds.evolve(before, fact)
            self._assumed[id(event)] = event
            if round_.paged:
                self._unindexed += ((fact.subject, before, after),)
            self._assumed[body_key(fact.body_digest)] = event.body
            for name, delta in fact.data.get("counts", {}).items():
                field = counter_field(name)
                self._assumed[field] = self._assumed.get(field, 0) + delta

    def assume_only(self, events: Sequence[Draft]) -> None:
        self._assumed.clear()
        self._edits.clear()
        self._unindexed = ()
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

    # The next five read an index of open work whose items end with a subject.

    def _edits_of(self, index: str) -> Edits:
        round_ = self._round
        for subject, before, after in self._unindexed:
            removed: list[str] = []
            added: list[str] = []
            round_.kinds.reindex(subject, before, after, removed, added)
            note_edits(self._edits, round_.paged, removed, added=False)
            note_edits(self._edits, round_.paged, added, added=True)
        self._unindexed = ()
        return round_.edits.get(index, {}) | self._edits.get(index, {})

    def _page(self, end: End, most: int, *, states: bool = False) -> tuple[Page, Edits, list[Item]]:
        edits = self._edits_of(end.name)
        if page := self._round.pages.get(end):
            items = page.edited(edits, last=end.last)
            if page.is_whole or len(items) >= most:
                return page, edits, items[:most]
        more = most + len(edits) + 1
        if states:
            raise NotLoaded(lambda wants: wants.first(end.name, more))
        raise NotLoaded(lambda wants: wants.page(end.name, more, last=end.last))

    def _rely_on(self, page: Page, edits: Edits, items: Sequence[Item]) -> None:
        """Makes this command stale unless the earlier ones that shaped these items land."""
        for item in (*(i for i in page.stored if i in edits), *(i for i in items if i in edits)):
            self.state(item.rest)

    def _guard(self, index: str, fewest: int, most: int, after: str = "") -> None:
        self.guards.append((*Range(index, after=after).encoded()[:2], fewest, most))

    def first(self, index: str, most: int) -> list[str]:
        """Returns an index's first subjects, and reads their states.

        The commit checks that they are still there and, if they are too few, that no other is.
        """
        page, edits, items = self._page(End(index), most, states=True)
        self._rely_on(page, edits, items)
        try:
            self.states_of(subjects := [item.rest for item in items])
        except NotLoaded:  # The other commands of the batch will read the rest of the page.
            raise NotLoaded(
                lambda wants: wants.fields.update(i.rest for i in page.stored)
            ) from None
        if len(items) < most:
            self._guard(index, 0, len(page.stored))
        return subjects

    def last_time(self, index: str) -> int:
        """Returns the time of an index's last item, or 0 if it has none.

        The commit checks that no item has come after it, and that the index has not become empty.
        """
        page, edits, items = self._page(End(index, last=True), 1)
        self._rely_on(page, edits, items)
        self._guard(index, 0, 0, page.stored[0].cursor if page.stored else "")
        if items and items[0] not in edits:
            self._guard(index, 1 + sum(not added for added in edits.values()), _ANY_NUMBER)
        return items[0].time_us if items else 0

    def size(self, index: str, most: int) -> int:
        """Counts an index's items, up to `most`. The commit does not check this."""
        return len(self._page(End(index), most)[2])

    def require_any(self, index: str) -> None:
        """Makes the commit check that an index which has items now has not become empty."""
        edits = self._edits_of(index)
        if added := [item for item, is_added in edits.items() if is_added]:
            self.state(added[-1].rest)
        else:
            self._guard(index, 1 + len(edits), _ANY_NUMBER)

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
        fields = [*map(counter_field, counters)]
        if self._assumed:
            amount += sum(self._assumed.get(field, 0) for field in fields)
        answer = sum(map(self._round.count, fields)) <= limit - amount
        self.guards.append((fields, *split_count(limit - amount), answer))
        self.provisional |= not self._round.uncommitted_counters.isdisjoint(fields)
        return answer
