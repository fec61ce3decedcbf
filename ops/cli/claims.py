"""The `check-claims` command, which judges a file of claims or of traces."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from ...ledger.formats.files import FileRecord
from ...projections.claims.statements import Claim, check_claim, parse_claim
from ...projections.claims.traces import check_trace
from ...projections.claims.verdicts import Verdict
from ..output.terminal import Output
from .inputs import File, errors_at, flag, require_records
from .invocation import Invocation

_AT_ONCE = 32


async def check_claims(
    invocation: Invocation,
    file: File,
    traces: Annotated[
        bool, flag("--traces", "Judge self-contained traces, with no store.")
    ] = False,
) -> bool:
    """Check what an agent said against the ledger. Exit 1 unless every claim is supported."""
    example = '{"claim": "completed", "action_id": "..."}'
    records = require_records(
        file, f"there is nothing in it to check. Write one a line, like {example}."
    )
    verdicts = list(map(_judge, records)) if traces else await _in_ledger(invocation, records)
    _show(invocation.out, verdicts)
    return all(found.verdict == "supported" for found in verdicts)


def _judge(record: FileRecord) -> Verdict:
    with errors_at(record.where):
        return check_trace(record.value)


def _parse(record: FileRecord) -> Claim:
    like_a_trace = isinstance(record.value, dict) and "action" in record.value
    with errors_at(record.where, " If these are traces, add --traces." if like_a_trace else ""):
        return parse_claim(record.value)


async def _in_ledger(invocation: Invocation, records: Sequence[FileRecord]) -> list[Verdict]:
    claims = [(record, _parse(record)) for record in records]
    verdicts: list[Verdict] = []
    async with invocation.tenant_ledger() as tenant:

        async def check(record: FileRecord, claim: Claim) -> Verdict:
            with errors_at(record.where):
                return await check_claim(tenant, claim)

        for start in range(0, len(claims), _AT_ONCE):
            step = [check(*pair) for pair in claims[start : start + _AT_ONCE]]
            for result in await asyncio.gather(*step, return_exceptions=True):
                if isinstance(result, BaseException):
                    raise result
                verdicts.append(result)
    return verdicts


def _show(out: Output, verdicts: Sequence[Verdict]) -> None:
    if out.json:
        out.records(verdicts)
        return
    out.table(
        [
            {
                "id": str(found.id),
                "verdict": found.verdict,
                "events": ", ".join(map(str, found.evidence)),
                "reasons": " ".join(found.reasons),
            }
            for found in verdicts
        ]
    )
    counts = Counter(found.verdict for found in verdicts).most_common()
    out.say("\n" + ", ".join(f"{count} {word}" for word, count in counts), "bold")
