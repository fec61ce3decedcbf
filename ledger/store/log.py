"""One tenant's log, with the states, counters and indexes that are committed along with it."""

import asyncio
import itertools
import os
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from ..errors import LogDamaged, StoreError, StoreUnavailable
from ..events.bodies import Body
from ..events.catalogue import TYPES
from ..events.envelope import VERSION, Entry, Fact
from .archive import POINTER, Archive
from .connection import Connection, script
from .indexes import Item, Range, parse_member
from .keys import Keys

# The newest format of projections that this release reads. A tenant is marked with the lowest
# format that holds its states (`kinds.format_of`), so older processes can work beside this one
# until something is stored that they would misread. From then on they refuse the tenant.
PROJECTION_FORMAT = 3
HISTORY_FORMAT = 3  # A tenant has this format once its log names a history.

# An entry of the stream is its id, and then these fields with their values.
StoredEntry = tuple[bytes, list[bytes]]
FIELDS = [b"v", b"at", b"prev", b"type", b"subject", b"actor", b"data", b"body"]

# A counter is stored as two numbers, high and low, because Lua's numbers are exact only to 2^53.
COUNTER_BASE = 10**12


class ProjectionsBehind(StoreError):
    """The projections are missing, or not at the log's head. A rebuild cures it."""


class Paused(StoreError):
    """A rebuild has asked writers to wait for a moment."""


class WentBack(LogDamaged):
    """The store has lost events that were committed. The tenant is stopped until `recover`."""


class NoHistoryHere(StoreError):
    """The tenant is attached to a history, and this process has none."""


# It gives the field that holds the counter of a name. A Python function would take thrice as long.
counter_field: Callable[[str], str] = "+".__add__


def split_count(count: int) -> tuple[int, int]:
    return divmod(count, COUNTER_BASE)


def format_count(count: int) -> str:
    high, low = split_count(count)
    return f"{high} {low}"


def parse_count(stored: bytes | None) -> int:
    high, low = (stored or b"0 0").split()
    return int(high) * COUNTER_BASE + int(low)


def parse_state(stored: bytes) -> tuple[int, bytes]:
    version, _, payload = stored.partition(b" ")
    return int(version), payload


Guard = tuple[Sequence[str], int, int, bool] | tuple[str, str, int, int]


class Change(NamedTuple):
    """One command, as `lua/commit.lua` reads it. The lists are flat, which Lua decodes faster."""

    # Each subject that was read, then its version. -k means "as command k of this batch left it".
    versions: list[str | int]
    # Counter fields, a bound in two halves, and whether their sum was found to be within it.
    # Or the two ends of a stretch of an index, and the fewest and the most items that it may hold.
    guards: list[Guard]
    # Each event's envelope, then its body's key, and its body's number in the batch or 0.
    events: list[tuple[str, str, str, str, str, str, str, int]]
    states: list[str]  # Each changed subject, then its new state.
    counts: list[str | int]  # Each counter's field, then its change in two halves.
    removed: list[str]  # Index members.
    added: list[str]
    format: int  # The format of projections that the new states need.


class Snapshot(NamedTuple):
    now_us: int
    head: int
    fields: dict[str, bytes | None]
    bodies: dict[str, Body | None]
    ranges: list[list[Item]]
    # These are the fields that Redis lacked, each with its value in history, or "" if it had none.
    looked_up: Mapping[str, str] = {}
    history_position: int = 0
    unknown: Mapping[str, StoreError] = {}  # The fields and indexes that history could not give.


class Caller(NamedTuple):
    """What `lua/attachment.lua` is told of the process that runs a script."""

    history_id: str = ""
    known_seq: int = 0  # The newest event that it knows of, and that event's time.
    known_us: int = 0
    known_recovery: int = 0  # The time of the latest recovery before that event.
    recovering: bool = False
    only_results: bool = False


class Batch(NamedTuple):
    """A numbered commit. If it is sent again, the store repeats its answer and writes nothing."""

    number: int
    changes: bytes
    bodies: Sequence[bytes]
    # History's position, the fields that may have left Redis, and when the states were read.
    looked_up: bytes


class CommitResult(NamedTuple):
    changes: list[bool]  # Each command was either committed (True) or stale (False).
    first_seq: int = 0  # It is zero if no event was appended.


class Bodies(dict[str, Body | None]):
    """Bodies by their keys, with None for one that was erased.

    A damaged body raises only when it is looked up, so it fails no other command of the same read.
    """

    def __init__(self) -> None:
        self.faults: dict[str, StoreError] = {}

    def __missing__(self, key: str) -> Body | None:
        raise self.faults.get(key) or KeyError(key)


class Log:
    def __init__(
        self,
        connection: Connection,
        tenant: str,
        *,
        keys: Keys | None = None,
        archive: Archive | None = None,
        on_append: Callable[[str], None] = lambda _tenant: None,
    ) -> None:
        self.tenant = tenant
        self.keys = keys or Keys.of(tenant)
        self.archive = archive or Archive(None, tenant)
        self._on_append = on_append
        self.connection = connection
        self._writer = uuid.uuid4().hex
        self._batch_numbers = itertools.count(1)
        self._clock_offset_us = 0
        self._people_key: bytes | None = None
        self._known = (0, 0, 0)  # See `Caller`.
        self._may_have_history = False
        self.evicted_through = 0  # This is as the latest read found it.

    def about_now_us(self) -> int:
        """Estimates the store's time from the last read. Use it only to guess what to load."""
        return time.time_ns() // 1_000 + self._clock_offset_us

    def newest_known(self) -> int:
        """Gives the seq of the newest event that this process knows of, and asks no one."""
        return self._known[0]

    async def run(self, name: str, keys: Keys, more_keys: Sequence[str], *arguments: object) -> Any:
        """Runs one of the scripts that start with `lua/common.lua`."""
        all_keys = (keys.log, keys.bodies, keys.state, keys.index, *more_keys)
        reply = await self.connection.run(
            script("common", name), all_keys, PROJECTION_FORMAT, *arguments
        )
        return self._unless_refused(reply)

    async def _caller(self, *, writing: bool) -> Caller:
        return Caller()

    async def _run_as(
        self, caller: Caller, name: str, more_keys: Sequence[str], *arguments: object
    ) -> Any:
        """Runs one of the scripts that also start with `lua/attachment.lua`."""
        keys = self.keys
        reply = await self.connection.run(
            script("common", "attachment", name),
            (keys.log, keys.bodies, keys.state, keys.index, *more_keys, keys.attachment),
            *(PROJECTION_FORMAT, *arguments, orjson.dumps(tuple(caller))),
        )
        if reply[0] == b"other_history":
            raise await self._other_history(reply[1].decode())
        if reply[0] == b"went_back":
            raise WentBack(
                f"The store has lost part of tenant {self.tenant!r}, as after a flush, a failover "
                "or a restored backup, so actions could run twice. The tenant is stopped. If this "
                "is the right store, run `counterfoil recover`."
            )
        return self._unless_refused(reply)

    async def _other_history(self, id_: str) -> StoreError:
        return NoHistoryHere(
            f"Tenant {self.tenant!r} keeps its history in a SQL database, and this process has "
            "none. Nothing was changed. Set `store.history` or COUNTERFOIL_HISTORY."
        )

    def _unless_refused(self, reply: Any) -> Any:
        if reply[0] == b"behind":
            raise ProjectionsBehind(
                f"The projections of tenant {self.tenant!r} are behind its log. "
                "Run `counterfoil rebuild`."
            )
        if reply[0] == b"newer":
            raise StoreError(
                f"A newer release has written to tenant {self.tenant!r}. Upgrade Counterfoil here."
            )
        if reply[0] == b"ahead":
            raise self.cut_short(position=reply[1], head=reply[2])
        return reply

    def cut_short(self, position: int, head: int) -> LogDamaged:
        return LogDamaged(
            f"The log of tenant {self.tenant!r} has lost events {head + 1} to {position}, so "
            "actions could run twice. Restore it from a backup, or accept the loss by deleting "
            f"{self.keys.state} and {self.keys.index}."
        )

    async def _lacking(self, position: int, head: int) -> StoreError:
        """Gives the error for a reader that knew of an event, and has not found it in the log."""
        if self._may_have_history:
            with suppress(ProjectionsBehind):
                await self.read()  # It raises if the tenant is stopped until `recover`.
                if await self.connection.call("HEXISTS", self.keys.attachment, "recovery"):
                    return StoreUnavailable(
                        f"Tenant {self.tenant!r} was recovered while it was being read. Try again."
                    )
        return self.cut_short(position, head)

    async def require_both_tiers(self) -> None:
        """Names a flush or a wrong history, which to a reader of the bare log would look like an
        empty or a damaged one. What is left of a stopped tenant's log may still be examined.
        """
        if not self._may_have_history:
            return
        head = await self.head()
        if not head or int(
            await self.connection.call("HGET", self.keys.attachment, "scanned") or 0
        ):
            with suppress(*([WentBack] if head else [])):
                await self._run_as(await self._caller(writing=False), "attach", (), 0)

    async def _read(self, wanted: bytes) -> Any:
        if not self._may_have_history:
            keys = self.keys
            reply = await self.connection.run(
                script("common", "no_attachment", "read"),
                (keys.log, keys.bodies, keys.state, keys.index),
                *(HISTORY_FORMAT - 1, wanted),
            )
            if reply[0] != b"newer":
                return self._unless_refused(reply)
            self._may_have_history = True
        return await self._run_as(await self._caller(writing=False), "read", (), wanted)

    async def read(
        self, fields: Iterable[str] = (), bodies: Iterable[str] = (), ranges: Sequence[Range] = ()
    ) -> Snapshot:
        field_names, body_keys = list(fields), list(bodies)
        stretches = [(*r.encoded(), r.names_kind) if r.names_kind else r.encoded() for r in ranges]
        reply = await self._read(orjson.dumps([field_names, body_keys, stretches]))
        _, now, head, found, packed, members, self.evicted_through, *added = reply
        if added:
            field_names, body_keys = ([name.decode() for name in names] for names in added[0])
        self._clock_offset_us = int(now) - time.time_ns() // 1_000
        return Snapshot(
            int(now),
            head,
            dict(zip(field_names, found, strict=True)),
            await self.unpack(body_keys, packed),
            [list(map(parse_member, stored)) for stored in members],
        )

    async def sizes_at(self, ranges: Sequence[Range]) -> tuple[int, list[int]]:
        """Returns the head, and how many items each range held at that head, whatever its limit."""
        wanted = orjson.dumps([[], [], [range_._replace(limit=0).encoded() for range_ in ranges]])
        reply = await self._read(wanted)
        _, _, head, _, _, sizes, self.evicted_through = reply
        return head, sizes

    def batch(
        self,
        changes: Sequence[Change],
        bodies: Sequence[bytes],
        looked_up: tuple[int, Mapping[str, str | bool], int] = (0, {}, 0),
    ) -> Batch:
        encoded = orjson.dumps(list(map(tuple, changes)))
        return Batch(next(self._batch_numbers), encoded, bodies, orjson.dumps(looked_up))

    async def commit(self, batch: Batch) -> CommitResult:
        """Callers must commit one batch at a time, since the server remembers only the last."""
        more_keys = (self.keys.last_commit(self._writer), self.keys.pause, self.keys.files_to_clean)
        arguments = (batch.number, batch.changes, *batch.bodies, batch.looked_up)
        reply = await self._run_as(
            await self._caller(writing=True), "commit", more_keys, *arguments
        )
        if reply[0] != b"ok":
            raise Paused(f"Tenant {self.tenant!r} is being rebuilt. Try again in a moment.")
        self._on_append(self.tenant)
        if len(reply) > 3:
            if int(reply[4]) != self._known[2]:  # A recovery may have brought another people key.
                self._people_key = None
            self._known = (reply[2], int(reply[3]), int(reply[4]))
        return CommitResult([mark == "1" for mark in reply[1].decode()], *reply[2:3])

    async def people_key(self) -> bytes:
        """The tenant's secret, under which `about` is hashed. The first caller makes it."""
        while self._people_key is None:
            self._people_key = await self.connection.call("GET", self.keys.people_key)
            if self._people_key is None:
                await self.make_people_key()
        return self._people_key

    async def make_people_key(self) -> None:
        await self.connection.call("SET", self.keys.people_key, os.urandom(32), "NX")

    async def head(self) -> int:
        last = await self.connection.call("XREVRANGE", self.keys.log, "+", "-", "COUNT", 1)
        return int(last[0][0].partition(b"-")[0]) if last else 0

    async def entries(self, after: int, limit: int, *, wait_ms: int = 0) -> list[Entry]:
        """Reads the events after a seq, waiting up to `wait_ms` for the first. A gap raises."""
        read = ("COUNT", limit, "STREAMS", self.keys.log, f"{after}-0")
        wait = ("BLOCK", wait_ms) if wait_ms else ()
        reply = await self.connection.call("XREAD", *wait, *read, blocking=bool(wait))
        stored = await self.with_older(after, after, limit, reply[0][1] if reply else [])
        return parse_entries(self.tenant, after, stored)

    async def with_older(
        self, after: int, until: int, limit: int, stored: list[StoredEntry]
    ) -> list[StoredEntry]:
        """Takes what the stream holds after a seq, and puts in front what has been trimmed."""
        if (seq_of(stored[0]) - 1 if stored else until) > after:
            id_, evicted = await self.connection.call(
                "HMGET", self.keys.attachment, "id", "scanned"
            )
            if id_ and evicted:
                raise await self._other_history(id_.decode())
        return stored

    async def pages(self, after: int, until: int, size: int = 2_000) -> AsyncIterator[list[Entry]]:
        """Yields the events up to a seq that the log is known to have reached."""
        while after < until:
            if not (entries := await self.entries(after, min(size, until - after))):
                raise await self._lacking(position=until, head=after)
            yield entries
            after = entries[-1].seq

    async def chain(self, last_seq: int, after: int = 0) -> list[Entry]:
        """One subject's events after a seq, oldest first, found by walking back from its last."""
        return (await self.chains([last_seq], after))[0]

    async def chains(self, last_seqs: Sequence[int], after: int = 0) -> list[list[Entry]]:
        found: dict[int, Entry] = {}
        wanted = set(last_seqs)
        while seqs := sorted(seq for seq in wanted if seq > after and seq not in found):
            stored = await self.connection.run(
                script("chains"), [self.keys.log], orjson.dumps(list(map(str, seqs))), after
            )
            entries = list(map(parse_entry, stored or await self._older_links(seqs)))
            found |= {entry.seq: entry for entry in entries if entry.seq > after}
            wanted = {*seqs, *(entry.prev for entry in entries)}
        chains: list[list[Entry]] = [[] for _ in last_seqs]
        for seq, chain in zip(last_seqs, chains, strict=True):
            while entry := found.get(seq):
                chain.append(entry)
                seq = entry.prev if entry.prev < seq else 0
        return [chain[::-1] for chain in chains]

    async def _older_links(self, seqs: Sequence[int]) -> list[StoredEntry]:
        """The stream lacks these events. Only a history could have them."""
        await self.entries(seqs[0] - 1, 1)  # It raises if there is a gap, or a history elsewhere.
        raise await self._lacking(position=seqs[-1], head=await self.head())

    async def body(self, key: str) -> Body | None:
        """Returns None if the body has been erased, or if the key is empty."""
        return (await self.bodies([key]))[key] if key else None

    async def bodies(self, keys: Sequence[str]) -> dict[str, Body | None]:
        packed = await self.connection.call("HMGET", self.keys.bodies, *keys) if keys else []
        found = await self.unpack(keys, packed)
        for fault in found.faults.values():
            raise fault
        return found

    async def first_bodies(self, keys: Sequence[str]) -> list[bytes | None]:
        """Returns the bodies as stored: only the first few if they are large, but at least one."""
        found: list[bytes | None] = await self.connection.run(
            script("bodies"), [self.keys.bodies], orjson.dumps(keys)
        )
        return found

    async def seal_lines(self, first: int, stop: int) -> list[bytes]:
        keys = (self.keys.seals, self.keys.attachment)
        gone, lines = await self.connection.run(script("seals"), keys, first, stop)
        return [*await self._older_seals(first, min(stop, gone)), *lines] if first < gone else lines

    async def add_seals(
        self, lines: Sequence[bytes], tree: Sequence[object], *, after: int, tree_size: int
    ) -> bool:
        """Also sets these fields of the tree, unless it or the number of seals has changed."""
        keys = (self.keys.seals, self.keys.tree, self.keys.attachment)
        arguments = (after, tree_size, len(lines), *lines, *tree)
        return bool(await self.connection.run(script("seal"), keys, *arguments))

    async def lost_seals(self, count: int) -> list[bytes]:
        """Returns the seals that history has beyond the `count` that the store knows of."""
        return []

    async def _older_seals(self, first: int, stop: int) -> list[bytes]:
        raise await self._other_history("")

    async def blocks(self, numbers: Sequence[int]) -> list[bytes | None]:
        """Returns the stored roots of these blocks of the Merkle tree."""
        found: list[bytes | None] = await self.connection.call("HMGET", self.keys.tree, *numbers)
        return found

    async def unpack(self, keys: Sequence[str], packed: Sequence[bytes | None]) -> Bodies:
        """Decodes stored bodies, and fetches those that were archived from their files."""
        found = Bodies()
        archived: dict[bytes, list[str]] = {}
        for key, stored in zip(keys, packed, strict=True):
            if stored and stored.startswith(POINTER):
                archived.setdefault(stored, []).append(key)
                continue
            try:
                found[key] = Body.unpack(stored) if stored else None
            except LogDamaged as fault:
                found.faults[key] = fault
        for pointer, wanted in archived.items():
            await self._fetch(pointer[1:].decode(errors="replace"), wanted, found)
        return found

    async def _fetch(self, name: str, keys: list[str], found: Bodies) -> None:
        fault: StoreError | None = None
        try:
            held = await asyncio.to_thread(self.archive.read, name)
        except StoreError as error:
            held, fault = {}, error
        found.update((key, held[key]) for key in keys if key in held)
        if lacking := [key for key in keys if key not in held]:
            pointers = await self.connection.call("HMGET", self.keys.bodies, *lacking)
            for key, pointer in zip(lacking, pointers, strict=True):
                if pointer is None:  # It was erased after its pointer was read.
                    found[key] = None
                else:
                    found.faults[key] = fault or LogDamaged(
                        f"The archive file {self.archive.path(name)} has lost a body. Restore it."
                    )


class LogForResults(Log):
    """Lets a process with no history record the results of what it dispatched before the tenant
    was attached. The store allows that until the first eviction, since Redis still has everything.
    """

    def __init__(self, log: Log) -> None:
        super().__init__(log.connection, log.tenant, archive=log.archive, on_append=log._on_append)
        self._known = log._known  # So it notices if the store has lost those dispatches.
        self._may_have_history = True

    async def _caller(self, *, writing: bool) -> Caller:
        return Caller("", *self._known, only_results=True)


def seq_of(stored: StoredEntry) -> int:
    return int(stored[0].partition(b"-")[0])


def parse_entries(tenant: str, after: int, stored: Sequence[StoredEntry]) -> list[Entry]:
    entries = list(map(parse_entry, stored))
    if entries and entries[-1].seq != after + len(entries):
        raise _gaps(tenant, after, entries)
    return entries


def _gaps(tenant: str, after: int, entries: list[Entry]) -> LogDamaged:
    gaps = [
        str(low + 1) if high == low + 2 else f"{low + 1} to {high - 1}"
        for low, high in itertools.pairwise([after, *(entry.seq for entry in entries)])
        if high > low + 1
    ]
    return LogDamaged(
        f"The log of tenant {tenant!r} is missing events {', '.join(gaps[:20])}. "
        "It must never be trimmed; restore it from a backup."
    )


def parse_entry(stored: StoredEntry) -> Entry:
    """Reads a stream entry as `lua/commit.lua` wrote it."""
    entry_id, fields = stored
    try:
        seq = int(entry_id.removesuffix(b"-0"))
        if fields[0] == b"v" and int(fields[1]) > VERSION:
            raise from_the_future(seq, f"version {int(fields[1])}")
        _, _, _, at, _, prev, _, type_, _, subject, _, actor, _, data, _, body = fields
        parts = type_.decode(), subject.decode(), actor.decode(), orjson.loads(data), body.decode()
        fact = tuple.__new__(Fact, parts)  # Calling the class takes twice as long.
        entry = tuple.__new__(Entry, (seq, int(at), int(prev), fact))
    except ValueError:
        raise LogDamaged(
            f"Entry {entry_id.decode()} of the log is not a Counterfoil event. "
            "Only Counterfoil may write to the log; restore it from a backup."
        ) from None
    if fact.type not in TYPES:
        raise from_the_future(seq, f"type {fact.type!r}")
    return entry


def from_the_future(seq: int, what: str) -> StoreError:
    return StoreError(
        f"Event {seq} has {what}, which this release does not know. Upgrade Counterfoil here."
    )
