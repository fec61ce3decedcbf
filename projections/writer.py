"""The one way to write: load, decide, evolve, commit.

Commands that arrive while a commit is in flight share the next load, commit and fsync. A lone
command leaves at once. A stale one is decided again, alone.

A state that is likely to be new, or unchanged, is not loaded, and a batch that needs only those and
counters skips the load. It is decided on a guess, which the commit checks like any other read.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

import orjson

from ..ledger.bodies import body_key
from ..ledger.errors import StoreError, StoreUnavailable
from ..ledger.events import VERSION, Draft, Fact
from ..ledger.indexes import Range
from ..ledger.log import Change, Landed, Log, Paused, Snapshot, counter_field, split_count
from ..ledger.units import SECOND, local_clock
from . import fold
from .view import Board, Command, NotLoaded, View, Wants

MAX_COMMANDS = 256
MAX_BODY_BYTES = 8 * 1024 * 1024
_MAX_STALE_ROUNDS = 500
_MAX_LOADS = 1_000
_MAX_PAUSE_SECONDS = 30
_GUESS_SECONDS = 0.5
# While others wait, answers are held until the next commit leaves, or this long. Callers then do
# their work during that commit's fsync, and not during a load, which is over at once.
_HOLD_SECONDS = 0.003
_VERSION = str(VERSION)


class Decided(NamedTuple):
    events: Sequence[Draft]
    view: View
    started: float  # On `local_clock`, no later than the store's `view.now_us`.
    seq: int = 0  # Of the first event, if it is known.


class _Request:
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


class _Round:
    """Decides a batch on one snapshot, each command seeing what those before it decided."""

    def __init__(self, board: Board, started: float) -> None:
        self.changes: list[Change] = []
        self.bodies: list[bytes] = []
        self.sent: list[tuple[_Request, Sequence[Draft], View]] = []
        self.again: list[_Request] = []
        self._board = board
        self.started = started
        self._body_bytes = 0

    def decide(self, request: _Request) -> None:
        # A microsecond apart, so that times keep the order of a batch.
        view = View(self._board, self._board.snapshot.now_us + len(self.changes))
        if self._body_bytes > MAX_BODY_BYTES:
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
            digest = body.digest() if body else ""
            state = after[subject] if subject in after else view.before(subject)
            after[subject] = fold.evolve(state, Fact(type_, subject, actor, data, digest))
            staged.append((event, digest, orjson.dumps(data).decode()))

        # Nothing can fail from here on, so a faulty command leaves no trace in its batch.
        change: Change = (view.versions, view.guards, [], [], [], [], [])
        self.changes.append(change)
        for event, digest, data_json in staged:
            self._stage_event(change, event, digest, data_json)
        for subject, state in after.items():
            change[3].extend((subject, fold.encode(state)))
            fold.reindex(subject, view.states[subject], state, change[5], change[6])
            self._board.states[subject] = (-len(self.changes), state)
        if self._board.shelves:
            self._board.shelve(change[6])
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


Patience = Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]


class Writer:
    """One tenant's group commit in this process."""

    def __init__(
        self,
        log: Log,
        *,
        persevere: Patience,
        on_first_commit: Callable[[], Awaitable[None]],
        announce: Callable[[list[Decided]], None],
        announcement_follows: Callable[[], bool],
        preamble: Callable[[], Command | None],
    ) -> None:
        """Each new `preamble` is committed just ahead of the next events, and only then.

        `announce` gets what has landed. It gets a lone command ahead of its commit if what it sends
        is sure to follow the commit, so that the two share an fsync.
        """
        self._log = log
        self._persevere = persevere
        self._on_first_commit = on_first_commit
        self._announce = announce
        self._announcement_follows = announcement_follows
        self._preamble = preamble
        self._last_preamble: Command | None = None
        self._waiting: deque[_Request] = deque()
        self._answers: list[tuple[_Request, Decided]] = []
        self._task: asyncio.Task[None] | None = None
        self._last_load: tuple[Snapshot, float] | None = None

    def run(self, command: Command) -> asyncio.Future[Decided]:
        request = _Request(command, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return request.future

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _drain(self) -> None:
        while self._waiting:
            size = min(len(self._waiting), MAX_COMMANDS)
            requests = [self._waiting.popleft() for _ in range(size)]
            try:
                self._waiting.extendleft(reversed(await self._round(requests)))
            except asyncio.CancelledError:
                self._fail_all(requests, StoreError("Closed before the commit was acknowledged."))
                raise
            except Exception as error:
                # Those behind would each wait for the same broken store in turn.
                self._fail_all(requests, error)
        self._answer()

    def _fail_all(self, requests: list[_Request], error: Exception) -> None:
        self._answer()
        for request in (*requests, *self._waiting):
            request.fail(error)
        self._waiting.clear()

    async def _round(self, requests: list[_Request]) -> list[_Request]:
        """Returns the requests that must be decided again, in their order of arrival."""
        round_ = await self._persevere(lambda: self._load(requests))
        for request in requests:
            if not request.future.done():
                round_.decide(request)
        again = set(round_.again)
        for request in again:
            request.must_load = True
        if round_.changes:
            await self._commit_preamble()
            if ahead := len(round_.sent) == 1 and self._announcement_follows():
                _, events, view = round_.sent[0]
                self._announce([Decided(events, view, round_.started)])
            self._answer()
            marks, seq = await self._commit(round_)
            landed = []
            for (request, events, view), ok in zip(round_.sent, marks, strict=True):
                if ok:
                    landed.append(decided := Decided(events, view, round_.started, seq))
                    self._answers.append((request, decided))
                    seq += seq and len(events)
                elif request.rounds >= _MAX_STALE_ROUNDS:
                    request.fail(StoreUnavailable("Other writers kept getting there first."))
                else:
                    request.rounds += 1
                    request.must_load = True
                    again.add(request)
            if not ahead:
                self._announce(landed)
            if self._waiting:
                asyncio.get_running_loop().call_later(_HOLD_SECONDS, self._answer)
            else:
                self._answer()
        return [request for request in requests if request in again] if again else []

    def _answer(self) -> None:
        answers, self._answers = self._answers, []
        for request, decided in answers:
            request.finish(decided)

    async def _commit_preamble(self) -> None:
        if (command := self._preamble()) is None or command is self._last_preamble:
            return
        self._last_preamble = command
        request = _Request(command, asyncio.get_running_loop().create_future())
        try:
            while not request.future.done():
                await self._round([request])
                self._answer()
            request.future.result()
        except BaseException:
            self._last_preamble = None
            raise

    async def _load(self, requests: list[_Request]) -> _Round:
        wants = Wants()
        about_now_us = self._log.about_now_us()
        for request in requests:
            request.command.wants(wants, about_now_us)
            for missed in request.missed:
                missed.want(wants)
        if any(request.must_load for request in requests):
            wants.fields.update(wants.guesses)
        elif guess := self._guess(wants):
            return guess
        started = local_clock()
        # Repeats are common, and a new subject costs nothing to load.
        wants.fields.update(subject for subject, (seq, _) in wants.guesses.items() if not seq)
        guesses = {s: guess for s, guess in wants.guesses.items() if s not in wants.fields}
        fields = wants.fields | wants.counters
        ranges = [Range(shelf, most, reverse=True) for shelf, most in wants.shelves.items()]
        snapshot = await self._log.read(fields, wants.bodies, ranges)
        counters = {field: snapshot.fields[field] for field in wants.counters}
        self._last_load = Snapshot(snapshot.now_us, snapshot.head, counters, {}, []), local_clock()
        if snapshot.head == 0:
            await self._on_first_commit()
        return _Round(Board(snapshot, wants.shelves, guesses, guessed=False), started)

    def _guess(self, wants: Wants) -> _Round | None:
        if self._last_load is None or wants.fields or wants.bodies or wants.shelves:
            return None
        (last, loaded), now = self._last_load, local_clock()
        if now - loaded > _GUESS_SECONDS or not wants.counters <= last.fields.keys():
            return None
        now_us = last.now_us + int((now - loaded) * SECOND)
        snapshot = Snapshot(now_us, last.head, last.fields, {}, [])
        return _Round(Board(snapshot, {}, wants.guesses, guessed=True), now)

    async def _commit(self, round_: _Round) -> Landed:
        batch = self._log.batch(round_.changes, round_.bodies)
        give_up = time.monotonic() + _MAX_PAUSE_SECONDS
        while True:
            try:
                landed: Landed = await self._persevere(lambda: self._log.commit(batch))
                return landed
            except Paused as error:
                if time.monotonic() > give_up:
                    raise StoreUnavailable(str(error)) from None
                await asyncio.sleep(0.005)
