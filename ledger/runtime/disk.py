"""Writes private files so that they survive a crash whole or not at all.

A draft has a fixed name, unlike one from `tempfile`, so that erasure can find it after a crash.
"""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import BinaryIO


def open_private(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb")


def sync(path: Path) -> None:
    """Forces a file's content, or a folder's list of names, onto the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Syncs the name of each new folder, or a power cut could lose it with all that it holds."""
    missing = [path for path in (folder, *folder.parents) if not path.is_dir()]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in missing:
        sync(path.parent)


def draft_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.part")


def replace(path: Path, content: bytes) -> None:
    """The caller must hold the folder's lock, since two writers would share one draft."""
    with open_private(draft := draft_of(path)) as file:
        file.write(content)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


@asynccontextmanager
async def locked(folder: Path) -> AsyncIterator[None]:
    """Makes the folder if need be, and locks out other writers. A crash releases the lock."""
    make_folder(folder)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.01)
        yield
    finally:
        os.close(descriptor)
