"""Moves bodies to the archive, and removes erased bodies from the files that still hold them.

A script cannot touch files, so it lists them in `Keys.files_to_clean`, and `finish` rewrites them.
A file is listed before it can hold a body that the store does not point to, and stays listed until
it is clean. So a crash may leave work to finish, but never a body that nobody knows of.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from ..errors import LogDamaged, StoreError
from ..events.bodies import Body
from ..runtime import disk
from ..store.archive import POINTER
from ..store.connection import script
from ..store.errors import CommandRefused
from ..store.log import Log

_SERVER = "#"  # In the list of files, this name means Redis's own append-only file.
_DRAFT = b"draft"  # The file is being written, and the store does not point to it yet.
_DROPPED = b"dropped"  # Its writer died, so the store must never point to it.
_POLL_SECONDS = 0.02


async def move(log: Log, first_seq: int, bodies: Mapping[str, Body]) -> int:
    """Writes the bodies to a new file, and only then replaces them by pointers in the store."""
    name = f"{first_seq:012}-{secrets.token_hex(4)}"
    async with _writing_to_archive(log):
        await _change_status(log, name, b"", _DRAFT)
        log.archive.write(name, bodies)
        keys = (log.keys.bodies, log.keys.files_to_clean)
        moved: int = await log.connection.run(script("archive"), keys, name, *bodies)
    return moved


async def unfinished(log: Log) -> bool:
    """Returns whether a file may still hold a body that has been erased."""
    statuses = await log.connection.call("HVALS", log.keys.files_to_clean)
    return any(status != _DRAFT for status in statuses)


async def finish(log: Log, *, embedded: bool) -> None:
    """Cleans every file that is listed, whoever listed it."""
    names = [name.decode() for name in await log.connection.call("HKEYS", log.keys.files_to_clean)]
    if _SERVER in names:
        names.remove(_SERVER)
        status = await log.connection.call("HGET", log.keys.files_to_clean, _SERVER)
        if embedded:
            await _rewrite_server_files(log)
        await _change_status(log, _SERVER, status or b"", b"")
    for name in names:
        async with _writing_to_archive(log):
            await _clean(log, name)


@asynccontextmanager
async def _writing_to_archive(log: Log) -> AsyncIterator[None]:
    try:
        async with disk.locked(log.archive.folder):
            yield
    except OSError as error:
        raise StoreError(
            f"Cannot write to the archive {log.archive.folder}: {error.strerror}. "
            "Nothing was lost. Put that right, and run the command again."
        ) from None


async def _change_status(log: Log, name: str, before: bytes, after: bytes) -> None:
    await log.connection.run(script("file_status"), [log.keys.files_to_clean], name, before, after)


async def _clean(log: Log, name: str) -> None:
    """Rewrites one file, keeping only the bodies for which the store still points to it."""
    if (status := await log.connection.call("HGET", log.keys.files_to_clean, name)) is None:
        return
    path = log.archive.path(name)
    disk.draft_of(path).unlink(missing_ok=True)
    if status == _DRAFT:
        # A writer holds the folder's lock, so this one died. Its last command may still arrive.
        await _change_status(log, name, _DRAFT, _DROPPED)
        await _clean(log, name)
        return
    kept: dict[str, Body] = {}
    if status != _DROPPED:
        try:
            held = log.archive.read(name)
        except LogDamaged as error:
            raise StoreError(
                f"{error} Until then it may hold erased bodies. "
                "If it is gone for good, put an empty file in its place."
            ) from None
        pointers = await log.connection.call("HMGET", log.keys.bodies, *held) if held else []
        own = POINTER + name.encode()
        kept = {key: held[key] for key, to in zip(held, pointers, strict=True) if to == own}
    log.archive.write(name, kept)
    await _change_status(log, name, status, b"")
    if not kept and not await log.connection.call("HEXISTS", log.keys.files_to_clean, name):
        path.unlink()


async def _rewrite_server_files(log: Log) -> None:
    """A rewrite that is under way may have begun before the erasure, so a new one is needed."""
    while True:
        await _persistence_at_rest(log)
        try:
            await log.connection.call("BGREWRITEAOF")
            break
        except CommandRefused as error:
            if "in progress" not in str(error):
                raise
    if (await _persistence_at_rest(log))["aof_last_bgrewrite_status"] != "ok":
        raise StoreError(
            "The embedded store could not rewrite its files, which still hold erased bodies. "
            "Free some disk space, and run the command again."
        )


async def _persistence_at_rest(log: Log) -> dict[str, str]:
    while True:
        text = (await log.connection.call("INFO", "persistence")).decode()
        info = dict(line.split(":", 1) for line in text.splitlines() if ":" in line)
        if info["aof_rewrite_in_progress"] == info["aof_rewrite_scheduled"] == "0":
            return info
        await asyncio.sleep(_POLL_SECONDS)
