"""Budgets, and whether a cost fits them.

A *line* is one budget's limit on one dimension in one window, such as `daily:2030-01-15:usd`. It
has two counters, `held:LINE` and `spent:LINE`. Events carry the changes to both, so a rebuild only
has to add them up.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Final, Literal, NamedTuple
from zoneinfo import ZoneInfo

from ...ledger.config.budgets import BudgetSettings
from ...ledger.formats.units import ONE, SECOND, from_millionths
from ..commands import View, Wants

Level = Literal["NORMAL", "SOFT", "HARD", "EMERGENCY"]

_LEVELS: Final[tuple[tuple[int, Level], ...]] = ((100, "EMERGENCY"), (88, "HARD"), (70, "SOFT"))
# An hour carries its offset, since one local hour happens twice when the clocks go back.
_WINDOWS: Final = {
    "minute": "%Y-%m-%dT%H%M%z",
    "hour": "%Y-%m-%dT%H%z",
    "day": "%Y-%m-%d",
    "week": "%G-W%V",
    "month": "%Y-%m",
    "year": "%Y",
}


class Line(NamedTuple):
    budget: str
    dimension: str
    limit: int
    held: str
    spent: str
    window: str


def window(budget: BudgetSettings, now_us: int) -> str:
    return _window(budget.per, budget.timezone, now_us // SECOND) if budget.per else "all"


@lru_cache(maxsize=256)
def _window(per: str, zone: ZoneInfo, second: int) -> str:
    return datetime.fromtimestamp(second, zone).strftime(_WINDOWS[per])


def lines(budgets: Iterable[BudgetSettings], now_us: int) -> list[Line]:
    return [
        _line(budget.id, window(budget, now_us), dimension, limit)
        for budget in budgets
        for dimension, limit in budget.limits.items()
    ]


@lru_cache(maxsize=4096)
def _line(budget: str, window: str, dimension: str, limit: int) -> Line:
    name = f"{budget}:{window}:{dimension}"
    return Line(budget, dimension, limit, f"held:{name}", f"spent:{name}", window)


def lines_held(budgets: Iterable[BudgetSettings], holds: Iterable[str]) -> list[Line]:
    """Returns the lines on which an action holds, in the windows in which it was admitted."""
    limits = {budget.id: budget.limits for budget in budgets}
    found = (line.split(":") for line in holds if not line.startswith("@"))  # "@" marks a run's.
    return [
        _line(budget, window, dimension, limits[budget][dimension])
        for budget, window, dimension in found
        if dimension in limits.get(budget, ())
    ]


def dimension_of(line: str) -> str:
    return line.rpartition(":")[2]


def undeclared(line: str, capability: str) -> str:
    """Names the counter of a capability's actions that spent on a line without having held any."""
    return f"undeclared:{line}:{capability}"


def want(wants: Wants, budget_lines: Iterable[Line]) -> None:
    for line in budget_lines:
        wants.counter(line.held)
        wants.counter(line.spent)


def amount_of(cost: Mapping[str, int], dimension: str) -> int:
    return cost.get(dimension, ONE if dimension == "actions" else 0)


def shortfall(
    view: View, budget_lines: Iterable[Line], cost: Mapping[str, int], capability: str = ""
) -> str | None:
    """Says which limit the cost would exceed, if any.

    What declares no cost passes a full budget, unless its capability has spent there before.
    """
    for line in budget_lines:
        if amount := amount_of(cost, line.dimension):
            if not view.fits(amount, line.limit, line.held, line.spent):
                return _sentence(view, line, f"this action needs {from_millionths(amount)}")
        elif not view.fits(1, line.limit, line.held, line.spent) and spends_undeclared(
            view, line.held.removeprefix("held:"), capability
        ):
            return _sentence(view, line, f"{capability!r} has used some without declaring it")
    return None


def spends_undeclared(view: View, line: str, capability: str) -> bool:
    return bool(capability) and not view.fits(0, 0, undeclared(line, capability))


def _sentence(view: View, line: Line, need: str) -> str:
    left = max(0, line.limit - view.count(line.held, line.spent))
    remedy = "Ask for less" if line.window == "all" else "Wait for the next window"
    return (
        f"Budget {line.budget!r} has {from_millionths(left)} {line.dimension} left of "
        f"{from_millionths(line.limit)}, and {need}. "
        f"Nothing was started. {remedy}, or raise the limit."
    )


def hold(budget_lines: Iterable[Line], cost: Mapping[str, int]) -> dict[str, int]:
    """A hold of zero is kept too: it says where the receipt's usage is to be counted."""
    return {line.held: amount_of(cost, line.dimension) for line in budget_lines}


def release(holds: Mapping[str, int]) -> dict[str, int]:
    return {f"held:{line}": -amount for line, amount in holds.items() if amount}


def spend(holds: Mapping[str, int], usage: Mapping[str, int]) -> dict[str, int]:
    counts = release(holds)
    for line, held in holds.items():
        dimension = dimension_of(line)
        if amount := held if dimension == "actions" else usage.get(dimension, held):
            counts[f"spent:{line}"] = amount
    return counts


def level(used_and_limits: Iterable[tuple[int, int]]) -> Level:
    pairs = list(used_and_limits)
    for percent, name in _LEVELS:
        if any(used * 100 >= limit * percent for used, limit in pairs):
            return name
    return "NORMAL"
