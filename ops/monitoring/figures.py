"""A tenant's metrics. They are read from the store, so every process gives the same ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple, get_args

from prometheus_client.core import Metric

from ...ledger.audit.seals import SealStatus
from ...ledger.formats.units import SECOND
from ...ledger.store.indexes import Range
from ...projections.actions.indexes import Indexes
from ...projections.actions.state import STATUSES
from ...projections.ledger import TenantLedger
from ...projections.limits.circuits import Position
from ...projections.queries.configs import config_of
from ...projections.queries.limits import list_budgets, list_circuits
from .latency import latest_timings
from .presence import LiveWorker

_RECENT_US: Final = 300 * SECOND
_QUANTILES: Final = (0.5, 0.9, 0.99)

# Each name is exposed with the prefix `counterfoil_`.
MEANINGS: Final = {
    "store_up": "Whether the store takes writes.",
    "healthy": "Whether /healthz of this process says 200.",
    "workers": "Live workers, on the whole store.",
    "tenant_readable": "Whether this tenant's figures could be read.",
    "events_total": "Events in the log.",
    "unsealed_events": "Events after the last seal.",
    "actions": "Actions, by their status now.",
    "recent_actions": "Actions submitted in the last five minutes, by their status now.",
    "contradicted_actions": "Actions whose outcome later evidence disputes.",
    "oldest_action_age_seconds": "Since the oldest action of a status was submitted; 0 if none.",
    "submitted_actions": "Actions submitted for a capability, refused ones too.",
    "backlog_actions": "Actions that are due, and not yet dispatched.",
    "backlog_age_seconds": "How long the oldest of the backlog has been due; 0 if there is none.",
    "capability_workers": "Live workers that perform a capability.",
    "wait_seconds": "From due to dispatched, among the latest attempts.",
    "attempt_seconds": "From dispatched to its recorded end, among the latest attempts.",
    "budget_limit": "A budget's limit.",
    "budget_spent": "What is spent of a budget in its current window.",
    "budget_held": "What unfinished actions hold of a budget.",
    "circuit_state": "1 for the state that a circuit is in.",
}


class Figure(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


def families(figures: Iterable[Figure]) -> Iterator[Metric]:
    by_name: defaultdict[str, list[Figure]] = defaultdict(list)
    for figure in figures:
        by_name[figure.name].append(figure)
    for name, samples in by_name.items():
        stem = name.removesuffix("_total")
        family = Metric(f"counterfoil_{stem}", MEANINGS[name], _type_of(samples[0]))
        for _, labels, value in samples:
            family.add_sample(f"counterfoil_{name}", labels, value)
        yield family


def _type_of(figure: Figure) -> str:
    if "quantile" in figure.labels:  # Prometheus reserves this label for summaries.
        return "summary"
    return "counter" if figure.name.endswith("_total") else "gauge"


async def figures_of(tenant: TenantLedger, workers: list[LiveWorker]) -> list[Figure]:
    """Only declared capabilities become labels, since a caller can submit any name at all."""
    declared = list((await config_of(tenant)).by_id)
    now_us = (await tenant.read()).now_us
    standing = await SealStatus.of(tenant.log)
    seal = standing.last(tenant.log)
    serving = Counter(name for w in workers if w.serves(tenant.name) for name in {*w.capabilities})
    return [
        Figure("events_total", {}, standing.head),
        Figure("unsealed_events", {}, standing.head - (seal.checkpoint.size if seal else 0)),
        *await _actions(tenant, declared, now_us),
        *await _latency(tenant, declared, standing.head, now_us),
        *await _limits(tenant),
        *(Figure("capability_workers", {"capability": name}, serving[name]) for name in declared),
    ]


async def _actions(tenant: TenantLedger, declared: list[str], now_us: int) -> list[Figure]:
    counted = [("contradicted_actions", dict[str, str](), Range(Indexes.CONTRADICTED))]
    aged = []
    for status in STATUSES:
        labels, index = {"status": str(status)}, Indexes.status(status)
        counted.append(("actions", labels, Range(index)))
        counted.append(("recent_actions", labels, Range(index, since_us=now_us - _RECENT_US)))
        if status in ("awaiting_approval", "unknown"):
            aged.append(("oldest_action_age_seconds", labels, Range(index)))
    for name in declared:
        labels, due = {"capability": name}, Range(Indexes.due(name), until_us=now_us)
        counted.append(("submitted_actions", labels, Range(Indexes.capability(name))))
        counted.append(("backlog_actions", labels, due))
        aged.append(("backlog_age_seconds", labels, due))
    sizes = await tenant.sizes([range_ for _, _, range_ in counted])
    oldest = (await tenant.read(ranges=[range_ for _, _, range_ in aged])).ranges
    ages = [max(0, now_us - items[0].time_us) / SECOND if items else 0 for items in oldest]
    return [
        Figure(name, labels, value)
        for (name, labels, _), value in zip([*counted, *aged], [*sizes, *ages], strict=True)
    ]


async def _latency(
    tenant: TenantLedger, declared: list[str], head: int, now_us: int
) -> list[Figure]:
    samples: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    timings = await latest_timings(tenant, head, now_us - _RECENT_US)
    for capability, stage, seconds in sorted(timings):
        if capability in declared:
            samples[capability, stage].append(seconds)
    return [
        Figure(
            f"{stage}_seconds",
            {"capability": capability, "quantile": str(quantile)},
            ordered[math.ceil(quantile * len(ordered)) - 1],
        )
        for (capability, stage), ordered in samples.items()
        for quantile in _QUANTILES
    ]


async def _limits(tenant: TenantLedger) -> list[Figure]:
    figures = []
    for budget in await list_budgets(tenant):
        parts = {"limit": budget.limits, "spent": budget.spent, "held": budget.held}
        for name, amounts in parts.items():
            for dimension, amount in amounts.items():
                labels = {"budget": budget.id, "dimension": dimension}
                figures.append(Figure(f"budget_{name}", labels, amount))
    for circuit in await list_circuits(tenant):
        for state in get_args(Position):
            labels = {"capability": circuit.capability, "state": state}
            figures.append(Figure("circuit_state", labels, circuit.state == state))
    return figures
