"""The steps that keep a tenant's two tiers in order, as workers and commands take them."""

import asyncio
import logging
import shutil

from ...ledger.errors import StoreError
from ...ledger.history.log import Evicted, LogWithHistory
from ...ledger.storage import Store
from ...ledger.store.indexes import Range
from ...ledger.store.log import Log, parse_state
from .. import attachment, kinds
from ..actions.indexes import Indexes
from .copier import Progress, copy
from .evictor import evict

logger = logging.getLogger("counterfoil")

_PAGE = 500


async def copy_and_evict(
    store: Store, log: Log, before_us: int | None = None, progress: Progress | None = None
) -> Evicted:
    """Evicts what had finished by `before_us`, which by default is `store.keep` ago."""
    if not isinstance(log, LogWithHistory):
        return Evicted()
    on_request = before_us is not None
    if before_us is None:
        before_us = await store.now_us(log.tenant) - store.keep_us
    await copy(log, progress)
    if log.archive.exists():
        await _drop_archive_files(log)
    if not log.evicted_through and await _awaits_earlier_attempts(log):
        if on_request:
            logger.warning(
                "History has all of tenant %r. Nothing is evicted until the attempts that began "
                "before it was attached have ended. Workers will then do it.",
                log.tenant,
            )
        return Evicted()
    # Another host may have the seal key, although this one has none.
    sealed = bool(store.seal_key or await log.connection.call("EXISTS", log.keys.seals))
    return await evict(log, before_us, only_sealed=sealed, progress=progress)


async def _awaits_earlier_attempts(log: LogWithHistory) -> bool:
    """Says whether a worker with no history may still be at work. It can record its results only
    until the first eviction, and it can have dispatched nothing since the attachment.
    """
    page = Range(Indexes.LEASES, _PAGE)
    snapshot = await log.read([attachment.SUBJECT], ranges=[page])
    if not (stored := snapshot.fields[attachment.SUBJECT]) or not snapshot.ranges[0]:
        return bool(snapshot.ranges[0])
    (attached,) = await log.entries(parse_state(stored)[0] - 1, 1)
    page = page._replace(until_us=attached.at_us)
    while leases := (await log.read(ranges=[page])).ranges[0]:
        quiet_times = (int(lease.rest.split(" ", 2)[1]) for lease in leases)
        if max(quiet_times) > snapshot.now_us:
            return True
        page = page._replace(after=leases[-1].cursor)
    return False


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
