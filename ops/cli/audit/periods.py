"""Says what the check of an export of a period has shown, and what it has not."""

from collections.abc import Iterator
from typing import Any

from ....ledger.audit.findings import Findings, Period
from ....ledger.audit.lines import exact_time


def fields(findings: Findings, period: Period) -> dict[str, Any]:
    return {
        "since": exact_time(period.since_us),
        "until": exact_time(period.until_us),
        "bodies": period.bodies,
        "first": period.first if findings.events else None,
        "last": period.first + findings.events - 1 if findings.events else None,
        "shown": [] if findings.problems else list(shown(period)),
        "not_shown": [] if findings.problems else list(not_shown(findings, period)),
    }


def _time(time_us: int) -> str:
    return str(exact_time(time_us)).replace(".000000", "")


def extent(findings: Findings, period: Period) -> str:
    count, since, until = findings.events, period.since_us, period.until_us
    erased = f" ({findings.erased} bodies erased)" if findings.erased else ""
    start = "its start" if since is None else _time(since)
    end = f"up to event {period.end}" if until is None else f"until {_time(until)}"
    seal = "all sealed" if period.is_sealed else "partly unsealed" if findings.last else "unsealed"
    events = f"{count} event{'s' * (count != 1)} of tenant {findings.tenant}{erased}"
    return f"{events}, from {start} {end}, {seal}."


def shown(period: Period) -> Iterator[str]:
    if not period.is_sealed:
        yield "The files agree with each other, so they were not damaged by accident."
        return
    end = "" if period.until_us is not None else f" up to event {period.end}"
    yield f"No event of the period{end} was changed or left out."
    if period.bodies:
        yield "Each of its bodies is here unchanged, or its erasure is logged."


def not_shown(findings: Findings, period: Period) -> Iterator[str]:
    if not period.is_sealed:
        after = f" after event {findings.last.checkpoint.size}" if findings.last else ""
        yield f"That nothing was changed or left out on purpose. The log{after} is unsealed."
    if period.until_us is None:
        yield f"That nothing came after event {period.end}, of {_time(period.end_us)}."
    if not period.bodies:
        yield "What the bodies say, or that the store still has them."
    if period.since_us is not None or period.until_us is not None:
        yield (
            "The rest of the log, or that its times never go back into the period. "
            "A whole export shows both."
        )
