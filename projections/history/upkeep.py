"""The steps that keep a tenant's two tiers in order, as workers and commands take them."""

import asyncio
import shutil

from ...ledger.errors import StoreError
from ...ledger.history.log import Evicted, LogWithHistory
from ...ledger.storage import Store
from ...ledger.store.log import Log, parse_state
from .. import attachment, kinds
from .copier import Progress, copy
from .evictor import evict


async def copy_and_evict(
    store: Store, log: Log, before_us: int | None = None, progress: Progress | None = None
) -> Evicted:
    """Evicts what had finished by `before_us`, which by default is `store.keep` ago."""
    if not isinstance(log, LogWithHistory):
        return Evicted()
    if before_us is None:
        before_us = await store.now_us(log.tenant) - store.keep_us
    await copy(log, progress)
    if log.archive.exists():
        await _drop_archive_files(log)
    # Another host may have the seal key, although this one has none.
    sealed = bool(store.seal_key or await log.connection.call("EXISTS", log.keys.seals))
    return await evict(log, before_us, only_sealed=sealed, progress=progress)


async def finish_erasure(log: Log) -> None:
    """Deletes erased bodies from history too. Until then, the erasure counts as unfinished."""
    if not isinstance(log, LogWithHistory):
        return
    await copy(log)
    await _drop_archive_files(log)
    if not await log.tables.database.clear_traces():
        raise StoreError(
            f"The bodies are erased, but a program that is reading {log.tables.database.name} "
            "keeps SQLite from clearing them out of its log file. Close it, and erase again."
        )


async def _drop_archive_files(log: LogWithHistory) -> None:
    """Every archive file is older than the attachment, so history has its bodies by then."""
    copied = (await log.tables.read([attachment.SUBJECT])).fields.get(attachment.SUBJECT)
    if (
        not copied
        or kinds.decode(attachment.SUBJECT, parse_state(copied)[1]).history_id
        != log.tables.database.id
    ):
        return
    try:
        if log.archive.exists():
            await asyncio.to_thread(shutil.rmtree, log.archive.folder)
    except FileNotFoundError:
        pass  # Another process was quicker.
    except OSError as error:
        raise StoreError(
            f"History has the archived bodies, but {log.archive.folder} cannot be deleted: "
            f"{error.strerror}. Delete it, since erasure no longer reaches it."
        ) from None
    names = await log.connection.call("HKEYS", log.keys.files_to_clean)
    if files := [name for name in names if name != b"#"]:
        await log.connection.call("HDEL", log.keys.files_to_clean, *files)
