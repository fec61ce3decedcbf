"""How long the latest attempts waited and took, read from the log, so that workers pay nothing."""

import asyncio
from collections.abc import Iterable
from typing import Final, NamedTuple, cast

from ...ledger.events.catalogue import Queued, Type
from ...ledger.events.envelope import Entry
from ...ledger.formats.units import SECOND
from ...projections.ledger import TenantLedger
from ...projections.queries.pages import load_states

_EVENTS: Final = 1_000
_ATTEMPTS: Final = 200
_NEAR: Final = 10


class Timing(NamedTuple):
    capability: str
    stage: str  # A "wait" runs from due to dispatched, and an "attempt" from there to its end.
    seconds: float


async def latest_timings(tenant: TenantLedger, head: int, since_us: int) -> list[Timing]:
    if not head or (await tenant.log.entries(head - 1, 1))[0].at_us < since_us:
        return []
    entries = await tenant.log.entries(max(0, head - _EVENTS), _EVENTS)
    known = {entry.seq: entry for entry in entries}
    recent = [entry for entry in entries if entry.at_us >= since_us]
    starts = [entry for entry in recent if entry.fact.type == Type.DISPATCHED][-_ATTEMPTS:]
    ends = [entry for entry in recent if _ends_attempt(entry)][-_ATTEMPTS:]
    # Slow attempts began before this stretch of the log. Without them, the figures would be low.
    known |= await _fetch(tenant, {entry.prev for entry in (*starts, *ends)} - known.keys())
    spans = [(entry, "wait", _due_us(known[entry.prev])) for entry in starts]
    spans += [
        (entry, "attempt", before.at_us)
        for entry in ends
        if (before := known[entry.prev]).fact.type == Type.DISPATCHED
    ]
    states = await load_states(tenant, list({entry.fact.subject for entry, _, _ in spans}))
    return [
        Timing(states[entry.fact.subject].capability, stage, max(0, entry.at_us - from_us) / SECOND)
        for entry, stage, from_us in spans
        if from_us
    ]


def _ends_attempt(entry: Entry) -> bool:
    """An attempt ends with its result, with a timeout, or with the loss of its worker."""
    data = entry.fact.data
    told = "ended" in data or ("attempt" in data and entry.fact.type != Type.DISPATCHED)
    return told and entry.fact.subject.startswith("action:")


def _due_us(entry: Entry) -> int:
    if admitted := Type.ADMITTED.read(entry.fact):
        return admitted["time"]
    return cast(Queued, entry.fact.data).get("due", 0)


async def _fetch(tenant: TenantLedger, seqs: Iterable[int]) -> dict[int, Entry]:
    """A batch's events lie side by side, so neighbours share a read."""
    stretches: list[list[int]] = []
    for seq in sorted(seqs):
        if stretches and seq - stretches[-1][1] <= _NEAR:
            stretches[-1][1] = seq
        else:
            stretches.append([seq, seq])
    reads = (tenant.log.entries(first - 1, last - first + 1) for first, last in stretches)
    return {entry.seq: entry for entries in await asyncio.gather(*reads) for entry in entries}
