"""A tenant's log when the process has a history: its older part is read from there."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import orjson

from ..errors import LogDamaged, StoreError
from ..store.archive import POINTER, Archive
from ..store.connection import Connection
from ..store.indexes import Range
from ..store.log import Bodies, Caller, Log, StoredEntry, seq_of
from .database import Database
from .sql import HistoryUnavailable
from .tables import Found, Standing, TenantTables

_ANY_RECOVERY = 2**53  # What history holds must be in the log, whatever has been recovered.


class Attachment(NamedTuple):
    """What Redis records of a tenant's history, in the hash `Keys.attachment`."""

    attached: bool  # Whether the tenant is attached to this process's history.
    head: int
    evicted_through: int  # Anything up to this seq may have left Redis, and nothing later has.
    scanned: int  # Eviction has looked at the events up to this seq.
    seals: int  # How many seals have left Redis.

    def has_outrun(self, standing: Standing) -> bool:
        """Says whether Redis has let go of events or seals that history lacks.

        A rebuild raises `evicted_through` too, but it leaves the events and bodies to be copied.
        """
        return standing.position < self.scanned or standing.seals < self.seals


class Group(NamedTuple):
    """What leaves Redis together, or not at all."""

    fields: list[str]  # Each name, then the value that the field must still have if it is there.
    members: Sequence[str] = ()
    bodies: Sequence[str] = ()
    must_be_empty: Sequence[Sequence[object]] = ()  # Ranges of indexes.


class Eviction(NamedTuple):
    """One step, as `lua/evict.lua` reads it."""

    after: int
    through: int
    groups: Sequence[Group]
    seals: int  # How many seals and blocks history has.
    blocks: int
    only_sealed: bool  # Whether an event must be sealed before it is trimmed.


class Evicted(NamedTuple):
    subjects: int = 0
    bodies: int = 0
    size: int = 0  # The bytes that those bodies took.


class LogWithHistory(Log):
    def __init__(
        self,
        connection: Connection,
        tenant: str,
        history: Database,
        archive: Archive,
        on_append: Callable[[str], None],
    ) -> None:
        super().__init__(connection, tenant, archive=archive, on_append=on_append)
        self.tables = TenantTables(history, tenant)
        self._may_have_history = True
        self.recovering = False  # `recover` sets this, in order to write to a stopped tenant.
        self._checked_at = -1  # The connection's count of breaks when history was last asked.
        self._seals_compared_at = -1  # The same, for the seals.

    async def _caller(self, *, writing: bool) -> Caller:
        """A new connection may lead to a server that has lost events, so history is asked first."""
        breaks = self.connection.breaks
        if self._checked_at != breaks or (writing and not self._known[0]):
            try:
                await self.confirm(await self.tables.standing())
                self._checked_at = breaks
            except HistoryUnavailable:
                # A process that knows of an event can rely on that for now. It may hold results
                # that exist nowhere else. Any other may read, unless the log may have been flushed.
                if not self._known[0] and (writing or not await self.head()):
                    raise
        return Caller(self.tables.database.id, *self._known, self.recovering)

    async def _other_history(self, id_: str) -> StoreError:
        await self.tables.standing()  # If history is down, that is the error to report.
        if id_ == self.tables.database.id:  # It was down when the script was sent with no id.
            return HistoryUnavailable(
                f"History at {self.tables.database.name} has only just come back. "
                "Nothing was changed. Try again."
            )
        return StoreError(
            f"Tenant {self.tenant!r} keeps its history in the database with the id {id_}, and "
            f"{self.tables.database.name} is another one. Nothing was changed. Set "
            "`store.history` or COUNTERFOIL_HISTORY to the right one, or restore it from a backup."
        )

    async def confirm(self, standing: Standing) -> Attachment:
        """Stops the tenant unless the log has the last event that history has."""
        known = (standing.position, standing.position_us, _ANY_RECOVERY)
        caller = Caller(self.tables.database.id, *known, self.recovering)
        _, id_, recovery, *numbers = await self._run_as(caller, "attach", (), 0)
        attachment = Attachment(id_ == caller.history_id.encode(), *numbers)
        self.evicted_through = attachment.evicted_through
        if (int(recovery), standing.position) > (self._known[2], self._known[0]):
            self._known = (standing.position, standing.position_us, int(recovery))
        return attachment

    async def attach(self) -> str:
        """Makes this the tenant's history unless it has another, and returns the history's id."""
        await self._run_as(caller := await self._caller(writing=True), "attach", (), 1)
        return caller.history_id

    async def attachment(self) -> tuple[Standing, Attachment]:
        """Says how far both tiers have come, after checking that they belong together."""
        attachment = await self.confirm(standing := await self.tables.standing())
        if attachment.has_outrun(standing):
            # Another process may have copied and evicted since history was read.
            standing = await self.tables.standing()
            if attachment.has_outrun(standing):
                raise LogDamaged(
                    f"History at {self.tables.database.name} ends at event {standing.position} of "
                    f"tenant {self.tenant!r}, and Redis has let go of what came up to "
                    f"{attachment.scanned}. It was probably restored from an older backup, so "
                    "actions could run twice. Restore a newer backup, or accept the loss with "
                    "`counterfoil recover`."
                )
        return standing, attachment

    async def look_up(self, fields: Sequence[str], ranges: Sequence[Range] = ()) -> Found:
        needed = self.evicted_through
        if (found := await self.tables.read(fields, ranges)).position < needed:
            await self.attachment()  # It raises unless Redis still has the events to copy again.
            raise HistoryUnavailable(
                f"History at {self.tables.database.name} has gone back, and must catch up with "
                f"tenant {self.tenant!r}. A worker sees to that, as does `counterfoil archive`. "
                "Nothing was lost."
            )
        return found

    async def evict(self, eviction: Eviction) -> Evicted | None:
        """Returns None if another process got there first, or if a rebuild is under way."""
        step = orjson.dumps(eviction, default=tuple)
        keys = (self.keys.seals, self.keys.tree, self.keys.rebuilding)
        reply = await self._run_as(await self._caller(writing=True), "evict", keys, step)
        return Evicted(*reply[1:]) if reply[0] == b"ok" else None

    async def make_people_key(self) -> None:
        """If Redis has lost the key, a new one would hide everyone from erasure."""
        if key := (await self.tables.standing()).people_key:
            await self.connection.call("SET", self.keys.people_key, key, "NX")
        else:
            await super().make_people_key()

    async def with_older(
        self, after: int, until: int, limit: int, stored: list[StoredEntry]
    ) -> list[StoredEntry]:
        if (end := seq_of(stored[0]) - 1 if stored else until) <= after:
            return stored
        return [*await self.tables.events(after, end, limit), *stored][:limit]

    async def _older_links(self, seqs: Sequence[int]) -> list[StoredEntry]:
        return await self.tables.chains(seqs) or await super()._older_links(seqs)

    async def unpack(self, keys: Sequence[str], packed: Sequence[bytes | None]) -> Bodies:
        stored = dict(zip(keys, packed, strict=True))
        try:
            if elsewhere := _elsewhere(keys, packed):
                found = await self.tables.bodies(elsewhere)
                stored |= {key: body for key, body in zip(elsewhere, found, strict=True) if body}
        except HistoryUnavailable as fault:
            here = [key for key in stored if key not in elsewhere]
            bodies = await super().unpack(here, [stored[key] for key in here])
            bodies.faults |= dict.fromkeys(elsewhere, fault)
            return bodies
        return await super().unpack(list(stored), list(stored.values()))

    async def first_bodies(self, keys: Sequence[str]) -> list[bytes | None]:
        packed = await super().first_bodies(keys)
        if not (elsewhere := _elsewhere(keys, packed)):
            return packed
        found = dict(
            zip(elsewhere, await self.tables.bodies(elsewhere, bounded=True), strict=False)
        )
        end = keys.index(elsewhere[len(found)]) if len(found) < len(elsewhere) else len(packed)
        return [found.get(key) or body for key, body in zip(keys, packed[:end], strict=False)]

    async def lost_seals(self, count: int) -> list[bytes]:
        """A store can lose seals alone only while its connection is broken, so this asks once
        after each break. A flush takes the events too, and `recover` then brings both back.
        """
        lost: list[bytes] = []
        if (breaks := self.connection.breaks) != self._seals_compared_at:
            with suppress(StoreError):  # Sealing does not wait for history.
                standing, attachment = await self.attachment()
                if attachment.attached and standing.seals > count:
                    lost = await self.tables.seals(count, standing.seals)
                else:
                    self._seals_compared_at = breaks
        return lost

    async def _older_seals(self, first: int, stop: int) -> list[bytes]:
        return await self.tables.seals(first, stop)

    async def blocks(self, numbers: Sequence[int]) -> list[bytes | None]:
        here = await super().blocks(numbers)
        older = await self.tables.blocks(
            [n for n, block in zip(numbers, here, strict=True) if not block]
        )
        return [block or older.get(number) for number, block in zip(numbers, here, strict=True)]


def _elsewhere(keys: Sequence[str], packed: Sequence[bytes | None]) -> list[str]:
    """Lists the bodies that history may have. An empty one has been erased, and is not listed."""
    return [
        key
        for key, body in zip(keys, packed, strict=False)
        if key and (body is None or body.startswith(POINTER))
    ]
