"""Seals a log: adds its new events to the tree and signs a checkpoint. Any process may try."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, LogDamaged, StoreError, StoreUnavailable
from ..store.connection import script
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
    """Sealing is left to the hosts that have the key."""


class SealStatus(NamedTuple):
    """How far a log is written and sealed, at one instant."""

    head: int
    seal_count: int
    last_line: bytes | None
    tree: Tree
    people_key: bytes | None
    position: int  # Of the projections.

    @classmethod
    async def of(cls, log: Log) -> "SealStatus":
        keys = log.keys
        reply = await log.run("sealed", keys, (keys.seals, keys.tree, keys.people_key))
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
    """Seals up to the head as it is now, and returns the last seal. With no key, only reads it."""
    standing = await SealStatus.of(log)
    goal = standing.head
    if key_file is None or goal == 0:
        return standing.last(log)
    keyring = read_keyring(key_file) or await _first_key(log, key_file, standing, take_over)
    while True:
        last = standing.last(log)
        if not take_over:
            require_key(log, last, keyring, key_file)
        require_sound(log, standing, last)
        if (
            last
            and last.key == [*keyring][-1]
            and goal <= last.checkpoint.size == standing.tree.size
        ):
            return last
        if (
            made := await _step(log, standing, last, keyring, goal)
        ) and made.checkpoint.size >= goal:
            return made
        standing = await SealStatus.of(log)
        if progress:
            progress(min(standing.tree.size, goal), goal)


async def _first_key(log: Log, key_file: Path, standing: SealStatus, take_over: bool) -> Keyring:
    """Only a store's first seal makes a key, or a host that lacks the file would make a rival."""
    if not take_over and (standing.seal_count or await _any_tenant_is_sealed(log)):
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
    """For readers. They seal if they can, and else give the workers that have the key a moment."""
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


def require_sound(log: Log, standing: SealStatus, last: Seal | None) -> None:
    """A signature must never lend its weight to a history that was changed under it."""
    tree, sealed = standing.tree, last.checkpoint.size if last else 0
    if tree.size > sealed:
        raise _damaged(log, f"its checkpoints after event {sealed} are gone")
    if len(tree.edge) != tree.size.bit_count():
        raise _damaged(log, f"{log.keys.tree} is damaged (it can be deleted)")
    if last is None:
        return
    if sealed > standing.head:
        raise _damaged(log, f"it has lost events {standing.head + 1} to {sealed}")
    if last.key is None or not last.checkpoint.is_signed_by(last.key):
        raise _damaged(log, "its last checkpoint has a bad signature")
    if last.checkpoint.origin != origin_of(log.tenant, standing.people_key or b""):
        raise _damaged(log, f"{log.keys.people_key} was lost or changed")
    if tree.size == sealed and tree.root() != last.checkpoint.root:
        raise _damaged(log, "it does not match its last checkpoint")


async def _step(
    log: Log, standing: SealStatus, last: Seal | None, keyring: Keyring, goal: int
) -> Seal | None:
    """The seal that it added, if any. It does nothing if another sealer moves first."""
    if (people_key := standing.people_key) is None:
        await log.make_people_key()
        return None
    tree, before = standing.tree, standing.tree.size
    sealed = last.checkpoint.size if last else 0
    regrowing = before < sealed  # The tree was lost, or the log imported.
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
    keys = (log.keys.seals, log.keys.tree)
    arguments = (standing.seal_count, before, len(seals), *map(Seal.line, seals), *fields)
    landed = await log.connection.run(script("seal"), keys, *arguments)
    return seals[-1] if landed and seals else None
