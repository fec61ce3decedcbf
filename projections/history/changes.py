"""Works out what a run of events changes in history's projections, for a copy or a rebuild."""

from collections.abc import Collection, Sequence
from typing import Protocol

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
    replayer = Replayer(gathered, lists.changed)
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
        self._earlier = earlier

    async def read(self, fields: Sequence[str]) -> list[bytes | None]:
        return list(map((await self._earlier.fields(fields)).get, fields))

    async def write(
        self, position: int, fields: list[str], removed: list[str], added: list[str], format_: int
    ) -> None:
        changes = self.changes
        for name, value in zip(fields[::2], fields[1::2], strict=True):
            changes.fields[name] = value, kinds.is_resident(name, value)
        changes.members |= dict.fromkeys(removed, False) | dict.fromkeys(added, True)
        changes.format = max(changes.format, format_)
