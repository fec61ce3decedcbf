"""Reads how the budgets and circuits that the config declares stand at present."""

from ...ledger.config import budgets as declared
from ...ledger.errors import NotFound, suggest
from ...ledger.formats.units import from_millionths, to_datetime
from ...ledger.store.log import counter_field, parse_count
from ..ledger import TenantLedger
from ..limits import budgets, circuits
from ..limits.circuits import CircuitState
from .configs import config_of
from .pages import load_states
from .records import Budget, Circuit


async def list_budgets(tenant: TenantLedger) -> list[Budget]:
    now_us = (await tenant.read()).now_us
    declared_here = (await config_of(tenant)).budgets_of(tenant.name)
    lines = budgets.lines(declared_here, now_us)
    names = [name for line in lines for name in (line.held, line.spent)]
    fields = (await tenant.read(list(map(counter_field, names)))).fields
    counts = {name: parse_count(fields[counter_field(name)]) for name in names}
    return [_budget(tenant.name, budget, counts, now_us) for budget in declared_here]


async def get_budget(tenant: TenantLedger, budget_id: str) -> Budget:
    known = {budget.id: budget for budget in await list_budgets(tenant)}
    if budget_id not in known:
        raise NotFound(f"There is no budget {budget_id[:255]!r}. {suggest(budget_id, known)}")
    return known[budget_id]


def _budget(
    tenant: str, budget: declared.BudgetSettings, counts: dict[str, int], now_us: int
) -> Budget:
    lines = budgets.lines([budget], now_us)
    used = {line: counts[line.held] + counts[line.spent] for line in lines}
    return Budget(
        id=budget.id,
        tenant=tenant,
        window=budgets.window(budget, now_us),
        level=budgets.level((used[line], line.limit) for line in lines),
        limits={line.dimension: from_millionths(line.limit) for line in lines},
        spent={line.dimension: from_millionths(counts[line.spent]) for line in lines},
        held={line.dimension: from_millionths(counts[line.held]) for line in lines},
        left={line.dimension: from_millionths(max(0, line.limit - used[line])) for line in lines},
    )


async def list_circuits(tenant: TenantLedger) -> list[Circuit]:
    config = await config_of(tenant)
    guarded = [capability.id for capability in config.capabilities if capability.circuit]
    guarded += [f"model:{m.id}" for m in config.models if m.circuit]
    states = await load_states(tenant, list(map(circuits.subject, guarded)))
    found = {name: states.get(circuits.subject(name), CircuitState()) for name in guarded}
    return [
        Circuit(
            capability=name,
            tenant=tenant.name,
            state=circuit.position,
            failures=circuit.failures,
            until=to_datetime(circuit.until_us) if circuit.until_us else None,
        )
        for name, circuit in found.items()
    ]


async def get_circuit(tenant: TenantLedger, capability: str) -> Circuit:
    known = {circuit.capability: circuit for circuit in await list_circuits(tenant)}
    if capability not in known:
        raise NotFound(f"{capability[:255]!r} has no circuit. {suggest(capability, known)}")
    return known[capability]
