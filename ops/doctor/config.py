"""Finds budgets, capabilities and handlers that load, but would not work as their author meant."""

from collections.abc import Iterator

from ...ledger.config.capabilities import ADMISSION_NAMES, Capability
from ...ledger.config.handlers import Builds
from ...ledger.config.models import ADVISE, ROUTE
from ...ledger.config.schema import Config
from ...ledger.store.server_checks import Finding
from ...producers.models.calls import TokenCounts
from .replies import reply_findings
from .sources import source_findings


def config_findings(config: Config) -> Iterator[Finding]:
    capabilities = config.capabilities
    declared = _counted(len(capabilities), "capability", "capabilities")
    yield Finding("ok", f"{declared} and {_counted(len(config.budgets), 'budget', 'budgets')}.")
    yield from source_findings(config)
    yield from _price_findings(config)
    yield from _budget_findings(config)
    for capability in capabilities:
        yield from _capability_findings(capability)
        yield from reply_findings(capability)


def handler_findings(config: Config) -> Iterator[Finding]:
    builds = Builds(config.folder)
    found = [builds.of(capability) for capability in config.capabilities]
    built = sum(build.state == "ready" for build in found)
    yield Finding("ok", f"{_counted(built, 'capability is', 'capabilities are')} built.")
    for build in found:
        if build.state != "ready":
            yield Finding("warning" if build.state == "unbuilt" else "error", build.detail)


def _counted(number: int, one: str, several: str) -> str:
    return f"{number} {one if number == 1 else several}"


def _price_findings(config: Config) -> Iterator[Finding]:
    """Finds paid models with no price, for which a limit in dollars can reserve nothing."""
    if "usd" not in config.runs.limits and not any("usd" in b.limits for b in config.budgets):
        return
    for model in config.models:
        if model.unpriced and model.in_use:
            yield Finding(
                "warning",
                f"Model {model.id!r} has no price, so a limit in usd learns its cost only from "
                "replies that carry a bill, and calls made at the same time can pass that limit. "
                "Give it a `price`.",
            )


def _budget_findings(config: Config) -> Iterator[Finding]:
    costs = _dimensions_of_cost(config)
    for budget in config.budgets:
        covered = [dimensions for name, dimensions in costs.items() if budget.covers(name)]
        if not covered:
            yield Finding("warning", f"Budget {budget.id!r} covers no capability. Check its list.")
        for dimension in sorted(budget.limits.keys() - {"actions"}):
            if covered and not any(dimension in dimensions for dimensions in covered):
                yield Finding(
                    "warning",
                    f"Budget {budget.id!r} limits {dimension}, but nothing that it covers has a "
                    f"cost in {dimension}, so that limit refuses nothing. Declare the cost.",
                )


def _dimensions_of_cost(config: Config) -> dict[str, set[str]]:
    """Returns what each capability spends, such as usd. A model call's comes from its prices."""
    prices = {c.id: [config.model(name).price for name in c.models] for c in config.capabilities}
    prices |= {ADVISE: [model.price for model in config.models]} if config.models else {}
    prices |= {ROUTE: [config.routing.price]} if config.routing else {}
    costs = {
        name: {d for p in own for d in TokenCounts(0, 0).cost(p)} for name, own in prices.items()
    }
    for capability in config.capabilities:
        costs[capability.id].update(capability.cost)
    return costs


def _capability_findings(capability: Capability) -> Iterator[Finding]:
    approval = capability.approval
    for name in (*approval.missing({}), *approval.tested_for_presence) if approval else ():
        if name.partition(".")[0] not in ADMISSION_NAMES:
            yield Finding(
                "warning",
                f"The approval of {capability.id!r} reads {name}, which never has a value. "
                f"Did you mean args.{name}?",
            )
    can_pend = capability.http and capability.http.pending
    if can_pend and not capability.reconcile and not capability.settle_within_us:
        yield Finding(
            "warning",
            f"{capability.id!r} can stay pending for ever. Give it settle_within or reconcile.",
        )
