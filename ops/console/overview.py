"""The first page: what needs a person, and how everything stands."""

import hashlib
from collections import Counter
from contextlib import suppress
from typing import Any, Final, NamedTuple

from starlette.responses import Response

from ...ledger.audit.seals import SealStatus
from ...ledger.errors import InputError, LogDamaged, NotFound, suggest
from ...ledger.formats.units import SECOND
from ...ledger.store.indexes import Range
from ...projections.actions.indexes import Indexes
from ...projections.ledger import TenantLedger
from ...projections.queries.actions import count_by_status, get_action, subject_of
from ...projections.queries.configs import config_of
from ...projections.queries.events import list_events
from ...projections.queries.limits import list_budgets, list_circuits
from ...projections.queries.pages import Paging
from ..monitoring.presence import live_workers
from .cases import cases_of
from .visit import Visit

_CASES: Final = 10
_LATEST: Final = 8
_LEASES: Final = 5_000
# Each span has a number of bars, and a number of seconds in each bar.
_SPANS: Final = {"1h": (30, 120), "24h": (24, 3_600), "7d": (28, 21_600), "30d": (30, 86_400)}
_SERIES: Final = {
    "succeeded": ("succeeded",),
    "failed": ("failed",),
    "unknown": ("unknown",),
    "refused or cancelled": ("refused", "cancelled"),
    "in progress": ("awaiting_approval", "queued", "running"),
}


async def show(visit: Visit) -> Response:
    tenant = await visit.ledger()
    counts = await count_by_status(tenant)
    (counts["contradicted"],) = await tenant.sizes([Range(Indexes.CONTRADICTED)])
    oldest = [Range(Indexes.status(name), _CASES) for name in ("awaiting_approval", "unknown")]
    newest = Range(Indexes.CONTRADICTED, _LATEST, reverse=True)
    found = (await tenant.read(ranges=[*oldest, newest])).ranges
    asking, unknown, disputed = ([item.rest for item in items] for items in found)
    ids = [] if visit.is_refresh else [*asking, *unknown]
    # The mark tells a refreshing page whether its forms are outdated. It covers whole states,
    # since an action can be resolved, retried and unknown again between two refreshes.
    states = (await tenant.read(list(map(subject_of, [*asking, *unknown])))).fields
    waiting = (states, disputed, counts["awaiting_approval"], counts["unknown"])
    decided = None
    if "decided" in visit.query:
        with suppress(NotFound):
            decided = await get_action(tenant, visit.query["decided"])
    return visit.render(
        "overview",
        counts=counts,
        cases=await cases_of(visit, tenant, ids),
        disputed=disputed,
        mark=hashlib.sha256(repr(waiting).encode()).hexdigest()[:16],
        decided=decided,
        chart=await _chart(tenant, visit.given("span") or "24h", visit.now_us),
        spans=_SPANS,
        budgets=await list_budgets(tenant),
        circuits=await list_circuits(tenant),
        events=(await list_events(tenant, Paging(_LATEST, newest_first=True))).items,
        **({} if visit.at else await _workers(tenant, visit.now_us) | await _seal(tenant)),
    )


async def _workers(tenant: TenantLedger, now_us: int) -> dict[str, Any]:
    """Most workers serve every tenant, so this shows only what they do for this one."""
    declared = list((await config_of(tenant)).by_id)
    live = [w for w in await live_workers(tenant.ledger.store) or () if w.serves(tenant.name)]
    due = [Range(Indexes.due(name), until_us=now_us) for name in declared]
    leases, *backlogs = (await tenant.read(ranges=[Range(Indexes.LEASES, _LEASES), *due])).ranges
    performed = {name for worker in live for name in worker.capabilities}
    return {
        "workers": [worker for worker in live if set(worker.capabilities) & set(declared)],
        "in_hand": Counter(item.rest.partition(" ")[0] for item in leases),
        "stranded": {
            name: backlog[0].time_us
            for name, backlog in zip(declared, backlogs, strict=True)
            if backlog and name not in performed
        },
    }


async def _seal(tenant: TenantLedger) -> dict[str, Any]:
    standing = await SealStatus.of(tenant.log)
    try:
        return {"seal": standing.last(tenant.log), "head": standing.head, "seal_fault": None}
    except LogDamaged as error:
        return {"seal": None, "head": standing.head, "seal_fault": str(error)}


class Bar(NamedTuple):
    start_us: int
    counts: dict[str, int]


class Chart(NamedTuple):
    span: str
    bars: list[Bar]

    @property
    def peak(self) -> int:
        return max(sum(bar.counts.values()) for bar in self.bars)

    @property
    def totals(self) -> dict[str, int]:
        return {name: sum(bar.counts[name] for bar in self.bars) for name in _SERIES}


async def _chart(tenant: TenantLedger, span: str, now_us: int) -> Chart:
    """Counts the actions of each status by when they were submitted."""
    if span not in _SPANS:
        raise InputError(f"{span[:60]!r} is not a span of the chart. {suggest(span, _SPANS)}")
    count, width_us = _SPANS[span][0], _SPANS[span][1] * SECOND
    last = max(now_us // width_us, count - 1)
    starts = [number * width_us for number in range(last - count + 1, last + 1)]
    ranges = [
        Range(Indexes.status(status), since_us=start, until_us=start + width_us - 1)
        for start in starts
        for statuses in _SERIES.values()
        for status in statuses
    ]
    sizes = iter(await tenant.sizes(ranges))
    bars = [
        Bar(start, {name: sum(next(sizes) for _ in statuses) for name, statuses in _SERIES.items()})
        for start in starts
    ]
    return Chart(span, bars)
