"""Makes and checks a proof: a file that shows one subject's events to be in a sealed log."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from ..errors import Conflict, InputError, LogDamaged
from ..events.bodies import SALT_BYTES, Body, body_key
from ..formats import files
from ..store.log import Log
from .export_reader import parse_versioned
from .findings import ALTERED, GONE, AuditProblem, Expected, Findings
from .lines import Row, exported_row
from .merkle import leaf_hash, root_from_path
from .notes import Checkpoint, from_base64, to_base64
from .sealed_tree import SealedTree, follow_keys, handovers
from .seals import SealStatus

_FORMAT, _VERSION = "counterfoil-proof", 1


async def prove(log: Log, subject: str, seqs: Sequence[int]) -> dict[str, Any]:
    """`seqs` are all of the subject's events, in order."""
    status = await SealStatus.of(log)
    last = status.last(log)
    if last is None or last.checkpoint.size < seqs[-1]:
        raise Conflict(
            f"Event {seqs[-1]} is not sealed, so nothing can prove it. "
            "Set `store: {seal_key: FILE}`, or let a worker that has the key seal it."
        )
    tree = await SealedTree.of(log, status.people_key or b"", last.checkpoint.size)
    events = [await _with_body(log, *await tree.leaf(seq)) for seq in seqs]
    proof = {
        "format": _FORMAT,
        "version": _VERSION,
        "subject": subject,
        "checkpoint": last.checkpoint.note,
        "key": str(last.key),
        "handovers": await handovers(log, status.seal_count, last),
        "events": events,
    }
    if problems := check_proof(proof, Expected()).problems:
        raise LogDamaged(f"{problems[0].text} Run `counterfoil verify`.")
    return proof


async def _with_body(log: Log, row: Row, path: list[bytes]) -> dict[str, Any]:
    body = await log.body(body_key(row.body_digest))
    return {
        "line": row.line.decode(),
        "salt": body.salt.hex() if body else None,
        "body": body.data.decode(errors="replace") if body else None,
        "path": list(map(to_base64, path)),
    }


def verify_proof(path: Path, expected: Expected) -> Findings:
    if expected.since:
        raise InputError("A proof cannot show that history was only appended to. Use an export.")
    try:
        proof = parse_versioned(files.read_text(path), _FORMAT, _VERSION)
    except ValueError as error:
        text = f"{path} is neither a proof nor an export's folder: {str(error).rstrip('.')}."
        return Findings(problems=[AuditProblem(None, text)])
    return check_proof(proof, expected)


def check_proof(proof: dict[str, Any], expected: Expected) -> Findings:
    findings = Findings()
    try:
        checkpoint = follow_keys([*proof["handovers"], proof], expected, findings)
        findings.tenant, findings.subject = checkpoint.origin.split("/")[1], proof["subject"]
        _check_events(proof["events"], checkpoint, findings)
    except (ValueError, LookupError, TypeError, AttributeError):
        findings.fault(None, "The proof is damaged: a field is missing or cannot be read.")
    return findings


def _check_events(events: list[Any], checkpoint: Checkpoint, findings: Findings) -> None:
    before, absent = 0, set()
    for item in events:
        line = item["line"].encode()
        event, (seq, _, digest, erases) = orjson.loads(line), exported_row(line)
        path = list(map(from_base64, item["path"]))
        if root_from_path(leaf_hash(line), seq - 1, checkpoint.size, path) != checkpoint.root:
            findings.fault(
                seq, f"Event {seq} is not the one that was sealed, or its path is wrong."
            )
        elif (event["subject"], event["prev"]) != (findings.subject, before):
            findings.fault(seq, f"Event {seq} is not the next event of {findings.subject}.")
        if (item["salt"], item["body"]) == (None, None):
            absent |= {seq} if digest else set()
        elif not _is_body_of(digest, bytes.fromhex(item["salt"]), item["body"].encode()):
            findings.body_fault(seq, ALTERED)
        absent -= set(erases)
        findings.events += 1
        findings.erased += len(erases)
        before = seq
    for seq in absent:
        findings.body_fault(seq, GONE)
    if not events:
        findings.fault(None, "The proof holds no event.")


def _is_body_of(digest: str, salt: bytes, data: bytes) -> bool:
    return len(salt) == SALT_BYTES and Body(salt, data).digest() == digest
