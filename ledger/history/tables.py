"""One tenant's rows in history: how they are read, and how a step of the copy is written."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, permutations
from typing import NamedTuple, TypeVar

from ..errors import LogDamaged
from ..events.catalogue import TYPES, Type
from ..events.envelope import VERSION
from ..store.indexes import Item, Range, parse_member
from ..store.log import FIELDS, StoredEntry, from_the_future
from . import action_rows, tallies, texts
from .action_rows import ActionRow, Key
from .database import Database
from .sql import Row, Sql

T = TypeVar("T")

_EVENT = (
    "SELECT seq, version, at, prev, type, subject, actor, data, body FROM entries WHERE tenant = ?"
)
_LINK = "SELECT seq, at, prev, subject, body, version, type FROM entries WHERE tenant = ?"
_NAMES_TWICE = [name for name in FIELDS for _ in range(2)]  # Each value replaces the second.
_MAX_BODY_BYTES = 8 * 1024 * 1024
_LINKS_IN_A_READ = 20
_DISCARDED_AT_ONCE = 10_000
_ZEROED = b"\0"  # SQLite's erased bodies begin with this, and no other body does.


class Standing(NamedTuple):
    """How far history has come with a tenant. It is all zeros for one that it does not know."""

    number: int = 0
    generation: int = 0
    position: int = 0
    position_us: int = 0  # The time of that event, which tells it from another with the same seq.
    seals: int = 0
    blocks: int = 0
    format: int = 0
    people_key: bytes | None = None


class Found(NamedTuple):
    """What history held when its last event was `position`."""

    position: int
    fields: dict[str, bytes]
    ranges: list[list[Item]]


class Link(NamedTuple):
    """As much of an event as eviction needs. It is far quicker to read than the whole."""

    seq: int
    at_us: int
    prev: int
    subject: str
    body_digest: str


@dataclass
class Projections:
    """Changes to the fields, index members and actions' rows of one generation."""

    fields: dict[str, tuple[str, bool]] = field(default_factory=dict)  # Values, and if resident.
    members: dict[str, bool] = field(default_factory=dict)  # Whether each is there afterwards.
    rows: list[ActionRow] = field(default_factory=list)
    moved_rows: list[Key] = field(default_factory=list)
    format: int = 0
    tallied: tuple[str, ...] = ()  # The indexes whose names begin like these have tallies.


@dataclass
class Step:
    """All that one transaction of the copy adds."""

    events: Sequence[StoredEntry] = ()
    bodies: Mapping[str, bytes] = field(default_factory=dict)
    erased: Sequence[str] = ()  # The keys of bodies.
    erased_events: Sequence[int] = ()  # The seqs of the events that had them.
    projections: Projections = field(default_factory=Projections)
    seals: Sequence[bytes] = ()
    blocks: Sequence[bytes] = ()
    people_key: bytes | None = None


class TenantTables:
    def __init__(self, database: Database, tenant: str) -> None:
        self.database = database
        self._tenant = tenant

    def _standing(self, sql: Sql) -> Standing:
        columns = ", ".join(Standing._fields)
        rows = sql.rows(f"SELECT {columns} FROM tenants WHERE name = ?", self._tenant)
        return Standing(*rows[0]) if rows else Standing()

    async def _read(self, work: Callable[[Sql, Standing], T], *, unbounded: bool = False) -> T:
        return await self.database.read(
            lambda sql: work(sql, self._standing(sql)), unbounded=unbounded
        )

    async def ask(self, work: Callable[[Sql, Standing], T], seconds: float) -> T:
        return await self.database.ask(lambda sql: work(sql, self._standing(sql)), seconds)

    async def standing(self) -> Standing:
        return await self.database.read(self._standing)

    async def read(self, fields: Collection[str] = (), ranges: Sequence[Range] = ()) -> Found:
        def work(sql: Sql, now: Standing) -> Found:
            items = _items(sql, now.generation, ranges)
            return Found(now.position, fields_of(sql, now.generation, fields), items)

        return await self._read(work)

    async def action_rows(self, keys: Sequence[Key]) -> list[ActionRow]:
        return await self._read(lambda sql, now: action_rows.read(sql, now.generation, keys))

    async def sizes(
        self, ranges: Sequence[Range], tallied: tuple[str, ...]
    ) -> tuple[int, list[int]]:
        count = "SELECT count(*) FROM members WHERE generation = ? AND member > ? AND member < ?"

        def work(sql: Sql, now: Standing) -> tuple[int, list[int]]:
            by_tally = {r for r in ranges if r.name.startswith(tallied) and not r.after}
            bounds = (bound for range_ in by_tally for bound in _bounds(range_))
            before = tallies.sizes_before(sql, now.generation, bounds)

            def size(range_: Range) -> int:
                low, high = _bounds(range_)
                if range_ in by_tally:
                    return max(0, before[high] - before[low])
                return int(sql.rows(count, now.generation, low, high)[0][0])

            return now.position, list(map(size, ranges))

        return await self._read(work, unbounded=True)

    async def fields_under(self, prefixes: Iterable[str]) -> dict[str, bytes]:
        """Returns the fields whose names begin with one of these."""
        select = "SELECT name, value FROM fields WHERE generation = ? AND name >= ? AND name < ?"
        bounds = [(prefix, prefix + b"\xff") for prefix in map(str.encode, prefixes)]
        found = await self._read(lambda sql, now: sql.each(select, bounds, now.generation))
        return {name.decode(): value for rows in found for name, value in rows}

    async def resident_fields(self, after: str, limit: int) -> dict[str, bytes]:
        """Returns a page of the fields that Redis must hold, in the order of their names."""
        select = (
            "SELECT name, value FROM fields WHERE generation = ? AND resident = 1 AND name > ? "
            "ORDER BY name LIMIT ?"
        )
        rows = await self._read(
            lambda sql, now: sql.rows(select, now.generation, after.encode(), limit)
        )
        return {name.decode(): value for name, value in rows}

    async def members(self, members: Sequence[bytes]) -> set[bytes]:
        """Returns those of these members that history has."""
        select = "SELECT member FROM members WHERE generation = ? AND member"
        rows = await self._read(lambda sql, now: sql.among(select, members, now.generation))
        return {member for (member,) in rows}

    async def events(self, after: int, until: int, limit: int) -> list[StoredEntry]:
        return await self._read(lambda sql, now: events_of(sql, now.number, after, until, limit))

    async def events_at(self, seqs: Sequence[int]) -> list[StoredEntry]:
        rows = await self._read(lambda sql, now: sql.among(f"{_EVENT} AND seq", seqs, now.number))
        return list(map(_as_in_the_stream, rows))

    async def chains(self, seqs: Sequence[int]) -> list[StoredEntry]:
        """Returns these events, and some or all of the earlier ones of their subjects."""

        def work(sql: Sql, now: Standing) -> list[Row]:
            rows: list[Row] = []
            wanted = seqs
            for _ in range(_LINKS_IN_A_READ):
                rows += (level := sql.among(f"{_EVENT} AND seq", wanted, now.number))
                wanted = [row[3] for row in level if row[3]]
            return rows

        return list(map(_as_in_the_stream, await self._read(work)))

    async def links(self, after: int, until: int) -> list[Link]:
        select = f"{_LINK} AND seq > ? AND seq <= ? ORDER BY seq"
        rows = await self._read(lambda sql, now: sql.rows(select, now.number, after, until))
        return self._links(rows, until - after)

    async def links_at(self, seqs: Sequence[int]) -> list[Link]:
        rows = await self._read(lambda sql, now: sql.among(f"{_LINK} AND seq", seqs, now.number))
        return self._links(rows, len(seqs))

    def _links(self, rows: Sequence[Row], expected: int) -> list[Link]:
        if len(rows) != expected:
            raise LogDamaged(
                f"History at {self.database.name} is missing events of tenant {self._tenant!r}. "
                "Restore it from a backup."
            )
        for (version, type_), seq in {row[5:]: row[0] for row in rows}.items():
            if version > VERSION or type_.decode() not in TYPES:
                raise from_the_future(seq, f"version {version} of type {type_.decode()!r}")
        return [
            tuple.__new__(Link, (seq, at_us, prev, subject.decode(), body.decode()))
            for seq, at_us, prev, subject, body, _, _ in rows
        ]

    async def bodies(self, keys: Sequence[str], *, bounded: bool = False) -> list[bytes | None]:
        """With `bounded`, it returns only the first few if they are large, but at least one."""

        def work(sql: Sql, now: Standing) -> list[bytes | None]:
            wanted = keys
            if bounded:
                sizes = body_sizes(sql, now.number, keys)
                totals = accumulate(sizes.get(key, 0) for key in keys)
                wanted = keys[: sum(total <= _MAX_BODY_BYTES for total in totals) + 1]
            return list(map(bodies_of(sql, now.number, wanted).get, wanted))

        return await self._read(work)

    async def seals(self, first: int, stop: int) -> list[bytes]:
        select = (
            "SELECT line FROM seals WHERE tenant = ? AND number >= ? AND number < ? ORDER BY number"
        )
        rows = await self._read(lambda sql, now: sql.rows(select, now.number, first, stop))
        return [line for (line,) in rows]

    async def blocks(self, numbers: Sequence[int]) -> dict[int, bytes]:
        select = "SELECT number, hash FROM blocks WHERE tenant = ? AND number"
        return dict(await self._read(lambda sql, now: sql.among(select, numbers, now.number)))

    async def append(self, before: Standing, step: Step) -> bool:
        """Writes a step, unless another process has moved history on since `before` was read."""

        def work(sql: Sql) -> bool:
            if not before.number:
                number = _new_number(sql)  # This also makes another first copier wait.
                if self._standing(sql).number:
                    return False
                sql.insert("tenants", [(self._tenant, number, number, 0, 0, 0, 0, 0, None, 0)])
            now = before if before.number else self._standing(sql)
            events = [_as_a_row(now.number, entry) for entry in step.events]
            position, position_us = events[-1][:2] if events else (now.position, now.position_us)
            moved = sql.rows(
                "UPDATE tenants SET position = ?, position_us = ?, seals = ?, blocks = ?, "
                "format = ?, people_key = ? WHERE name = ? AND generation = ? AND position = ? "
                "AND seals = ? AND blocks = ? RETURNING number",
                *(position, position_us, now.seals + len(step.seals)),
                *(now.blocks + len(step.blocks), max(now.format, step.projections.format)),
                *(now.people_key or step.people_key, self._tenant),
                *(now.generation, now.position, now.seals, now.blocks),
            )
            if not moved:
                return False
            sql.insert("entries", events)
            sql.insert("bodies", [(now.number, *body) for body in step.bodies.items()])
            sql.erase_bodies(now.number, step.erased)
            texts.erase(sql, now.number, step.erased_events)
            sql.insert("seals", [(now.number, *seal) for seal in enumerate(step.seals, now.seals)])
            sql.insert("blocks", [(now.number, *b) for b in enumerate(step.blocks, now.blocks)])
            _project(sql, now.generation, step.projections)
            return True

        return await self.database.write(work)

    async def new_generation(self) -> "SpareGeneration":
        return SpareGeneration(self, self._tenant, await self.database.write(_new_number))


class SpareGeneration:
    """A second set of a tenant's fields and members, which a rebuild fills beside the live one."""

    def __init__(self, tables: TenantTables, tenant: str, number: int) -> None:
        self._tables = tables
        self._database = tables.database
        self._tenant = tenant
        self._number = number

    async def fields(self, names: Collection[str]) -> dict[str, bytes]:
        return await self._database.read(lambda sql: fields_of(sql, self._number, names))

    async def action_rows(self, keys: Sequence[Key]) -> list[ActionRow]:
        return await self._database.read(lambda sql: action_rows.read(sql, self._number, keys))

    async def write(self, changes: Projections) -> None:
        await self._database.write(lambda sql: _project(sql, self._number, changes))

    async def swap_in(self, position: int) -> bool:
        """Makes this the live generation if history is still at `position`. The other is spare."""
        now = await self._tables.standing()
        update = (
            "UPDATE tenants SET generation = ? "
            "WHERE name = ? AND position = ? AND generation IN (?, ?) RETURNING number"
        )
        parameters = (self._number, self._tenant, position, now.generation, self._number)
        if swapped := await self._database.write(lambda sql: sql.rows(update, *parameters)):
            self._number = now.generation
        return bool(swapped)

    async def differences(self, position: int) -> list[str] | None:
        """Names what differs from the live generation, or is None if history has moved on."""

        def work(sql: Sql, now: Standing) -> list[str] | None:
            if now.position != position:
                return None
            names = set()
            for prefix, columns, table in (
                ("", "name, value, resident", "fields"),
                ("index ", "member", "members"),
                ("tally ", "prefix, members", "tallies"),
                ("row ", f"id, {action_rows.COLUMNS}", "action_rows"),
            ):
                select = f"SELECT {columns} FROM {table} WHERE generation = ?"
                for pair in permutations((now.generation, self._number)):
                    rows = sql.rows(f"{select} EXCEPT {select}", *pair)
                    names |= {prefix + row[0].decode(errors="replace") for row in rows}
            return sorted(names)

        return await self._tables._read(work, unbounded=True)

    async def discard(self) -> None:
        """Deletes it a page at a time, so that copiers get their turns."""

        def work(sql: Sql, table: str, key: str) -> bool:
            if sql.rows("SELECT 1 FROM tenants WHERE generation = ?", self._number):
                return False  # A swap succeeded although its answer was lost.
            # A page is a range of keys. With `IN (SELECT ...)`, PostgreSQL would run that query
            # again for each row, as long as its statistics do not know this generation.
            rows = f"FROM {table} WHERE generation = ?"
            last = f"SELECT {key} {rows} ORDER BY {key} LIMIT 1 OFFSET {_DISCARDED_AT_ONCE}"
            if end := sql.rows(last, self._number):
                marks = ", ".join("?" * len(end[0]))
                sql.rows(f"DELETE {rows} AND ({key}) <= ({marks})", self._number, *end[0])
            else:
                sql.rows(f"DELETE {rows}", self._number)
            return bool(end)

        keys = {
            "fields": "name",
            "members": "member",
            "tallies": "digits, prefix",
            "action_rows": "time_us, id",
        }
        for table, key in keys.items():
            while await self._database.write(partial(work, table=table, key=key)):
                pass


async def tenant_names(database: Database) -> list[str]:
    rows = await database.read(lambda sql: sql.rows("SELECT name FROM tenants"))
    return [name for (name,) in rows]


def _new_number(sql: Sql) -> int:
    return int(sql.rows("UPDATE history SET numbers = numbers + 1 RETURNING numbers")[0][0])


def events_of(sql: Sql, tenant: int, after: int, until: int, limit: int) -> list[StoredEntry]:
    select = f"{_EVENT} AND seq > ? AND seq <= ? ORDER BY seq"
    return list(map(_as_in_the_stream, sql.rows(select, tenant, after, min(until, after + limit))))


def events_with_text(sql: Sql, tenant: int, after: int, until: int) -> list[StoredEntry] | None:
    """Leaves out most events that have nothing to search for. It is None if any are missing."""
    span = "AND seq > ? AND seq <= ?"
    count = sql.rows(f"SELECT count(*) FROM entries WHERE tenant = ? {span}", tenant, after, until)
    if count != [(until - after,)]:
        return None
    has_text = f"length(body) > 0 OR type = ? OR {sql.words['place_in_data']} > 0"
    rows = sql.rows(
        f"{_EVENT} {span} AND ({has_text}) ORDER BY seq",
        *(tenant, after, until, Type.ERASED.encode(), b'"receipt"'),
    )
    return list(map(_as_in_the_stream, rows))


def body_sizes(sql: Sql, tenant: int, keys: Sequence[str]) -> dict[str, int]:
    select = "SELECT key, length(packed) FROM bodies WHERE tenant = ? AND key"
    return dict(sql.among(select, keys, tenant))


def bodies_of(sql: Sql, tenant: int, keys: Sequence[str]) -> dict[str, bytes]:
    rows = sql.among("SELECT key, packed FROM bodies WHERE tenant = ? AND key", keys, tenant)
    return {key: packed for key, packed in rows if not packed.startswith(_ZEROED)}


def fields_of(sql: Sql, generation: int, names: Collection[str]) -> dict[str, bytes]:
    select = "SELECT name, value FROM fields WHERE generation = ? AND name"
    rows = sql.among(select, [name.encode() for name in names], generation)
    return {name.decode(): value for name, value in rows}


def _bounds(range_: Range) -> tuple[bytes, bytes]:
    low, high, _, _ = range_.encoded()
    return low[1:].encode(), high[1:].encode()


def _items(sql: Sql, generation: int, ranges: Sequence[Range]) -> list[list[Item]]:
    """A round of the writer reads a few ranges for each run, so like ones share a statement."""
    items = {}
    for limit, reverse in {(range_.limit, range_.reverse) for range_ in ranges}:
        select = (
            "SELECT member FROM members WHERE generation = ? AND member > ? AND member < ? "
            f"ORDER BY member {'DESC' if reverse else 'ASC'} LIMIT {limit:d}"
        )
        alike = [range_ for range_ in ranges if (range_.limit, range_.reverse) == (limit, reverse)]
        found = sql.each(select, list(map(_bounds, alike)), generation)
        for range_, rows in zip(alike, found, strict=True):
            items[range_] = [parse_member(member) for (member,) in sorted(rows, reverse=reverse)]
    return [items[range_] for range_ in ranges]


def _project(sql: Sql, generation: int, changes: Projections) -> None:
    fields = [
        (generation, name.encode(), value.encode(), int(resident))
        for name, (value, resident) in sorted(changes.fields.items())
    ]
    sql.replace("fields", ("generation", "name"), fields)
    action_rows.write(sql, generation, changes.rows, changes.moved_rows)
    members = [(name.encode(), changes.members[name]) for name in sorted(changes.members)]
    tallied = tuple(map(str.encode, changes.tallied))
    growth = {
        prefix: _change_members(sql, generation, some)
        for prefix, some in tallies.grouped(members, tallied).items()
    }
    growth.pop(tallies.NONE, None)
    tallies.update(sql, generation, growth)


def _change_members(sql: Sql, generation: int, members: Sequence[tuple[bytes, bool]]) -> int:
    """Returns by how many the members grew. Doing it a second time changes nothing."""
    removed = [member for member, there in members if not there]
    added = [(generation, member) for member, there in members if there]
    gone = sql.delete("members", "generation = ? AND member", removed, generation)
    return sql.merge("members", added, "DO NOTHING") - gone


def _as_a_row(tenant: int, entry: StoredEntry) -> Row:
    entry_id, (_, version, _, at, _, prev, _, type_, _, subject, _, actor, _, data, _, body) = entry
    seq = int(entry_id[:-2])
    return seq, int(at), int(prev), tenant, int(version), type_, subject, actor, data, body


def _as_in_the_stream(row: Row) -> StoredEntry:
    fields = _NAMES_TWICE.copy()
    fields[1::2] = (b"%d" % row[1], b"%d" % row[2], b"%d" % row[3], *row[4:])
    return b"%d-0" % row[0], fields
