"""A run's limits: whether an action fits, and the level and advice that its usage gives."""

from collections.abc import Iterable, Mapping
from typing import Final, NamedTuple

from ...ledger.formats.units import ONE, from_millionths
from ..commands import View, Wants
from ..limits import budgets
from ..limits.budgets import Level
from .state import RunState, run_counters, run_line

WALL: Final = "wall_seconds"
CALLS: Final = "tool_calls"
# If several limits are reached, a message names the first of these.
JUDGED: Final = ("fresh_input_tokens", "output_tokens", "turns", CALLS, WALL)
CARRIED: Final = ("cache_read_tokens", "cache_write_tokens")

_ADVICE: Final[dict[Level, str]] = {
    "NORMAL": "within budget",
    "SOFT": "compact context and reduce work",
    "HARD": "checkpoint before additional expensive work",
}


class RunStanding(NamedTuple):
    level: Level
    advice: str


def limits_of(run: RunState, defaults: Mapping[str, int]) -> Mapping[str, int]:
    return {**defaults, **run.limits} if run.limits else defaults


def want(wants: Wants, run_id: str, dimensions: Iterable[str]) -> None:
    for dimension in dimensions:
        for counter in run_counters(run_id, dimension) if dimension != WALL else ():
            wants.counter(counter)


def elapsed(run: RunState, now_us: int) -> int:
    """Gives the run's `wall_seconds`. Like every amount, it is counted in millionths."""
    return max(0, now_us - run.started_us)


def used(view: View, run_id: str, run: RunState, dimensions: Iterable[str]) -> dict[str, int]:
    return {
        name: elapsed(run, view.now_us) if name == WALL else view.count(*run_counters(run_id, name))
        for name in dimensions
    }


def standing(used: Mapping[str, int], limits: Mapping[str, int]) -> RunStanding:
    level = budgets.level((used[name], limit) for name, limit in limits.items())
    if level != "EMERGENCY":
        return RunStanding(level, _ADVICE[level])
    reached = (name for name in _in_order(limits) if used[name] >= limits[name])
    return RunStanding(level, f"{next(reached)} hard limit reached")


def _in_order(limits: Mapping[str, int]) -> list[str]:
    return [name for name in dict.fromkeys((*JUDGED, *limits)) if name in limits]


def shortfall(
    view: View,
    run_id: str,
    run: RunState,
    limits: Mapping[str, int],
    cost: Mapping[str, int],
    capability: str = "",
) -> str | None:
    """Says which limit the cost would exceed, or which reported limit has been reached."""
    for name in _in_order(limits):
        limit, amount = limits[name], cost.get(name, 0)
        held, spent, reported = run_counters(run_id, name)
        if name == WALL:
            fits = elapsed(run, view.now_us) < limit
        elif amount:
            fits = view.fits(amount, limit, held, spent, reported)
        elif name == CALLS:
            continue
        elif name in JUDGED or view.count(reported):
            fits = view.fits(1, limit, spent, reported)
        else:
            fits = view.fits(1, limit, held, spent) or not budgets.spends_undeclared(
                view, run_line(run_id, name), capability
            )
        if not fits:
            return _sentence(run_id, name, used(view, run_id, run, [name])[name], limit, amount)
    return None


def _sentence(run_id: str, name: str, used: int, limit: int, amount: int) -> str:
    figures = f"Run {run_id!r} has used {from_millionths(used)} {name} of {from_millionths(limit)}"
    if used >= limit:
        return (
            f"{name} hard limit reached. {figures}. Nothing was started. "
            "Write a checkpoint and stop; a person can raise the limit."
        )
    return (
        f"{figures}, and this action needs {from_millionths(amount)}. Nothing was started. "
        "Ask for less, or have a person raise the limit."
    )


def hold(run_id: str, cost: Mapping[str, int]) -> dict[str, int]:
    return {
        f"held:{run_line(run_id, name)}": amount for name, amount in cost.items() if name != CALLS
    }


def one_call(run_id: str) -> dict[str, int]:
    """A tool call is spent at admission and never given back, even if it fails."""
    return {f"spent:{run_line(run_id, CALLS)}": ONE}


def unheld(run_id: str, holds: Mapping[str, int], usage: Mapping[str, int]) -> dict[str, int]:
    """Spends what a receipt used in the dimensions in which its action held nothing."""
    lines = {
        run_line(run_id, name): n for name, n in usage.items() if ":" not in name and name != CALLS
    }
    return {
        f"spent:{line}": amount for line, amount in lines.items() if amount and line not in holds
    }
