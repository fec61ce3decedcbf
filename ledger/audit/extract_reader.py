"""Reads an extract, which is an export of one period, and verifies it without a store.

An extract is one unbroken stretch of the log. It begins with the last event before the period and
ends with the first one after it. Times never go back, so the period can have no further events.
"""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Final, NamedTuple, Self

import orjson

from ..errors import InputError
from ..events.bodies import Body
from ..formats import files
from ..formats.names import checked_tenant
from ..formats.units import parse_time
from .checker import Seqs
from .export_reader import (
    BODIES,
    CHECKPOINT,
    EVENTS,
    EXTRACT_FORMAT,
    MANIFEST,
    parse_versioned,
    read_checkpoint,
    read_lines,
    read_pages,
)
from .findings import ALTERED, GONE, MAX_PROBLEMS, Expected, Findings, Period, span
from .lines import Row, as_written, exact_time, exported_row
from .merkle import Tree, leaf_hash, left_siblings, root_from_path
from .notes import MARK_BYTES, Checkpoint, from_base64, to_base64
from .sealed_tree import follow_keys
from .seals import Progress

ERASURES: Final = "erasures.jsonl"
MARKS: Final = "marks.txt"
FILES: Final = (MANIFEST, EVENTS, BODIES, ERASURES, MARKS, CHECKPOINT)

_VERSION = 1
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)


class Manifest(NamedTuple):
    tenant: str
    since: int | None  # The period has this microsecond, and ends just before `until`.
    until: int | None
    bodies: bool
    first: int  # The seqs of the first and the last line, which may be the period's neighbours.
    last: int
    key: str | None = None  # It is None if none of those events is sealed.
    handovers: Sequence[Any] = ()
    left: Sequence[bytes] = ()  # The roots of the full subtrees of all the events before `first`.
    path: Sequence[bytes] = ()  # The path of the last line that the checkpoint covers.

    def encode(self) -> bytes:
        fields = {"format": EXTRACT_FORMAT, "version": _VERSION, **self._asdict()}
        fields |= {"since": exact_time(self.since), "until": exact_time(self.until)}
        fields |= {"left": [*map(to_base64, self.left)], "path": [*map(to_base64, self.path)]}
        return orjson.dumps(fields, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)

    @classmethod
    def parse(cls, content: str) -> Self:
        match fields := parse_versioned(content, EXTRACT_FORMAT, _VERSION):
            case {
                "tenant": str(tenant),
                "since": str() | None as since,
                "until": str() | None as until,
                "bodies": bool(bodies),
                "first": int(first),
                "last": int(last),
                "key": str() | None as key,
                "handovers": list(handovers),
                "left": list(left),
                "path": list(path),
            } if len(fields) == 12 and 0 < first <= last:
                times = [None if time is None else parse_time(time) for time in (since, until)]
                hashes = [[from_base64(str(one)) for one in many] for many in (left, path)]
                period = (checked_tenant(tenant), times[0], times[1], bodies, first, last)
                return cls(*period, key, handovers, hashes[0], hashes[1])
        raise ValueError("a field is missing, unknown or of the wrong type")

    def is_before(self, at_us: int) -> bool:
        return self.since is not None and at_us < self.since

    def is_after(self, at_us: int) -> bool:
        return self.until is not None and at_us >= self.until


def mark_line(leaf: bytes) -> bytes:
    return leaf[:MARK_BYTES].hex().encode()


async def verify_extract(
    folder: Path, expected: Expected, progress: Progress | None = None
) -> Findings:
    findings = Findings()
    if lacking := [name for name in FILES if not (folder / name).is_file()]:
        findings.fault(None, f"{folder} is an incomplete export: it lacks {', '.join(lacking)}.")
        return findings
    try:
        manifest = Manifest.parse(files.read_text(folder / MANIFEST))
    except ValueError as error:
        findings.fault(None, f"{MANIFEST} cannot be used: {str(error).rstrip('.')}.")
        return findings
    findings.tenant = manifest.tenant
    checkpoint = _signed_checkpoint(folder, manifest, expected, findings)
    if findings.problems:
        return findings
    checker = _Checker(findings, manifest, checkpoint, expected, read_lines(folder / MARKS))
    for page in read_pages(folder, findings):
        if not all(checker.check(row, page.bodies.get(row.seq)) for row in page.rows):
            return findings
        if progress:
            progress(checker.position - manifest.first + 1, manifest.last - manifest.first + 1)
        await asyncio.sleep(0)  # Nothing else here yields to the loop, which must handle Ctrl-C.
    for number, line in enumerate(read_lines(folder / ERASURES), 1):
        checker.check_erasure(number, line)
    checker.finish()
    return findings


def _signed_checkpoint(
    folder: Path, manifest: Manifest, expected: Expected, findings: Findings
) -> Checkpoint | None:
    if manifest.key is None:
        if expected.keys:
            findings.fault(None, "A key was expected, and nothing here is sealed.")
        return None
    try:
        last = {"checkpoint": read_checkpoint(folder / CHECKPOINT).note, "key": manifest.key}
        checkpoint = follow_keys([*manifest.handovers, last], expected, findings)
    except _UNREADABLE:
        findings.fault(None, f"{CHECKPOINT}, or a key or a handover in {MANIFEST}, is damaged.")
        return None
    if not checkpoint.origin.startswith(f"counterfoil/{manifest.tenant}/"):
        findings.fault(None, f"The checkpoint is of another tenant's log, {checkpoint.origin}.")
    if checkpoint.size < manifest.first or len(manifest.left) != (manifest.first - 1).bit_count():
        findings.fault(None, f"The checkpoint and its proof do not fit event {manifest.first}.")
    return checkpoint


class _Checker:
    def __init__(
        self,
        findings: Findings,
        manifest: Manifest,
        checkpoint: Checkpoint | None,
        expected: Expected,
        marks: Iterator[bytes],
    ) -> None:
        self._findings, self._manifest, self._checkpoint = findings, manifest, checkpoint
        self._expected, self._marks = expected, marks
        self._sealed = checkpoint.size if checkpoint else 0
        self._tree = Tree(manifest.first - 1, manifest.left)
        self.position = manifest.first - 1
        self._at_us = 0
        self._start = manifest.first  # The first seq in the period.
        self._absent = Seqs()  # These bodies are gone, and no erasure has accounted for them yet.
        self._present = Seqs()
        self._newest = manifest.last  # The newest event that anything here relies on.
        self._roots = {self._sealed: checkpoint.root} if checkpoint else {}

    def check(self, row: Row, body: Body | str | None) -> bool:
        """Takes the next line, and returns whether the check can go on."""
        fault, manifest, due = self._findings.fault, self._manifest, self.position + 1
        try:
            at_us = parse_time(orjson.loads(row.line)["at"])
        except _UNREADABLE:
            fault(due, f"Position {due} holds no readable event.")
            return False
        if row.seq > due:
            fault(due, f"{span(due, row.seq - 1)} missing or out of place.")
        elif row.seq < due or due > manifest.last:
            fault(due, f"Event {row.seq} stands at position {due}: it was moved or inserted.")
        elif next(self._marks, b"").strip() != mark_line(leaf := leaf_hash(row.line)):
            fault(due, f"Event {due} was changed, or its line in {MARKS} was.")
        else:
            self.position = due
            self._check_leaf(leaf)
            self._check_body(row, body, self._check_time(at_us) and manifest.bodies)
            self._note_erased(row.erases)
            return True
        return False

    def _check_leaf(self, leaf: bytes) -> None:
        """The last sealed line's path also holds the roots of all the lines before it."""
        seq, manifest, size = self.position, self._manifest, self._sealed
        if seq == min(manifest.last, size) and (
            root_from_path(leaf, seq - 1, size, manifest.path) != self._roots[size]
            or left_siblings(seq - 1, size, manifest.path) != self._tree.edge
        ):
            text = f"{span(manifest.first, seq)} not what was sealed, or the proof was changed."
            self._findings.fault(manifest.first, text)
        if seq <= size:
            self._tree.add(leaf)
            if self._expected.since and seq == self._expected.since.size < size:
                self._roots[seq] = self._tree.root()

    def _check_time(self, at_us: int) -> bool:
        """Returns whether the event is in the period."""
        fault, manifest, seq = self._findings.fault, self._manifest, self.position
        if at_us < self._at_us:
            fault(seq, f"The time goes back at event {seq}, so times cannot mark off a period.")
        self._at_us = at_us
        if manifest.is_before(at_us) and seq == manifest.first:
            self._start += 1
        elif manifest.is_before(at_us) or (manifest.is_after(at_us) and seq < manifest.last):
            fault(seq, f"Event {seq} is outside the period that {MANIFEST} claims.")
        elif seq == manifest.first > 1:
            text = f"Event {seq} is not before the period, so its first events may be left out."
            fault(seq - 1, text)
        inside = not manifest.is_before(at_us) and not manifest.is_after(at_us)
        self._findings.events += inside
        return inside

    def _check_body(self, row: Row, body: Body | str | None, belongs: bool) -> None:
        if not isinstance(body, Body):
            if belongs and row.body_digest:
                self._absent.add(row.seq)
        elif not belongs:
            self._findings.body_fault(row.seq, "does not belong in this export.")
        elif body.digest() != row.body_digest:
            self._findings.body_fault(row.seq, ALTERED)
        else:
            self._present.add(row.seq)

    def _note_erased(self, seqs: Sequence[int]) -> None:
        for seq in seqs:
            if seq in self._absent:
                self._absent.discard(seq)
                self._findings.erased += 1
            elif seq in self._present:
                self._findings.body_fault(seq, "was erased, and is there again.")

    def check_erasure(self, number: int, line: bytes) -> None:
        """Takes an erasure that was logged after the last line."""
        try:
            item, size = orjson.loads(line), self._sealed
            row = exported_row(as_written(item["line"].encode()))
            path = list(map(from_base64, item["path"]))
            is_sound = row.seq > self._manifest.last and (
                row.seq > size
                or root_from_path(leaf_hash(row.line), row.seq - 1, size, path) == self._roots[size]
            )
        except _UNREADABLE:
            is_sound = False
        if is_sound and row.erases:
            self._newest = max(self._newest, row.seq)
            self._note_erased(row.erases)
        else:
            self._findings.fault(None, f"Line {number} of {ERASURES} is not a logged erasure.")

    def finish(self) -> None:
        findings, manifest, after = self._findings, self._manifest, self.position + 1
        # With no `until`, the claim is that it holds all that the checkpoint covers.
        end = max(manifest.last, self._sealed if manifest.until is None else 0)
        if self.position < end:
            findings.fault(after, f"The export was cut short. {span(after, end)} missing.")
        elif manifest.until is not None and not manifest.is_after(self._at_us):
            text = f"Event {end} is not after the period, so its last events may be left out."
            findings.fault(after, text)
        for seq in islice(self._absent, MAX_PROBLEMS):
            findings.body_fault(seq, GONE)
        is_sealed = self._newest <= self._sealed
        if self._expected.keys and not is_sealed:
            text = f"It relies on events after {self._sealed}, for which no key vouches."
            findings.fault(self._sealed + 1, f"{text} Ask for an export that is sealed to its end.")
        if self._expected.since and not findings.problems:
            self._check_since(self._expected.since)
        period = (manifest.since, manifest.until, manifest.bodies, self._start)
        findings.period = Period(*period, self.position, self._at_us, is_sealed)

    def _check_since(self, since: Checkpoint) -> None:
        if self._checkpoint and since.origin != self._checkpoint.origin:
            self._findings.fault(None, f"--since is a checkpoint of another log, {since.origin}.")
        elif since.size not in self._roots:
            raise InputError(
                f"--since is a checkpoint at event {since.size}, and this export has no sealed "
                "event there to compare it with. Use one from within the period, or a whole export."
            )
        elif since.root != self._roots[since.size]:
            text = f"History was rewritten: events 1 to {since.size} differ from --since."
            self._findings.fault(None, text)
