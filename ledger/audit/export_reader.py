"""Reads an export's folder, and verifies it without a store."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple, Self

import orjson

from ..errors import InputError
from ..events.bodies import Body
from ..formats import files
from ..formats.names import checked_tenant
from .checker import Checker, LogPage
from .findings import Expected, Findings, span
from .lines import Row, as_written, exported_row, parse_body_line
from .notes import Checkpoint, Seal, from_base64, origin_of, to_base64
from .seals import STEP, Progress

MANIFEST: Final = "manifest.json"
EVENTS: Final = "events.jsonl"
BODIES: Final = "bodies.jsonl"
CHECKPOINTS: Final = "checkpoints.jsonl"
CHECKPOINT: Final = "checkpoint.txt"
FILES: Final = (MANIFEST, EVENTS, BODIES, CHECKPOINTS, CHECKPOINT)

EXTRACT_FORMAT: Final = "counterfoil-extract"
PERSON_FORMAT: Final = "counterfoil-person"

_FORMAT, _VERSION = "counterfoil-export", 1
_PAGE_BYTES = 8 * 1024 * 1024
_MAX_LINE_BYTES = 256 * 1024 * 1024


class Manifest(NamedTuple):
    tenant: str
    events: int
    checkpoints: int
    people_key: bytes

    def encode(self) -> bytes:
        fields = {"format": _FORMAT, "version": _VERSION, **self._asdict()}
        fields["people_key"] = to_base64(self.people_key)
        return orjson.dumps(fields, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)

    @classmethod
    def parse(cls, content: str) -> Self:
        fields = parse_versioned(content, _FORMAT, _VERSION)
        match fields:
            case {
                "tenant": str(tenant),
                "events": int(events),
                "checkpoints": int(checkpoints),
                "people_key": str(key),
            } if len(fields) == 6:
                return cls(checked_tenant(tenant), events, checkpoints, from_base64(key))
        raise ValueError("a field is missing, unknown or of the wrong type")


def parse_versioned(content: str, format_: str, version: int) -> dict[str, object]:
    try:
        fields = orjson.loads(content)
    except ValueError:
        raise ValueError("it is empty, cut short or not JSON") from None
    if not isinstance(fields, dict) or fields.get("format") != format_:
        raise ValueError(f"it is not a {format_}")
    if fields.get("version") != version:
        raise ValueError(
            f"its version is not {version}, so it is damaged or needs a newer Counterfoil"
        )
    return fields


def read_lines(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            if file.peek(3).startswith(codecs.BOM_UTF8):
                file.read(3)
            while line := file.readline(_MAX_LINE_BYTES):
                if not line.isspace():
                    yield line
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_checkpoint(path: Path) -> Checkpoint:
    """Reads a signed note, the JSON that `seal` or `verify` prints, or an export's folder."""
    text = files.read_text(path / CHECKPOINT if path.is_dir() else path)
    try:
        note = "\n".join(line.strip(" \t") for line in text.strip().split("\n"))
        if note.startswith("{"):
            note = orjson.loads(note)["checkpoint"].strip()
        return Checkpoint.parse(note + "\n")
    except (ValueError, LookupError, AttributeError):
        raise InputError(
            f"{path} holds no checkpoint. Save one with `counterfoil seal > FILE`, "
            "or name an earlier export."
        ) from None


def read_pages(folder: Path, findings: Findings) -> Iterator[LogPage]:
    """Pairs events with their bodies. Both files are in order of seq, so one pass does it."""
    body_lines = enumerate(map(parse_body_line, map(as_written, read_lines(folder / BODIES))), 1)

    def next_body() -> tuple[int, Body] | None:
        for number, found in body_lines:
            if found:
                return found
            findings.fault(None, f"Line {number} of {BODIES} is not a body.")
        return None

    def stray(seq: int) -> None:
        findings.fault(None, f"{BODIES} holds a body for event {seq} that does not belong there.")

    waiting, room = next_body(), _PAGE_BYTES
    rows: list[Row] = []
    bodies: dict[int, Body] = {}
    for line in read_lines(folder / EVENTS):
        rows.append(row := exported_row(as_written(line)))
        room -= len(line)
        while waiting and waiting[0] <= row.seq:
            if waiting[0] == row.seq and row.body_digest and row.seq not in bodies:
                bodies[row.seq] = waiting[1]
                room -= len(waiting[1].data)
            else:
                stray(waiting[0])
            waiting = next_body()
        if room < 0 or len(rows) == STEP:
            yield LogPage(rows, bodies)
            rows, bodies, room = [], {}, _PAGE_BYTES
    yield LogPage(rows, bodies)
    if waiting:
        stray(waiting[0])


async def _seal_lines(folder: Path) -> AsyncIterator[bytes]:
    for line in read_lines(folder / CHECKPOINTS):
        yield line


def format_of(folder: Path) -> object:
    """Gives the format that a folder's manifest names, or None if that cannot be read."""
    with suppress(ValueError, LookupError, TypeError):
        return orjson.loads(files.read_text(folder / MANIFEST))["format"]
    return None


def read_manifest(folder: Path, findings: Findings) -> Manifest | None:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name one that `counterfoil export` wrote.")
    if (format_ := format_of(folder)) == EXTRACT_FORMAT:
        raise InputError(
            f"{folder} holds only a part of a log, so no ledger can be restored from it. "
            "Make a whole export, with no --since, --until or --no-bodies."
        )
    if format_ == PERSON_FORMAT:
        raise InputError(
            f"{folder} is a report about one person, which can be neither verified nor imported. "
            "Make an export with no --about."
        )
    # A manifest that cannot be read does not say which other files there should be.
    needed = FILES if format_ else (MANIFEST,)
    if lacking := [name for name in needed if not (folder / name).is_file()]:
        what = "not a Counterfoil export" if MANIFEST in lacking else "an incomplete export"
        findings.fault(None, f"{folder} is {what}: it lacks {', '.join(lacking)}.")
        return None
    try:
        manifest = Manifest.parse(files.read_text(folder / MANIFEST))
    except ValueError as error:
        findings.fault(None, f"{MANIFEST} cannot be used: {str(error).rstrip('.')}.")
        return None
    findings.tenant = manifest.tenant
    return manifest


async def verify_export(
    folder: Path,
    expected: Expected,
    progress: Progress | None = None,
    keep: Callable[[LogPage, list[Seal]], Awaitable[None]] | None = None,
) -> Findings:
    """Until a problem is found, `keep` is given each page, and the seals that end in it."""
    findings = Findings()
    if (manifest := read_manifest(folder, findings)) is None:
        return findings
    seals: list[Seal] = []
    origin = origin_of(manifest.tenant, manifest.people_key)
    checker = Checker(findings, origin, expected, _seal_lines(folder), seals.append)
    for page in read_pages(folder, findings):
        await checker.check(page)
        if checker.out_of_order:
            return findings
        if keep and not findings.problems:
            await keep(page, seals)
        seals.clear()
        if progress:
            progress(checker.position, manifest.events)
        await asyncio.sleep(0)  # Nothing else here yields to the loop, which must handle Ctrl-C.
    checker.finish(manifest.events)
    if not findings.events:
        findings.fault(1, f"{EVENTS} is empty.")
    if not findings.problems:
        _check_ends(folder, manifest, checker)
    sealed = findings.last.checkpoint.size if findings.last else 0
    if expected.keys and not findings.problems and sealed < checker.position:
        text = f"{span(sealed + 1, checker.position)} unsealed, so no key vouches for that part."
        findings.fault(sealed + 1, f"{text} Ask for an export that is sealed to its end.")
    return findings


def _check_ends(folder: Path, manifest: Manifest, checker: Checker) -> None:
    """Checks that the events, the checkpoints and the manifest all end at the same place."""
    findings, events = checker.findings, checker.position
    if (first := min(checker.covered, manifest.events) + 1) <= events:
        text = f"{span(first, events)} beyond the last checkpoint, or the manifest's count."
        findings.fault(first, text)
    if checker.seal_count != manifest.checkpoints:
        findings.fault(
            None,
            f"{CHECKPOINTS} holds {checker.seal_count} checkpoints, "
            f"and the manifest counts {manifest.checkpoints}.",
        )
    try:
        copy = read_checkpoint(folder / CHECKPOINT)
    except InputError:
        copy = None
    if copy is None or copy != checker.published:
        findings.fault(None, f"{CHECKPOINT} is not the last checkpoint in {CHECKPOINTS}.")
