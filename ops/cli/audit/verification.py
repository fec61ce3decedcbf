"""The `verify` command, and the report that `export` and `import` share with it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from ....ledger.audit import body_files
from ....ledger.audit.export_reader import EXTRACT_FORMAT, format_of, read_checkpoint, verify_export
from ....ledger.audit.extract_reader import verify_extract
from ....ledger.audit.findings import Expected, Findings
from ....ledger.audit.keyring import public_keys, read_keyring
from ....ledger.audit.log_reader import verify_log
from ....ledger.audit.proofs import verify_proof
from ....ledger.audit.seals import SealStatus
from ....ledger.errors import InputError
from ...doctor.audit import UNFINISHED_ERASURE
from ...output.terminal import Output
from ..inputs import argument, option
from ..invocation import Invocation
from . import periods

Keys = Annotated[
    list[str] | None,
    option("The public key to expect, or a file with it. May be repeated.", names=["--key"]),
]
Since = Annotated[
    Path | None,
    option("An earlier checkpoint or export that it must extend.", "CHECKPOINT"),
]


def expectations(keys: Sequence[str] | None, since: Path | None) -> Expected:
    pinned = [key for given in keys or () for key in public_keys(given)]
    return Expected(pinned, read_checkpoint(since) if since else None)


async def verify(
    invocation: Invocation,
    path: Annotated[
        Path | None, argument("An export's folder or a proof. Else the live store.")
    ] = None,
    key: Keys = None,
    since: Since = None,
) -> bool:
    """Check that no event or body was changed, removed, inserted or moved."""
    expected = expectations(key, since)
    out, trusted_from = invocation.out, "--key" if expected.keys else None
    if path is None:
        findings, trusted_from = await _verify_store(invocation, expected, trusted_from)
    elif path.is_dir():
        with out.progress("Verifying") as progress:
            check = verify_extract if format_of(path) == EXTRACT_FORMAT else verify_export
            findings = await check(path, expected, progress)
    elif path.exists() or str(path) == "-":
        findings = verify_proof(path, expected)
    else:
        raise InputError(f"There is no {path}. Name an export's folder, or a proof's file.")
    if invocation.tenant_was_named and findings.tenant not in (None, invocation.tenant):
        findings.fault(
            None, f"It is the record of tenant {findings.tenant!r}, not of {invocation.tenant!r}."
        )
    done = "Verified"
    if expected.since:
        done = f"Only appended to since event {expected.since.size}. Verified"
    return report(out, findings, done, trusted_from)


async def _verify_store(
    invocation: Invocation, expected: Expected, trusted_from: str | None
) -> tuple[Findings, str | None]:
    async with invocation.tenant_ledger() as tenant:
        log, key_file = tenant.log, tenant.ledger.store.seal_key
        if key_file and not expected.keys and (await SealStatus.of(log)).seal_count:
            expected = expected._replace(keys=list(read_keyring(key_file)))
            trusted_from = str(key_file) if expected.keys else None
        with invocation.out.progress("Verifying") as progress:
            findings = await verify_log(log, expected, progress)
        if await body_files.unfinished(log):
            findings.warnings.append(UNFINISHED_ERASURE)
    return findings, trusted_from


def report(
    out: Output,
    findings: Findings,
    done: str,
    trusted_from: str | None = None,
    *,
    own: bool = False,
    **more: Any,
) -> bool:
    """Prints the findings, and returns whether the record is sound.

    `done` is the first word of the sentence for a pass, such as "Exported". `trusted_from` says
    where the expected key came from. `own` means that this process made the record, so the reader
    need not be told to check its key. `more` holds further fields for --json.
    """
    last, problems = findings.last, findings.problems
    sealed = last.checkpoint.size if last else 0
    if findings.subject and last:
        sealed = findings.events
    if period := findings.period:
        sealed = max(0, min(findings.events, sealed - period.first + 1))
        more |= periods.fields(findings, period)
    if problems:
        first = problems[0].seq
        detail = f"Not verified: the first bad position is {first}." if first else "Not verified."
    elif period:
        detail = f"{done} {periods.extent(findings, period)}"
    else:
        detail = f"{done} {_extent(findings, sealed)}"
    record = {
        "tenant": findings.tenant,
        "ok": not problems,
        "events": findings.events,
        "sealed": sealed,
        "unsealed": None if problems else findings.events - sealed,
        "erased": findings.erased,
        "key": str(last.key) if last else None,
        "key_from": trusted_from,
        "checkpoint": last.checkpoint.note if last else None,
        "first_bad": problems[0].seq if problems else None,
        "problems": [{"seq": seq, "detail": text} for seq, text in problems],
        "warnings": findings.warnings,
        "detail": detail,
    }
    subject = {"subject": findings.subject} if findings.subject else {}
    # This is one write, so that a reader who stops at the first line cannot change the exit status.
    lines = [detail, *_explanation(findings, trusted_from, own=own)]
    out.result(record | subject | more, "\n".join(lines), "red" if problems else "")
    return not problems


def _explanation(findings: Findings, trusted_from: str | None, *, own: bool) -> Iterator[str]:
    yield from (f"  {text}" for _, text in findings.problems)
    if (period := findings.period) and not findings.problems and not own:
        yield from (f"Shown: {text}" for text in periods.shown(period))
        yield from (f"Not shown: {text}" for text in periods.not_shown(findings, period))
    if findings.last and not findings.problems:
        yield f"Key: {findings.last.key}"
        if trusted_from:
            yield f"It is trusted because of {trusted_from}."
        elif not own:
            yield "The record itself names that key. Check it against your own copy, with --key."
    yield from (f"Warning: {warning}" for warning in findings.warnings)


def _extent(findings: Findings, sealed: int) -> str:
    count = findings.events
    whose = f"{findings.subject} in " if findings.subject else ""
    erased = f" ({findings.erased} bodies erased)" if findings.erased else ""
    events = f"{count} event{'s' * (count != 1)} of {whose}tenant {findings.tenant}{erased}"
    if not sealed:
        return (
            f"{events}, but the log is unsealed: no signature shows that they were not rewritten. "
            "Set `store: {seal_key: FILE}`."
        )
    if sealed < count:
        return f"{events}: {sealed} sealed, and an unsealed tail of {count - sealed}."
    return f"{events}, all sealed."
