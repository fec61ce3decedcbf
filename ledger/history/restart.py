"""Finds out what a tenant's store has lost, and starts its log again from history's last event."""

from typing import NamedTuple

from ..audit.merkle import BLOCK, Tree
from ..errors import StoreError
from ..store.archive import POINTER
from ..store.log import HISTORY_FORMAT
from ..store.set_aside import set_aside
from .log import LogWithHistory
from .tables import Standing

_PAGE = 2_000


class Loss(NamedTuple):
    head: int  # The last event in Redis.
    position: int  # The last event in history.
    known: int  # The newest event that any process knew of, as far as it told the store.
    needs_history: bool  # Whether Redis's log cannot be continued, so history's must be.
    diverged: bool  # Whether Redis then has events that history lacks.
    new_history: bool = False  # Whether an empty history takes the place of a lost one.

    @property
    def kept(self) -> int:
        """Gives the event from which the log goes on. It is 0 if the log starts again."""
        return self.position if self.needs_history else self.head


async def loss_of(log: LogWithHistory) -> Loss | None:
    """Returns None if the tenant has lost nothing that any process or history knows of."""
    call, standing = log.connection.call, await log.tables.standing()
    attachment = await log.confirm(standing)  # It raises if the tenant has another history.
    id_, stopped = await call("HMGET", log.keys.attachment, "id", "stopped")
    position, head = standing.position, attachment.head
    has_position = not position or await _same_in_both(log, position)
    behind = attachment.has_outrun(standing)
    if (behind or not has_position) and await log.tables.standing() != standing:
        return await loss_of(log)  # A worker has copied and evicted meanwhile.
    # Without its attachment, Redis cannot say what has been evicted.
    unsure = not id_ and int(await call("HGET", log.keys.state, "#format") or 0) >= HISTORY_FORMAT
    if has_position and not behind and not unsure and stopped is None:
        return None
    needs_history = behind or not has_position
    diverged = needs_history and head > 0 and not await _same_in_both(log, head)
    return Loss(head, position, max(position, head, int(stopped or 0)), needs_history, diverged)


async def loss_after_restore(log: LogWithHistory) -> Loss | None:
    """Tiers that went back together agree, so only the operator knows that something is lost."""
    if (loss := await loss_of(log)) or not (head := await log.head()):
        return loss
    return Loss(head, (await log.tables.standing()).position, head, False, False)


async def loss_of_history(log: LogWithHistory) -> Loss | None:
    """Says what it would lose to go on with this history. Returns None if it is the tenant's own.

    Redis's log can go on only if it is whole, since a log with a gap could never be verified.
    """
    standing, database = await log.tables.standing(), log.tables.database
    id_, scanned, stopped = await log.connection.call(
        "HMGET", log.keys.attachment, "id", "scanned", "stopped"
    )
    if not id_ or id_.decode() == database.id:
        return None
    if standing.position:
        raise StoreError(
            f"Tenant {log.tenant!r} keeps its history elsewhere, and {database.name} is another "
            "one, which has a tenant of the same name. Nothing was changed. Set `store.history` or "
            "COUNTERFOIL_HISTORY to the right one."
        )
    head = await log.head()
    has_gaps = bool(int(scanned or 0)) or await _lacks_archived_bodies(log)
    return Loss(head, 0, max(head, int(stopped or 0)), has_gaps, has_gaps, new_history=True)


async def _lacks_archived_bodies(log: LogWithHistory) -> bool:
    """Archive files are deleted once history has their bodies, even if nothing is evicted."""
    if not log.archive.exists():
        async for pairs in log.connection.scan("HSCAN", log.keys.bodies):
            if any(body.startswith(POINTER) for body in pairs[1::2]):
                return True
    return False


async def _same_in_both(log: LogWithHistory, seq: int) -> bool:
    here = await log.connection.call("XRANGE", log.keys.log, seq, seq)
    return bool(here) and list(map(tuple, here)) == await log.tables.events_at([seq])


async def stop(log: LogWithHistory, loss: Loss) -> None:
    call, key = log.connection.call, log.keys.attachment
    await call("HSET", key, "stopped", loss.known)
    if not await call("HGET", key, "id") and loss.position and not loss.needs_history:
        # The attachment itself was lost, so anything that history has may have been evicted.
        standing = await log.tables.standing()
        await call("HSET", key, "evicted_through", standing.position, "scanned", standing.position)
        await _reinstall_seals(log, standing)
    if loss.new_history and loss.needs_history:  # So `loss_of` finds the same after a crash.
        await call("HSET", key, "scanned", loss.known)
    await call("HSET", key, "id", log.tables.database.id)


async def from_history(log: LogWithHistory) -> str | None:
    """Leaves a log that holds only history's last event, and no projections.

    Events that history lacks record real effects, so they are kept, under the key that is returned.
    """
    call, keys, standing = log.connection.call, log.keys, await log.tables.standing()
    kept_as = None
    if (head := await log.head()) and not await _same_in_both(log, head):
        kept_as = await set_aside(log)
    await call("UNLINK", keys.log, keys.bodies, keys.state, keys.index)
    await call(
        "HSET", keys.attachment, "evicted_through", standing.position, "scanned", standing.position
    )
    if standing.people_key:
        await call("SET", keys.people_key, standing.people_key)
    await _reinstall_seals(log, standing)
    # This comes last, because it is what shows that the steps above have been taken.
    for entry_id, fields in await log.tables.events_at([standing.position]):
        await call("XADD", keys.log, entry_id, *fields)
    return kept_as


async def _reinstall_seals(log: LogWithHistory, standing: Standing) -> None:
    """Gives Redis the last seal, and the tree up to the last whole block that it covers."""
    call, keys, gone = log.connection.call, log.keys, max(0, standing.seals - 1)
    await call("UNLINK", keys.seals, keys.tree)
    await call("HSET", keys.attachment, "seals", gone)
    for line in await log.tables.seals(gone, standing.seals):
        # A bare RPUSH would add it twice if its reply were lost, and it were sent again.
        await log.add_seals([line], ["size", 0], after=gone, tree_size=0)
    tree = Tree()  # A tree of the blocks' roots has the same edge as the tree of their leaves.
    for start in range(0, standing.blocks, _PAGE):
        for _, block in sorted((await log.tables.blocks(range(start, start + _PAGE))).items()):
            tree.add(block)
    if tree.size:
        await call("HSET", keys.tree, "size", tree.size * BLOCK, "edge", b"".join(tree.edge))


async def catch_up_seals(log: LogWithHistory) -> None:
    """A copier that had only a seal to write may have done so since the seals were reinstalled."""
    standing = await log.tables.standing()
    if standing.seals and not await log.seal_lines(standing.seals - 1, standing.seals):
        await _reinstall_seals(log, standing)


async def resume(log: LogWithHistory) -> None:
    """From now on, what a process remembers from before the recovery no longer counts."""
    call, key = log.connection.call, log.keys.attachment
    before = int(await call("HGET", key, "recovery") or 0)
    await call("HSET", key, "recovery", max(before + 1, await log.connection.now_us(key)))
    await call("HDEL", key, "stopped")
