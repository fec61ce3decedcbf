"""Writes an extract: the events of one period, with the proof that none was left out."""

from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import orjson

from ...ledger.audit.checker import LogPage, Seqs
from ...ledger.audit.export_reader import BODIES, CHECKPOINT, EVENTS, MANIFEST
from ...ledger.audit.export_writer import new_folder
from ...ledger.audit.extract_reader import (
    ERASURES,
    FILES,
    MARKS,
    Manifest,
    mark_line,
    verify_extract,
)
from ...ledger.audit.findings import Expected, Findings
from ...ledger.audit.lines import Row, body_line, stored_rows
from ...ledger.audit.log_reader import LogReader, no_events
from ...ledger.audit.merkle import leaf_hash, left_siblings
from ...ledger.audit.notes import Seal, to_base64
from ...ledger.audit.sealed_tree import SealedTree, handovers
from ...ledger.audit.seals import STEP, Progress, SealStatus, sealed_up_to
from ...ledger.errors import NotFound, StoreUnavailable
from ...ledger.events.catalogue import Type
from ...ledger.runtime import disk
from ...projections.ledger import TenantLedger
from ...projections.queries.pages import last_seq_by, load_revisions

_TRIES = 3
_AT_ONCE = 200
_STILL_OPEN = (
    "No event has been logged since the period's end, so none can mark it. "
    "This export runs to the log's last event instead."
)


async def export_period(
    tenant: TenantLedger,
    folder: Path,
    since_us: int | None,
    until_us: int | None,
    *,
    bodies: bool,
    progress: Progress | None = None,
) -> Findings:
    """The findings are those of verifying what was written."""
    log, warnings = tenant.log, list[str]()
    await log.require_both_tiers()
    if not await log.head():
        raise NotFound(no_events(log))
    with new_folder(folder, FILES):
        for _ in range(_TRIES):
            head, key_file = await log.head(), tenant.ledger.store.seal_key
            is_sealed = await sealed_up_to(log, head, key_file, warnings.append, progress)
            await log.people_key()  # An unsealed log may not have one yet.
            reader = LogReader(log, status := await SealStatus.of(log))
            seal = status.last(log)
            end = seal.checkpoint.size if seal and is_sealed else status.head
            before = 0 if since_us is None else min(end, await last_seq_by(tenant, since_us - 1))
            last = end if until_us is None else min(end, await last_seq_by(tenant, until_us - 1))
            closed_at = until_us if last < end else None
            stretch = (max(1, before), min(end, last + 1))
            manifest = Manifest(log.tenant, since_us, closed_at, bodies, *stretch)
            inside = range(before + 1, last + 1)
            erasures = await _copy(tenant, reader, folder, manifest, inside, progress)
            # A body that was erased meanwhile needs a checkpoint that covers its erasure.
            if max(erasures, default=0) <= end:
                break
        else:
            raise StoreUnavailable("Bodies of that period are being erased. Export it afterwards.")
        await _finish(reader, folder, manifest, seal, erasures)
    findings = await verify_extract(folder, Expected(), progress)
    findings.warnings += dict.fromkeys(warnings + [_STILL_OPEN] * (closed_at != until_us))
    return findings


async def _copy(
    tenant: TenantLedger,
    reader: LogReader,
    folder: Path,
    manifest: Manifest,
    inside: range,
    progress: Progress | None,
) -> Seqs:
    """Returns the events after the stretch that erased bodies of the period."""
    erasures, after = Seqs(), manifest.first - 1
    with ExitStack() as files:
        events, bodies, marks = (
            files.enter_context(disk.open_private(folder / name))
            for name in (EVENTS, BODIES, MARKS)
        )
        async for page in _pages(reader, manifest):
            events.writelines(row.line + b"\n" for row in page.rows)
            marks.writelines(mark_line(leaf_hash(row.line)) + b"\n" for row in page.rows)
            bodies.writelines(
                body_line(seq, body) + b"\n"
                for seq, body in page.bodies.items()
                if seq in inside and not isinstance(body, str)
            )
            rows = [row for row in page.rows if manifest.bodies and row.seq in inside]
            absent = [row for row in rows if row.body_digest and row.seq not in page.bodies]
            for start in range(0, len(absent), _AT_ONCE):
                for seq in await _erasures(tenant, absent[start : start + _AT_ONCE], manifest.last):
                    erasures.add(seq)
            if progress:
                progress(page.rows[-1].seq - after, manifest.last - after)
    return erasures


async def _pages(reader: LogReader, manifest: Manifest) -> AsyncIterator[LogPage]:
    if manifest.bodies:
        async for page in reader.pages(manifest.first - 1, manifest.last):
            yield page
        return
    for after in range(manifest.first - 1, manifest.last, STEP):
        until = min(after + STEP, manifest.last)
        yield LogPage(await stored_rows(reader.log, reader.people_key, after, until), {})


async def _erasures(tenant: TenantLedger, absent: Sequence[Row], after: int) -> list[int]:
    """An erasure has the subject of its bodies, so only those subjects' events are read."""
    seqs = {row.seq for row in absent}
    subjects = list({orjson.loads(row.line)["subject"] for row in absent})
    latest = (await load_revisions(tenant, subjects)).values()
    chains = await tenant.log.chains([found.seq for found in latest], after)
    return [
        entry.seq
        for chain in chains
        for entry in chain
        if (erased := Type.ERASED.read(entry.fact)) and seqs.intersection(erased["events"])
    ]


async def _finish(
    reader: LogReader, folder: Path, manifest: Manifest, seal: Seal | None, erasures: Seqs
) -> None:
    """The manifest is written last, so an export that was cut off cannot pass as complete."""
    log, tree, size, note = reader.log, None, 0, ""
    if seal and seal.checkpoint.size >= manifest.first:
        size, note = seal.checkpoint.size, seal.checkpoint.note
        tree = await SealedTree.of(log, reader.people_key, size)
        manifest = manifest._replace(
            key=str(seal.key),
            handovers=await handovers(log, reader.status.seal_count, seal),
            left=left_siblings(manifest.first - 1, size, (await tree.leaf(manifest.first))[1]),
            path=(await tree.leaf(min(manifest.last, size)))[1],
        )
    with disk.open_private(folder / ERASURES) as file:
        for seq in erasures:
            if tree and seq <= size:
                row, path = await tree.leaf(seq)
            else:
                (row,), path = await stored_rows(log, reader.people_key, seq - 1, seq), []
            item = {"line": row.line.decode(), "path": list(map(to_base64, path))}
            file.write(orjson.dumps(item, option=orjson.OPT_APPEND_NEWLINE))
    for name in (EVENTS, BODIES, MARKS, ERASURES):
        disk.sync(folder / name)
    disk.replace(folder / CHECKPOINT, note.encode())
    disk.replace(folder / MANIFEST, manifest.encode())
