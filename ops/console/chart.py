"""Outcomes over time: actions by when they were submitted, counted in the status indexes."""

from typing import Final, NamedTuple

from ...ledger.errors import InputError, suggest
from ...ledger.formats.units import SECOND
from ...ledger.store.indexes import Range
from ...projections.actions.indexes import Indexes
from ...projections.ledger import TenantLedger

# Each span has a number of bars, and a number of seconds in each bar.
SPANS: Final = {"1h": (30, 120), "24h": (24, 3_600), "7d": (28, 21_600), "30d": (30, 86_400)}
SERIES: Final = {
    "succeeded": ("succeeded",),
    "failed": ("failed",),
    "unknown": ("unknown",),
    "refused or cancelled": ("refused", "cancelled"),
    "in progress": ("awaiting_approval", "queued", "running"),
}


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
        return {name: sum(bar.counts[name] for bar in self.bars) for name in SERIES}


async def outcomes(tenant: TenantLedger, span: str, now_us: int) -> Chart:
    if span not in SPANS:
        raise InputError(f"{span[:60]!r} is not a span of the chart. {suggest(span, SPANS)}")
    count, width_us = SPANS[span][0], SPANS[span][1] * SECOND
    last = max(now_us // width_us, count - 1)
    starts = [number * width_us for number in range(last - count + 1, last + 1)]
    ranges = [
        Range(Indexes.status(status), since_us=start, until_us=start + width_us - 1)
        for start in starts
        for statuses in SERIES.values()
        for status in statuses
    ]
    sizes = iter(await tenant.sizes(ranges))
    bars = [
        Bar(start, {name: sum(next(sizes) for _ in statuses) for name, statuses in SERIES.items()})
        for start in starts
    ]
    return Chart(span, bars)
