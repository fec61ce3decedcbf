"""Writes an export: the log as it stood at one position, checked on the way out."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from pathlib import Path

from ..errors import InputError, NotFound
from ..runtime import disk
from ..store.log import Log
from . import log_reader
from .checker import Checker, LogPage, Seqs
from .export_reader import BODIES, CHECKPOINT, CHECKPOINTS, EVENTS, MANIFEST, Manifest, read_lines
from .findings import Expected, Findings
from .lines import body_line, parse_body_line
from .merkle import leaf_hash
from .notes import MARK_BYTES, Checkpoint, Seal, origin_of
from .seals import Progress, SealStatus, sealed_up_to


async def export(
    log: Log, folder: Path, key_file: Path | None, progress: Progress | None = None
) -> Findings:
    """A damaged log is written as it is, since it is evidence. The findings say so."""
    if not (head := await log.head()):
        raise NotFound(f"Tenant {log.tenant!r} has no events. Check the tenant and the store.")
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is not an empty folder. Name a new one.")
        findings = Findings(log.tenant)
        is_sealed = await sealed_up_to(log, head, key_file, findings.warnings.append, progress)
        disk.make_folder(folder)
        await _write(log, folder, findings, is_sealed, progress)
    except OSError as error:
        raise InputError(f"Cannot write the export to {folder}: {error.strerror}.") from None
    return findings


async def _write(
    log: Log, folder: Path, findings: Findings, is_sealed: bool, progress: Progress | None
) -> None:
    standing = await SealStatus.of(log)
    if standing.people_key is None and not standing.seal_count:
        standing = standing._replace(people_key=await log.people_key())
    last = standing.last(log) if is_sealed else None
    try:
        with ExitStack() as files:
            writer = _Writer(log, folder, standing, findings, files)
            await writer.write(last.checkpoint.size if last else standing.head, progress)
        writer.finish()
    except BaseException:
        for name in (MANIFEST, EVENTS, BODIES, CHECKPOINTS, CHECKPOINT):
            with suppress(OSError):
                (folder / name).unlink()
        raise


class _Writer:
    def __init__(
        self, log: Log, folder: Path, standing: SealStatus, findings: Findings, files: ExitStack
    ) -> None:
        self._log, self._folder, self._standing, self._findings = log, folder, standing, findings
        self._people_key = standing.people_key or b""
        self._events, self._bodies, self._checkpoints = (
            files.enter_context(disk.open_private(folder / name))
            for name in (EVENTS, BODIES, CHECKPOINTS)
        )
        self._origin = origin_of(log.tenant, self._people_key)
        self._checker = Checker(findings, self._origin, Expected(), self._copied_seals())
        self._unsigned: Checkpoint | None = None
        self._unsigned_count = 0
        self._erased_meanwhile = Seqs()

    async def _copied_seals(self) -> AsyncIterator[bytes]:
        async for line in log_reader.seal_lines(self._log, self._standing.seal_count):
            self._checkpoints.write(line + b"\n")
            yield line

    async def write(self, until: int, progress: Progress | None) -> None:
        checker = self._checker
        await self._copy(0, until, progress)
        lingering, checker.lingering = checker.lingering, self._erased_meanwhile
        # A body that went while this ran takes the export on to the event that accounts for it.
        while (further := await self._last_erasure_after(until)) > until:
            await self._copy(until, further, None)
            until = further
        checker.lingering = lingering
        standing = self._standing
        if standing.position <= standing.head:  # What lies past `until` is left out, not lost.
            standing = standing._replace(position=0)
        log_reader.conclude(self._log, standing, checker, self._findings)

    async def _last_erasure_after(self, position: int) -> int:
        absent, last = self._checker.absent, position
        if absent:
            head = await self._log.head()
            async for rows in log_reader.rows_between(self._log, self._people_key, position, head):
                last = max([last, *(r.seq for r in rows if any(e in absent for e in r.erases))])
        return last

    async def _copy(self, after: int, until: int, progress: Progress | None) -> None:
        async for page in log_reader.pages(self._log, self._people_key, after, until):
            await self._checker.check(page)
            self._events.writelines(row.line + b"\n" for row in page.rows)
            self._bodies.writelines(
                body_line(seq, body) + b"\n"
                for seq, body in page.bodies.items()
                if not isinstance(body, str)
            )
            self._cover_the_unsealed(page)
            if progress:
                progress(page.rows[-1].seq, until)

    def _cover_the_unsealed(self, page: LogPage) -> None:
        """With an unsigned checkpoint, so that a change there is at least not silent."""
        checker = self._checker
        if checker.awaits_a_seal or checker.position <= checker.covered:
            return
        rows = (row for row in page.rows if row.seq > checker.covered)
        marks = b"".join(leaf_hash(row.line)[:MARK_BYTES] for row in rows)
        self._unsigned = Checkpoint(self._origin, checker.position, checker.tree.root())
        self._unsigned_count += 1
        self._checkpoints.write(Seal(self._unsigned, None, marks).line() + b"\n")

    def finish(self) -> None:
        """The manifest comes last, so that an export that was cut off is seen to be."""
        folder, findings = self._folder, self._findings
        if self._erased_meanwhile:
            self._drop_erased_bodies()
        for name in (EVENTS, BODIES, CHECKPOINTS):
            disk.sync(folder / name)
        last = findings.last.checkpoint if findings.last else self._unsigned
        disk.replace(folder / CHECKPOINT, last.note.encode() if last else b"")
        count = self._checker.seal_count + self._unsigned_count
        manifest = Manifest(self._log.tenant, self._checker.position, count, self._people_key)
        disk.replace(folder / MANIFEST, manifest.encode())

    def _drop_erased_bodies(self) -> None:
        path = self._folder / BODIES
        with disk.open_private(draft := disk.draft_of(path)) as kept:
            for line in read_lines(path):
                if (
                    not (found := parse_body_line(line[:-1]))
                    or found[0] not in self._erased_meanwhile
                ):
                    kept.write(line)
        draft.replace(path)
