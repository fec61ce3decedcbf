"""One round of the writer: a batch of commands, decided and evolved, and ready to commit."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from ...ledger.events.bodies import body_key
from ...ledger.events.catalogue import DECIDED_BY_CONFIG
from ...ledger.events.envelope import VERSION, Draft
from ...ledger.store.log import COUNTER_BASE, Change, counter_field
from .. import kinds
from ..commands import Command, NotLoaded, RoundState, View, Wants
from . import lookups, reactions

_MAX_BODY_BYTES = 8 * 1024 * 1024
_MAX_LOADS = 1_000
_VERSION = str(VERSION)
_new = tuple.__new__  # It makes a named tuple in half the time that calling its class takes.


class Decided(NamedTuple):
    """What became of a command: its committed events, and the view that they were decided on."""

    events: Sequence[Draft]
    view: View
    started: float  # A time on `local_clock` that is no later than the store's `view.now_us`.
    seq: int = 0  # The seq of the first event.

    def revision(self, subject: str) -> int:
        """Returns the seq of the subject's latest event, now that the command is done."""
        for place in range(len(self.events) - 1, -1, -1):
            if self.events[place].subject == subject:
                return self.seq + place
        return self.view.revision(subject)


class PendingCommand:
    """A command that waits in the writer, with the future on which its caller waits."""

    __slots__ = ("command", "counters", "future", "missed", "must_load", "rounds")

    def __init__(self, command: Command, future: asyncio.Future[Decided]) -> None:
        self.command = command
        self.future = future
        # What it read and found not loaded. To keep the exception would keep its whole round too.
        self.missed: list[Callable[[Wants], None]] = []
        self.counters: Sequence[str] = ()  # Those that it changes, if they must be loaded too.
        self.must_load = False
        self.rounds = 0

    def fail(self, error: Exception) -> None:
        if not self.future.done():
            self.future.set_exception(error)

    def finish(self, decided: Decided) -> None:
        if not self.future.done():
            self.future.set_result(decided)


class Round:
    """Decides a batch on one snapshot, each command seeing what those before it decided."""

    def __init__(self, state: RoundState, started: float, *, evicting: bool = False) -> None:
        self._evicting = evicting
        self.changes: list[Change] = []
        self.bodies: list[bytes] = []
        self.sent: list[tuple[PendingCommand, Sequence[Draft], View]] = []
        self.again: list[PendingCommand] = []
        self._state = state
        self.started = started
        self._body_bytes = 0

    def decide(self, request: PendingCommand) -> None:
        # Commands are dated a microsecond apart, so that their times keep the order of the batch.
        view = View(self._state, self._state.snapshot.now_us + len(self.changes))
        if self._body_bytes > _MAX_BODY_BYTES:
            self.again.append(request)
            return
        put_off = len(self.again)
        try:
            events = reactions.decide(request.command, view)
            if events:
                self._stage(view, events)
                self.sent.append((request, events, view))
            elif view.provisional:
                self.again.append(request)
            else:
                request.finish(Decided(events, view, self.started))
        except NotLoaded as missed:
            request.missed.append(missed.want)
            if len(request.missed) > _MAX_LOADS:
                request.fail(RuntimeError("A command reads something new each time it is decided."))
            else:
                self.again.append(request)
        except Exception as error:
            if view.provisional:  # The error may come from a wrong guess.
                self.again.append(request)
            else:
                request.fail(error)
        if len(self.again) > put_off:
            self._state.put_off.update(view.states, view.turns)

    def looked_up(self) -> tuple[int, dict[str, str | bool], int]:
        """Tells the commit what to take for each field that it finds missing from Redis.

        False means that history was not asked, so the command is stale if anything was evicted.
        """
        snapshot = self._state.snapshot
        fields = {
            field
            for change in self.changes
            for field in _fields_of(change)
            if kinds.may_leave(field)
        }
        values = {name: lookups.value_in_history(snapshot, name) for name in fields}
        return snapshot.history_position, values, snapshot.now_us

    def _stage(self, view: View, events: Sequence[Draft]) -> None:
        after: dict[str, Any] = {}
        staged, round_, before = [], self._state, view.states
        for event in events:
            type_, subject, _, data, digest = fact = event.fact()
            if type_ in DECIDED_BY_CONFIG and round_.config_digest:
                data["config"] = round_.config_digest
            if subject not in before:
                view.state(subject)
            after[subject] = kinds.evolve_if_legal(after.get(subject) or before[subject], fact)
            staged.append((event, digest, orjson.dumps(data).decode()))

        if round_.snapshot.unknown:
            for name in (name for event in events for name in event.data.get("counts", ())):
                round_.require_known(counter_field(name))

        # Nothing can fail from here on, so a faulty command leaves no trace in its batch.
        format_ = max(map(kinds.format_of, after.values()))
        states: list[str] = []
        removed: list[str] = []
        added: list[str] = []
        change = _new(Change, (view.versions, view.guards, [], states, [], removed, added, format_))
        self.changes.append(change)
        for event, digest, data_json in staged:
            self._stage_event(change, event, digest, data_json)
        looked_up = round_.snapshot.looked_up
        for subject, state in after.items():
            states += subject, kinds.encode(state)
            # A subject that comes back from history brings all of its index members.
            returns = looked_up and looked_up.get(subject) and round_.states[subject][0] > 0
            kinds.reindex(subject, None if returns else before[subject], state, removed, added)
            round_.states[subject] = (-len(self.changes), state)
        if round_.indexes:
            round_.add_members(added)
        if round_.paged:
            round_.edit_pages(removed, added)
        before.update(after)

    def _stage_event(self, change: Change, event: Draft, digest: str, data_json: str) -> None:
        type_, subject, actor, data, body = event
        key, number = "", 0
        if body:
            key = body_key(digest)
            self.bodies.append(body.pack())
            self._state.bodies[key] = body
            self._body_bytes += len(body.data)
            number = len(self.bodies)
        change.events.append((_VERSION, type_, subject, actor, data_json, digest, key, number))
        if counts := data.get("counts"):
            for name, delta in counts.items():
                field = counter_field(name)
                change.counts.extend((field, *divmod(delta, COUNTER_BASE)))
                self._state.add(field, delta)
                if self._evicting and delta > 0 and (spent := lookups.spent_beside(field)):
                    change.counts.extend((spent, 0, 0))


def _fields_of(change: Change) -> Iterator[Any]:
    yield from change.versions[::2]
    yield from change.counts[::3]
    for guard in change.guards:
        if not isinstance(guard[0], str):
            yield from guard[0]
