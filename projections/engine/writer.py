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

from ...ledger.changes import Changes
from ...ledger.errors import StoreError, StoreUnavailable
from ...ledger.events.envelope import Draft
from ...ledger.formats.units import SECOND, local_clock
from ...ledger.history.log import LogWithHistory
from ...ledger.store.log import (
    Batch,
    CommitResult,
    Log,
    LogForResults,
    Paused,
    Snapshot,
    counter_field,
    parse_state,
)
from .. import attachment, kinds
from ..attachment import Attach
from ..commands import Command, RoundState, Wants
from ..config.versions import LogConfig
from . import lookups
from .rounds import Decided, PendingCommand, Round

MAX_COMMANDS = 256
_MAX_STALE_ROUNDS = 500
_MAX_PAUSE_SECONDS = 30
_GUESS_SECONDS = 0.5
# While others wait, answers are held until the next commit leaves, or this long. Callers then do
# their work during that commit's fsync, and not during a load, which is over at once.
_HOLD_SECONDS = 0.003


WithRetries = Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]


class Loaded(NamedTuple):
    """A snapshot, with the times on `local_clock` at which it was asked for and received."""

    snapshot: Snapshot
    started: float
    ended: float


class Writer:
    """Commits this process's commands for one tenant, in batches."""

    def __init__(
        self,
        log: Log,
        *,
        with_retries: WithRetries = lambda operation: operation(),
        on_first_commit: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0),
        announce: Callable[[list[Decided]], None] = lambda _landed: None,
        announcement_follows: Callable[[], bool] = lambda: False,
        log_config: Callable[[], LogConfig | None] = lambda: None,
        changes: Changes | None = None,
    ) -> None:
        """`log_config` gives the command that logs the config. Whenever it gives a new one, that
        is committed just ahead of the next events.

        `announce` is told what was committed, so that it can wake workers. For a single command it
        is called before the commit, if its token is sure to reach the server after it. The two
        then share an fsync.
        """
        self._log = log
        self._with_retries = with_retries
        self._on_first_commit = on_first_commit
        self._announce = announce
        self._announcement_follows = announcement_follows
        self._log_config = log_config
        self._changes = changes
        self._logged_config: Command | None = None
        self._history = log if isinstance(log, LogWithHistory) else None
        self.attached = self._history is None
        self._attaching: Command | None = None
        self._waiting: deque[PendingCommand] = deque()
        self._answers: list[tuple[PendingCommand, Decided]] = []
        self._task: asyncio.Task[None] | None = None
        self._needs_people_key = False
        self._last_load: Loaded | None = None  # It keeps only the counters and steady states.
        self._offered: Loaded | None = None

    def run(self, command: Command) -> asyncio.Future[Decided]:
        request = PendingCommand(command, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return request.future

    def offer(self, loaded: Loaded) -> None:
        """The next round uses this as its guess, if it has all that the round's commands want."""
        self._offered = loaded

    def for_results(self) -> "Writer":
        """Gives a writer for the results in hand, once the tenant is refused to this one."""
        writer = Writer(
            LogForResults(self._log),
            with_retries=self._with_retries,
            announce=self._announce,
            log_config=self._log_config,
            changes=self._changes,
        )
        writer._logged_config = self._logged_config
        return writer

    async def aclose(self) -> None:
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

    def _fail_all(self, requests: list[PendingCommand], error: Exception) -> None:
        self._answer()
        for request in (*requests, *self._waiting):
            request.fail(error)
        self._waiting.clear()

    async def _round(self, requests: list[PendingCommand]) -> list[PendingCommand]:
        """Returns the requests that must be decided again, in their order of arrival."""
        config = self._log_config()
        digest = config.digest if config else ""
        round_ = await self._with_retries(lambda: self._load(requests, digest))
        for request in requests:
            if not request.future.done():
                round_.decide(request)
        again = set(round_.again)
        for request in again:
            request.must_load = True
        if round_.changes:
            if not self.attached:
                await self._attach()
            if config is not None and requests[0].command is not self._attaching:
                await self._commit_config(config)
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
                    seq += len(events)
                elif request.rounds >= _MAX_STALE_ROUNDS:
                    request.fail(StoreUnavailable("Other writers kept getting there first."))
                else:
                    request.rounds += 1
                    request.must_load = True
                    if self._history and (counters := _counters(events)):
                        request.counters = counters  # One of them may have left Redis.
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

    async def _commit_config(self, command: LogConfig) -> None:
        if command is self._logged_config:
            return
        self._logged_config = command
        try:
            await self._commit_ahead(command)
        except BaseException:
            self._logged_config = None
            raise

    async def _attach(self) -> None:
        """Makes the tenant this history's, before the first commit."""
        if (log := self._history) is None:
            return
        self.attached = True
        try:
            self._attaching = Attach(attachment.SUBJECT, await self._with_retries(log.attach))
            await self._commit_ahead(self._attaching)
        except BaseException:
            self.attached = False
            raise

    async def _commit_ahead(self, command: Command) -> None:
        request = PendingCommand(command, asyncio.get_running_loop().create_future())
        while not request.future.done():
            await self._round([request])
            self._answer()
        request.future.result()

    async def _load(self, requests: list[PendingCommand], config_digest: str) -> Round:
        key = await self._log.people_key() if self._needs_people_key else None
        wants = Wants(key)
        about_now_us = self._log.about_now_us()
        for request in requests:
            request.command.wants(wants, about_now_us)
            for want in request.missed:
                want(wants)
            if request.counters:
                wants.fields.update(request.counters)
        if wants.needs_people_key and key is None:
            self._needs_people_key = True
            return await self._load(requests, config_digest)
        offered, self._offered = self._offered, None
        if any(request.must_load for request in requests):
            wants.fields.update(wants.guesses)
        elif guess := await self._guess(offered or self._last_load, wants, config_digest, key):
            return guess
        started = local_clock()
        # Repeats are common, and a new subject costs nothing to load.
        wants.fields.update(subject for subject, (seq, _) in wants.guesses.items() if not seq)
        guesses = {s: guess for s, guess in wants.guesses.items() if s not in wants.fields}
        fields = wants.fields | wants.counters
        ranges = wants.ranges()
        snapshot = await self._log.read(fields, wants.bodies, ranges)
        ended = local_clock()
        snapshot = await lookups.completed(self._log, snapshot, ranges)
        if wants.pages:
            snapshot = await self._with_paged_states(snapshot, wants)
        self._remember(Loaded(snapshot, started, ended), wants)
        if snapshot.head == 0:
            await self._on_first_commit()
        state = RoundState(
            kinds,
            snapshot,
            wants.indexes,
            guesses,
            config_digest=config_digest,
            pages=wants.pages,
            people_key=key,
        )
        return Round(state, started, evicting=bool(self._log.evicted_through))

    def _remember(self, loaded: Loaded, wants: Wants) -> None:
        now_us, head, fields, *_ = loaded.snapshot
        counters = {field: fields[field] for field in wants.counters}
        self._last_load = Loaded(Snapshot(now_us, head, counters, {}, []), *loaded[1:])

    async def _with_paged_states(self, snapshot: Snapshot, wants: Wants) -> Snapshot:
        """Adds the states that the pages list. Deciding twice to learn of them would cost more."""
        pages = zip(wants.pages, snapshot.ranges[len(wants.indexes) :], strict=True)
        listed = {item.rest for end, items in pages if end in wants.paged_states for item in items}
        if not (subjects := listed - snapshot.fields.keys() - wants.guesses.keys()):
            return snapshot
        found = (await self._log.read(subjects)).fields.items()
        # A state that has changed since the first read may no longer be where its page lists it.
        same = {name: one for name, one in found if one and parse_state(one)[0] <= snapshot.head}
        return snapshot._replace(fields=snapshot.fields | same)

    async def _guess(
        self, loaded: Loaded | None, wants: Wants, config_digest: str, key: bytes | None
    ) -> Round | None:
        if not loaded or wants.indexes or wants.pages:
            return None
        (last, started, ended), now = loaded, local_clock()
        is_enough = wants.counters | wants.fields <= last.fields.keys()
        if now - started > _GUESS_SECONDS or not (is_enough and wants.bodies <= last.bodies.keys()):
            return None
        if loaded is not self._last_load:
            self._remember(loaded, wants)
        elif wants.fields:  # They are named as states, and not as steady ones, to be read afresh.
            return None
        now_us = last.now_us + int((now - ended) * SECOND)
        snapshot = Snapshot(now_us, last.head, last.fields, dict(last.bodies), [])
        if self._log.evicted_through:  # An id that is new to Redis may still be in history.
            new = {subject: None for subject, (seq, _) in wants.guesses.items() if not seq}
            snapshot = await lookups.completed(
                self._log, snapshot._replace(fields=last.fields | new), ranges=()
            )
            if snapshot.unknown or any(snapshot.looked_up.values()):
                return None
        state = RoundState(
            kinds,
            snapshot,
            {},
            wants.guesses,
            guessed=True,
            config_digest=config_digest,
            people_key=key,
        )
        return Round(state, started + now - ended)

    async def _commit(self, round_: Round) -> CommitResult:
        is_attached = self._history or isinstance(self._log, LogForResults)
        looked_up = round_.looked_up() if is_attached else (0, {}, 0)
        batch = self._log.batch(round_.changes, round_.bodies, looked_up)
        give_up = time.monotonic() + _MAX_PAUSE_SECONDS
        while True:
            try:
                landed: CommitResult = await self._with_retries(lambda: self._send(batch))
                return landed
            except Paused as error:
                if time.monotonic() > give_up:
                    raise StoreUnavailable(str(error)) from None
                await asyncio.sleep(0.005)

    async def _send(self, batch: Batch) -> CommitResult:
        if not self._changes:
            return await self._log.commit(batch)
        self._changes.before_commit(self._log.tenant)
        try:
            return await self._log.commit(batch)
        finally:
            self._changes.after_commit(self._log.tenant)


def _counters(events: Sequence[Draft]) -> list[str]:
    fields = [counter_field(name) for event in events for name in event.data.get("counts", ())]
    return [*fields, *filter(None, map(lookups.spent_beside, fields))]
