"""Writes an export: a copy of the log up to one position, which is checked as it is copied."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..errors import InputError, NotFound
from ..runtime import disk
from ..store.log import Log
from .checker import Checker, LogPage, Seqs
from .export_reader import (
    BODIES,
    CHECKPOINT,
    CHECKPOINTS,
    EVENTS,
    FILES,
    MANIFEST,
    Manifest,
    read_lines,
)
from .findings import Expected, Findings
from .lines import body_line, parse_body_line
from .log_reader import LogReader, no_events
from .merkle import leaf_hash
from .notes import MARK_BYTES, Checkpoint, Seal
from .seals import Progress, SealStatus, sealed_up_to


async def export(
    log: Log, folder: Path, key_file: Path | None, progress: Progress | None = None
) -> Findings:
    """A damaged log is exported as it is, since it is evidence. The findings name the damage."""
    await log.require_both_tiers()
    if not (head := await log.head()):
        raise NotFound(no_events(log))
    findings = Findings(log.tenant)
    with new_folder(folder, FILES):
        is_sealed = await sealed_up_to(log, head, key_file, findings.warnings.append, progress)
        await _write(log, folder, findings, is_sealed, progress)
    return findings


@contextmanager
def new_folder(folder: Path, names: Sequence[str]) -> Iterator[None]:
    """Makes the folder of an export. If the block fails, the files of these names are deleted."""
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is not an empty folder. Name a new one.")
        disk.make_folder(folder)
        try:
            yield
        except BaseException:
            for name in names:
                with suppress(OSError):
                    (folder / name).unlink()
            raise
    except OSError as error:
        raise InputError(f"Cannot write the export to {folder}: {error.strerror}.") from None


async def _write(
    log: Log, folder: Path, findings: Findings, is_sealed: bool, progress: Progress | None
) -> None:
    status = await SealStatus.of(log)
    if status.people_key is None and not status.seal_count:
        status = status._replace(people_key=await log.people_key())
    last = status.last(log) if is_sealed else None
    with ExitStack() as files:
        writer = _ExportWriter(LogReader(log, status), folder, findings, files)
        await writer.write(last.checkpoint.size if last else status.head, progress)
    writer.finish()


class _ExportWriter:
    def __init__(
        self, reader: LogReader, folder: Path, findings: Findings, files: ExitStack
    ) -> None:
        self._reader, self._folder = reader, folder
        self._events, self._bodies, self._checkpoints = (
            files.enter_context(disk.open_private(folder / name))
            for name in (EVENTS, BODIES, CHECKPOINTS)
        )
        self._checker = Checker(findings, self._reader.origin, Expected(), self._copied_seals())
        self._unsigned: Checkpoint | None = None
        self._unsigned_count = 0
        self._erased_meanwhile = Seqs()

    async def _copied_seals(self) -> AsyncIterator[bytes]:
        async for line in self._reader.seal_lines():
            self._checkpoints.write(line + b"\n")
            yield line

    async def write(self, until: int, progress: Progress | None) -> None:
        checker = self._checker
        await self._copy(0, until, progress)
        # If a body was erased while this ran, the export goes on to the event that accounts for it.
        # That event may name other bodies that are already copied. They are no fault of the log's,
        # so they are collected apart, and taken out of the file at the end.
        reappeared, checker.reappeared = checker.reappeared, self._erased_meanwhile
        while (further := await self._last_erasure_after(until)) > until:
            await self._copy(until, further, None)
            until = further
        checker.reappeared = reappeared
        # The export may rightly stop short of the head. Events are lost only if the projections
        # are past it.
        status = self._reader.status
        self._reader.conclude(checker, status.position if status.position > status.head else 0)

    async def _last_erasure_after(self, position: int) -> int:
        absent = self._checker.absent
        rows = await self._reader.erasures_after(position) if absent else []
        return max((r.seq for r in rows if any(e in absent for e in r.erases)), default=position)

    async def _copy(self, after: int, until: int, progress: Progress | None) -> None:
        async for page in self._reader.pages(after, until):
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
        """Adds an unsigned checkpoint, so that an accidental change to these events is noticed."""
        checker = self._checker
        if checker.next_seal or checker.position <= checker.covered:
            return
        rows = (row for row in page.rows if row.seq > checker.covered)
        marks = b"".join(leaf_hash(row.line)[:MARK_BYTES] for row in rows)
        self._unsigned = Checkpoint(self._reader.origin, checker.position, checker.tree.root())
        self._unsigned_count += 1
        self._checkpoints.write(Seal(self._unsigned, None, marks).line() + b"\n")

    def finish(self) -> None:
        """The manifest is written last, so an export that was cut off cannot pass as complete."""
        folder, findings = self._folder, self._checker.findings
        if self._erased_meanwhile:
            self._drop_erased_bodies()
        for name in (EVENTS, BODIES, CHECKPOINTS):
            disk.sync(folder / name)
        last = findings.last.checkpoint if findings.last else self._unsigned
        disk.replace(folder / CHECKPOINT, last.note.encode() if last else b"")
        count = self._checker.seal_count + self._unsigned_count
        tenant, people_key = self._reader.log.tenant, self._reader.people_key
        manifest = Manifest(tenant, self._checker.position, count, people_key)
        disk.replace(folder / MANIFEST, manifest.encode())

    def _drop_erased_bodies(self) -> None:
        path = self._folder / BODIES
        with disk.open_private(draft := disk.draft_of(path)) as kept:
            for line in read_lines(path):
                found = parse_body_line(line[:-1])
                if not found or found[0] not in self._erased_meanwhile:
                    kept.write(line)
        draft.replace(path)
