"""How evidence moves an action's cost between held and spent, on its budgets and on its run.

Most actions cost something only if they happen. A model call is *metered*: it is billed for the
work that was done, even if it then fails or its answer is lost.
"""

from typing import Final

from ...ledger.events.catalogue import Amounts, Type
from ...ledger.events.envelope import Draft
from ...ledger.events.evidence import Evidence
from ..limits import budgets
from ..runs import limits
from .state import FINAL, ActionState

# Admission gives every model call a cost in all of these, which is how one is recognised.
_TOKEN_DIMENSIONS: Final = frozenset(
    {"tokens", "input_tokens", "fresh_input_tokens", "cache_read_tokens", "output_tokens", "turns"}
)
_METERED_DIMENSIONS: Final = _TOKEN_DIMENSIONS | {"usd"}


def is_metered(cost: Amounts) -> bool:
    return cost.keys() >= _TOKEN_DIMENSIONS


def settled(action: ActionState, usage: Amounts) -> dict[str, int]:
    """The action happened, so what it held is spent. Reported usage replaces the estimate."""
    if not (action.holds or action.run):
        return {}
    return budgets.spend(action.holds, usage) | _beyond_the_holds(action, usage)


def billed(action: ActionState, usage: Amounts) -> dict[str, int]:
    """The usage is spent although the action has not happened. The holds are left as they are."""
    return budgets.spend(dict.fromkeys(action.holds, 0), usage) | _beyond_the_holds(action, usage)


def _beyond_the_holds(action: ActionState, usage: Amounts) -> dict[str, int]:
    """Usage for which nothing was held is counted, and shows that its capability is not free."""
    if not usage:
        return {}
    counts = limits.unheld(action.run, action.holds, usage) if action.run else {}
    for line in (*action.holds, *(name.removeprefix("spent:") for name in counts)):
        dimension = budgets.dimension_of(line)
        if usage.get(dimension) and not (action.holds.get(line) or action.cost.get(dimension)):
            counts[budgets.undeclared(line, action.capability)] = 1
    return counts


def late(action: ActionState, evidence: Evidence) -> dict[str, int]:
    """Gives what is spent because of evidence that changes no status."""
    if is_metered(action.cost):
        return billed(action, evidence.usage)
    if evidence.says != "happened" or action.status not in ("failed", "cancelled"):
        return {}
    # It happened after all. Its holds were released when it ended, so only the spending is left.
    held = {
        line: budgets.amount_of(action.cost, budgets.dimension_of(line)) for line in action.holds
    }
    counts = settled(action._replace(holds=held), evidence.usage)
    return {name: amount for name, amount in counts.items() if not name.startswith("held:")}


def as_metered(action: ActionState, attempt: int, evidence: Evidence) -> Evidence:
    """Returns an attempt's evidence, with the usage that is still to be counted for it.

    A metered attempt never makes a call that its hold does not cover. So if it ends without saying
    what it used, as when its worker dies, the whole hold is counted. A report that comes after
    that adds only what it used beyond its cost.
    """
    if not is_metered(action.cost):
        return evidence
    held = {} if action.status in FINAL else _held_by_dimension(action)
    if attempt == action.attempts and action.in_attempt:
        silent = evidence.says == "unclear" and not evidence.usage
        return evidence._replace(usage=held) if silent else evidence
    usage = {name: max(0, n - action.cost.get(name, 0)) for name, n in evidence.usage.items()}
    if evidence.says == "happened" and action.in_attempt:  # It cuts a later attempt short.
        usage |= {name: amount + usage.get(name, 0) for name, amount in held.items()}
    return evidence._replace(usage={name: n for name, n in usage.items() if n})


def _held_by_dimension(action: ActionState) -> dict[str, int]:
    held = {budgets.dimension_of(line): amount for line, amount in action.holds.items()}
    return {name: amount for name, amount in held.items() if name in _METERED_DIMENSIONS}


def after_attempt(action: ActionState, outcome: Draft, usage: Amounts) -> list[Draft]:
    """Adjusts the holds of an action whose attempt reported usage and left it unfinished."""
    if not usage or outcome.type not in (Type.REQUEUED, Type.UNKNOWN):
        return []
    used = {line: usage.get(budgets.dimension_of(line), 0) for line in action.holds}
    if is_metered(action.cost):  # What is spent need no longer be held.
        counts = budgets.release({line: min(n, action.holds[line]) for line, n in used.items()})
        counts |= billed(action, usage) if outcome.type == Type.UNKNOWN else {}
    else:  # If it turns out to have happened, it cost this much, whoever brings that news.
        more = {line: n - action.holds[line] for line, n in used.items()}
        counts = {f"held:{line}": n for line, n in more.items() if n > 0}
    return hold_changed(outcome.subject, outcome.actor, counts)


def hold_changed(subject: str, actor: str, counts: dict[str, int]) -> list[Draft]:
    return [Type.HOLD_CHANGED.draft(subject, actor, {"counts": counts})] if counts else []
