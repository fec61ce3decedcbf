"""One round of the writer: a batch of commands, decided and evolved, and ready to commit."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from ...ledger.events.bodies import body_key
from ...ledger.events.envelope import DECIDED_BY_CONFIG, VERSION, Draft, Fact
from ...ledger.store.log import Change, counter_field, split_count
from .. import kinds
from ..commands import Board, Command, NotLoaded, View

_MAX_BODY_BYTES = 8 * 1024 * 1024
_MAX_LOADS = 1_000
_VERSION = str(VERSION)


class Decided(NamedTuple):
    events: Sequence[Draft]
    view: View
    started: float  # On `local_clock`, no later than the store's `view.now_us`.
    seq: int = 0  # Of the first event, once it is committed.

    def revision(self, subject: str) -> int:
        """The seq of the subject's latest event, now that the command is done."""
        for place in range(len(self.events) - 1, -1, -1):
            if self.events[place].subject == subject:
                return self.seq + place
        return self.view.revision(subject)


class PendingCommand:
    __slots__ = ("command", "future", "missed", "must_load", "rounds")

    def __init__(self, command: Command, future: asyncio.Future[Decided]) -> None:
        self.command = command
        self.future = future
        self.missed: list[NotLoaded] = []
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

    def __init__(self, board: Board, started: float) -> None:
        self.changes: list[Change] = []
        self.bodies: list[bytes] = []
        self.sent: list[tuple[PendingCommand, Sequence[Draft], View]] = []
        self.again: list[PendingCommand] = []
        self._board = board
        self.started = started
        self._body_bytes = 0

    def decide(self, request: PendingCommand) -> None:
        # A microsecond apart, so that times keep the order of a batch.
        view = View(self._board, self._board.snapshot.now_us + len(self.changes))
        if self._body_bytes > _MAX_BODY_BYTES:
            self.again.append(request)
            return
        try:
            events = request.command.decide(view)
            if events:
                self._stage(view, events)
                self.sent.append((request, events, view))
            elif view.provisional:
                self.again.append(request)
            else:
                request.finish(Decided(events, view, self.started))
        except NotLoaded as missed:
            request.missed.append(missed)
            if len(request.missed) > _MAX_LOADS:
                request.fail(RuntimeError("A command reads something new each time it is decided."))
            else:
                self.again.append(request)
        except Exception as error:
            if view.provisional:
                self.again.append(request)
            else:
                request.fail(error)

    def _stage(self, view: View, events: Sequence[Draft]) -> None:
        after: dict[str, Any] = {}
        staged = []
        for event in events:
            type_, subject, actor, data, body = event
            if type_ in DECIDED_BY_CONFIG and self._board.config_digest:
                data["config"] = self._board.config_digest
            digest = body.digest() if body else ""
            state = after[subject] if subject in after else view.before(subject)
            after[subject] = kinds.evolve(state, Fact(type_, subject, actor, data, digest))
            staged.append((event, digest, orjson.dumps(data).decode()))

        # Nothing can fail from here on, so a faulty command leaves no trace in its batch.
        format_ = max(map(kinds.format_of, after.values()))
        change: Change = (view.versions, view.guards, [], [], [], [], [], format_)
        self.changes.append(change)
        for event, digest, data_json in staged:
            self._stage_event(change, event, digest, data_json)
        for subject, state in after.items():
            change[3].extend((subject, kinds.encode(state)))
            kinds.reindex(subject, view.states[subject], state, change[5], change[6])
            self._board.states[subject] = (-len(self.changes), state)
        if self._board.indexes:
            self._board.add_members(change[6])
        view.states.update(after)

    def _stage_event(self, change: Change, event: Draft, digest: str, data_json: str) -> None:
        type_, subject, actor, data, body = event
        key, number = "", 0
        if body:
            key = body_key(digest)
            self.bodies.append(body.pack())
            self._board.bodies[key] = body
            self._body_bytes += len(body.data)
            number = len(self.bodies)
        change[2].append((_VERSION, type_, subject, actor, data_json, digest, key, number))
        if counts := data.get("counts"):
            for name, delta in counts.items():
                field = counter_field(name)
                change[4].extend((field, *split_count(delta)))
                self._board.add(field, delta)
