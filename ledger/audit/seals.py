"""Seals a log, by adding its new events to the Merkle tree and signing a checkpoint.

Any process may try at any time. If two race, the script accepts only the first one's step.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, LogDamaged, StoreError, StoreUnavailable
from ..store.keys import TENANTS, Keys
from ..store.log import Log
from .keyring import Keyring, add_key, read_keyring
from .lines import stored_rows
from .merkle import BLOCK, HASH_BYTES, Tree, leaf_hash
from .notes import MARK_BYTES, Checkpoint, Seal, origin_of

Progress = Callable[[int, int], None]

STEP = 2_000
_WORKERS_SEAL_SECONDS = 2.5


class NoKeyHere(StoreError):
    """This host lacks the seal key, so it leaves sealing to the hosts that have it."""


class SealStatus(NamedTuple):
    """How far a log is written and sealed, at one instant."""

    head: int
    seal_count: int
    last_line: bytes | None
    tree: Tree
    people_key: bytes | None
    position: int  # The seq up to which the projections have followed the log.

    @classmethod
    async def of(cls, log: Log) -> "SealStatus":
        keys = log.keys
        reply = await log.run(
            "sealed", keys, (keys.seals, keys.tree, keys.people_key, keys.attachment)
        )
        _, head, count, last, size, edge, people_key, position = reply
        edge = [edge[at : at + HASH_BYTES] for at in range(0, len(edge or b""), HASH_BYTES)]
        return cls(head, count, last, Tree(int(size or 0), edge), people_key, int(position or 0))

    def last(self, log: Log) -> Seal | None:
        try:
            return None if self.last_line is None else Seal.parse(self.last_line)
        except ValueError:
            raise _damaged(log, "its last checkpoint cannot be read") from None


def _damaged(log: Log, cause: str) -> LogDamaged:
    return LogDamaged(
        f"The log of tenant {log.tenant!r} cannot be sealed: {cause}. Run `counterfoil verify`."
    )


async def seal(
    log: Log, key_file: Path | None, *, take_over: bool = False, progress: Progress | None = None
) -> Seal | None:
    """Seals up to the present head, and returns the last seal. Without a key, it only reads."""
    status = await SealStatus.of(log)
    goal = status.head
    if key_file is None or goal == 0:
        return status.last(log)
    keyring = read_keyring(key_file) or await _first_key(log, key_file, status, take_over)
    newest, progress = [*keyring][-1], progress or (lambda done, total: None)
    while True:
        if lost := await log.lost_seals(status.seal_count):
            # A store that went back can lose seals and no event. Another seal in their place would
            # not fit with those that history has, so they come back, and the tree regrows.
            size = status.tree.size
            await log.add_seals(
                lost[:STEP], ["size", size], after=status.seal_count, tree_size=size
            )
            status = await SealStatus.of(log)
            continue
        last = status.last(log)
        if not take_over:
            require_key(log, last, keyring, key_file)
        require_sound(log, status, last)
        if not (last and last.key == newest and goal <= last.checkpoint.size == status.tree.size):
            last = await _step(log, status, last, keyring, goal)
        if last and last.checkpoint.size >= goal:
            progress(goal, goal)
            return last
        status = await SealStatus.of(log)
        progress(min(status.tree.size, goal), goal)


async def _first_key(log: Log, key_file: Path, status: SealStatus, take_over: bool) -> Keyring:
    """Only a store's first seal makes a key, or each host without the file would make one."""
    if not take_over and (status.seal_count or await _any_tenant_is_sealed(log)):
        if keyring := read_keyring(key_file):  # Another process here has just made it.
            return keyring
        raise NoKeyHere(
            f"This store's logs are sealed, and the key is not at {key_file}. "
            "Copy it there. If it is lost: `counterfoil seal --take-over --all-tenants`."
        )
    return await add_key(key_file, only_if_none=True)


async def _any_tenant_is_sealed(log: Log) -> bool:
    for name in await log.connection.call("SMEMBERS", TENANTS):
        with suppress(InputError):
            if await log.connection.call("EXISTS", Keys.of(name.decode()).seals):
                return True
    return False


async def sealed_up_to(
    log: Log,
    seq: int,
    key_file: Path | None,
    warn: Callable[[str], None],
    progress: Progress | None = None,
) -> bool:
    """Returns whether the log is sealed up to `seq`, after trying to make it so.

    It seals if the key is here, and otherwise waits a moment for the workers that have the key.
    """
    try:
        await seal(log, key_file, progress=progress)
    except StoreUnavailable:
        raise
    except NoKeyHere:
        pass
    except StoreError as error:
        warn(str(error))
    give_up = time.monotonic() + _WORKERS_SEAL_SECONDS
    with suppress(LogDamaged):
        while last := (await SealStatus.of(log)).last(log):
            if last.checkpoint.size >= seq or time.monotonic() > give_up:
                return last.checkpoint.size >= seq
            await asyncio.sleep(0.1)
    return False


def require_key(log: Log, last: Seal | None, keyring: Keyring, key_file: Path) -> None:
    if last and last.key not in keyring:
        raise StoreError(
            f"The log of tenant {log.tenant!r} is sealed by {last.key}, and {key_file} does "
            "not hold that key. Copy it there. If it is lost: `counterfoil seal --take-over`."
        )


def require_sound(log: Log, status: SealStatus, last: Seal | None) -> None:
    """Raises if the log changed under its seals, since a new signature would vouch for that."""
    tree, sealed = status.tree, last.checkpoint.size if last else 0
    if tree.size > sealed:
        raise _damaged(log, f"its checkpoints after event {sealed} are gone")
    if len(tree.edge) != tree.size.bit_count():
        raise _damaged(log, f"{log.keys.tree} is damaged (it can be deleted)")
    if last is None:
        return
    if sealed > status.head:
        raise _damaged(log, f"it has lost events {status.head + 1} to {sealed}")
    if last.key is None or not last.checkpoint.is_signed_by(last.key):
        raise _damaged(log, "its last checkpoint has a bad signature")
    if last.checkpoint.origin != origin_of(log.tenant, status.people_key or b""):
        raise _damaged(log, f"{log.keys.people_key} was lost or changed")
    if tree.size == sealed and tree.root() != last.checkpoint.root:
        raise _damaged(log, "it does not match its last checkpoint")


async def _step(
    log: Log, status: SealStatus, last: Seal | None, keyring: Keyring, goal: int
) -> Seal | None:
    """Returns the seal that it added, if any. It changes nothing if another sealer got in first."""
    if (people_key := status.people_key) is None:
        await log.make_people_key()
        return None
    tree, before = status.tree, status.tree.size
    sealed = last.checkpoint.size if last else 0
    regrowing = before < sealed  # The tree was lost or the log was imported, so it must catch up.
    until = min(before + STEP, sealed if regrowing else max(goal, before))
    fields: list[object] = []
    marks = bytearray()
    for row in await stored_rows(log, people_key, before, until):
        marks += (leaf := leaf_hash(row.line))[:MARK_BYTES]
        if block := tree.add(leaf):
            fields += (tree.size // BLOCK - 1, block)
    fields += ("size", tree.size, "edge", b"".join(tree.edge))
    if last and tree.size == sealed and tree.root() != last.checkpoint.root:
        raise _damaged(log, "it does not match its last checkpoint")
    seals = []
    if not regrowing:
        key, private = [*keyring.items()][-1]
        if last and last.key and last.key != key and last.key in keyring:
            handover = last.checkpoint._replace(successor=key).signed(keyring[last.key])
            seals.append(Seal(handover, last.key, b""))
        checkpoint = Checkpoint(origin_of(log.tenant, people_key), tree.size, tree.root())
        seals.append(Seal(checkpoint.signed(private), key, bytes(marks)))
    lines = [*map(Seal.line, seals)]
    landed = await log.add_seals(lines, fields, after=status.seal_count, tree_size=before)
    return seals[-1] if landed and seals else None
