"""Works out what a run of events changes in history's projections, for a copy or a rebuild."""

from collections.abc import Collection, Sequence
from typing import Any, Protocol

from ...ledger.events.envelope import Entry
from ...ledger.history.action_rows import ActionRow, Key
from ...ledger.history.tables import Projections
from .. import kinds
from ..engine.replayer import Replayer
from .lists import Lists
from .past import add_marks


class Earlier(Protocol):
    """The projections as they were before those events."""

    async def fields(self, names: Collection[str]) -> dict[str, bytes]: ...

    async def action_rows(self, keys: Sequence[Key]) -> list[ActionRow]: ...


async def changes_by(tenant: str, earlier: Earlier, entries: Sequence[Entry]) -> Projections:
    gathered = _Gathered(earlier, entries[0].seq - 1)
    lists = Lists(tenant, gathered.changes)

    def changed(subject: str, version: int, state: Any, before: Any) -> None:
        gathered.finished[subject] = kinds.is_finished(subject, state)
        lists.changed(subject, version, state, before)

    replayer = Replayer(gathered, changed)
    try:
        await replayer.replay(entries)
        await replayer.flush()
    finally:
        await replayer.close()
    await lists.derive(entries, earlier.action_rows)
    add_marks(gathered.changes, entries)
    return gathered.changes


class _Gathered:
    """Keeps what a replayer writes, so that all of it can share one transaction."""

    def __init__(self, earlier: Earlier, position: int) -> None:
        self.position = position
        self.changes = Projections(tallied=kinds.TALLIED)
        self.finished: dict[str, bool] = {}  # It spares decoding a state that was just encoded.
        self._earlier = earlier

    async def read(self, fields: Sequence[str]) -> list[bytes | None]:
        return list(map((await self._earlier.fields(fields)).get, fields))

    async def write(
        self, position: int, fields: list[str], removed: list[str], added: list[str], format_: int
    ) -> None:
        changes = self.changes
        for name, value in zip(fields[::2], fields[1::2], strict=True):
            finished = self.finished.get(name)
            resident = kinds.is_resident(name, value) if finished is None else not finished
            changes.fields[name] = value, resident
        for members, there in ((removed, False), (added, True)):
            changes.members |= {m: there for m in members if not m.startswith(kinds.ONLY_IN_REDIS)}
        changes.format = max(changes.format, format_)
