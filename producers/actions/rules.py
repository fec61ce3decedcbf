"""Applies rule packs to a context. In each pack the first true rule decides.

`evaluate` serves the command `evaluate-rules`, where a context passes only if a rule accepts it.
`judge_action` serves admission, where an action passes unless a rule objects, or might.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from ...ledger.config.rule_packs import HUMAN_REVIEW, Rule, RulePack
from ...ledger.formats.conditions import Truth
from ...ledger.formats.paths import MISSING
from ...ledger.formats.values import storable

UNKNOWN = "UNKNOWN"
Outcome = Literal["allow", "ask", "block"]

_MAX_SHOWN_CHARS = 10_000
_MAX_SHOWN_DEPTH = 16
# A verdict is stored with its action, so its limits are much lower.
_MAX_KEPT_CHARS = 200
_MAX_KEPT_WHEN_CHARS = 500
_MAX_KEPT_RULES = 20
_MAX_KEPT_NAMES = 12
_MAX_SENTENCES = 3


class Step(NamedTuple):
    """One rule as it was tried. `resolved` holds MISSING for each name that had no value."""

    rule: Rule
    truth: Truth
    resolved: dict[str, Any]

    @property
    def missing(self) -> list[str]:
        return sorted(name for name, value in self.resolved.items() if value is MISSING)

    def to_json(self, room: int = _MAX_SHOWN_CHARS, names: int | None = None) -> dict[str, Any]:
        resolved = list(self.resolved.items())[:names]
        entry: dict[str, Any] = {
            "rule": self.rule.id,
            "when": storable(self.rule.when.source),
            "resolved": {name: _shown(value, room) for name, value in resolved},
            "result": UNKNOWN if self.truth is None else self.truth,
        }
        if missing := self.missing:  # This tells a missing value from the text "UNKNOWN".
            entry["missing"] = missing[:names]
        return entry


class Evaluation(NamedTuple):
    pack: RulePack
    steps: tuple[Step, ...]  # The rules that were tried, ending with the match.
    context_is_empty: bool

    @property
    def match(self) -> Step | None:
        return self.steps[-1] if self.steps and self.steps[-1].truth else None

    @property
    def unknown(self) -> list[Step]:
        return [step for step in self.steps if step.truth is None]

    @property
    def objections(self) -> list[Step]:
        """The blocking rules that hold or might, the match first."""
        match = [self.match] if self.match else []
        return [step for step in match + self.unknown if step.rule.blocking]

    @property
    def passed(self) -> bool:
        return self.match is not None and not self.objections and not self.context_is_empty

    @property
    def detail(self) -> str:
        if self.context_is_empty:
            return "The context is empty, so nothing was checked. Give the data that rules name."
        if steps := self.objections or ([self.match] if self.match else []):
            return _sentences([(self.pack, step) for step in steps])
        return f"No rule of {self.pack.id} matched. Only a matching rule lets a context pass."

    def to_json(self) -> dict[str, Any]:
        rule = self.match.rule if self.match else None
        return {
            "pack": self.pack.id,
            "matched": rule is not None,
            "rule": rule.id if rule else None,
            "action": rule.action if rule else None,
            "severity": rule.severity if rule else None,
            "terminal": rule is not None and rule.terminal,
            "blocking": rule is not None and rule.blocking,
            "unknown": [step.rule.id for step in self.unknown],
            "trace": [step.to_json() for step in self.steps],
            "passed": self.passed,
            "missing": sorted({name for step in self.unknown for name in step.missing}),
            "detail": self.detail,
        }


class RuleVerdict(NamedTuple):
    outcome: Outcome
    detail: str  # It holds no value from the context, unlike the trace.
    rules: list[str]  # "<pack>/<rule>" for the rules behind the outcome.
    trace: list[dict[str, Any]]  # The rules that were true or undecided. It holds values.


def evaluate(pack: RulePack, context: dict[str, Any]) -> Evaluation:
    steps = []
    for rule in pack.rules:
        steps.append(Step(rule, rule.when.test(context), rule.when.resolved(context)))
        if steps[-1].truth:
            break
    return Evaluation(pack, tuple(steps), context_is_empty=not context)


def judge_action(packs: Iterable[RulePack], context: dict[str, Any]) -> RuleVerdict | None:
    """Returns what the packs say to an action, or None if every rule is false."""
    found = []
    for pack in packs:
        for rule in pack.rules:
            if (truth := rule.when.test(context)) is not False:
                found.append((pack, Step(rule, truth, rule.when.resolved(context))))
                if truth:
                    break
    return _verdict(found) if found else None


_WEIGHT: dict[Outcome, int] = {"allow": 0, "ask": 1, "block": 2}


def _outcome(step: Step) -> Outcome:
    if not step.rule.blocking:
        return "allow"
    return "block" if step.truth and step.rule.action != HUMAN_REVIEW else "ask"


def _verdict(found: list[tuple[RulePack, Step]]) -> RuleVerdict:
    # The strictest go first, so that shortening the list never loses the rule that decided.
    found.sort(key=lambda item: (-_WEIGHT[_outcome(item[1])], not item[1].truth))
    kept = found[:_MAX_KEPT_RULES]
    outcome = _outcome(kept[0][1])
    deciding = [(pack, step) for pack, step in found if _outcome(step) == outcome]
    trace = [
        {"pack": pack.id, "version": pack.version, "action": step.rule.action}
        | step.to_json(_MAX_KEPT_CHARS, _MAX_KEPT_NAMES)
        | {"when": storable(step.rule.when.source, _MAX_KEPT_WHEN_CHARS)}
        for pack, step in kept
    ]
    rules = [f"{pack.id}/{step.rule.id}" for pack, step in deciding[:_MAX_KEPT_RULES]]
    return RuleVerdict(outcome, _sentences(deciding), rules, trace)


def _sentences(found: Sequence[tuple[RulePack, Step]]) -> str:
    sentences = [_sentence(pack, step) for pack, step in found[:_MAX_SENTENCES]]
    if len(found) > _MAX_SENTENCES:
        sentences.append(f"Further rules: {len(found) - _MAX_SENTENCES}.")
    return storable(" ".join(sentences))


def _sentence(pack: RulePack, step: Step) -> str:
    rule = f"Rule {pack.id}/{step.rule.id} ({step.rule.action})"
    if step.truth:
        says = {"allow": "allows it", "ask": "needs a person to approve it", "block": "blocks it"}
        return f"{rule} {says[_outcome(step)]}."
    if missing := step.missing:
        return f"{rule} cannot be decided without {', '.join(missing[:_MAX_KEPT_NAMES])}."
    names = ", ".join(list(step.resolved)[:_MAX_KEPT_NAMES]) or "its values"
    return f"{rule} cannot be decided: check the types of {names}."


def _shown(value: object, room: int) -> Any:
    """Returns the value if it is small, and otherwise its beginning or a note of its size."""
    if value is MISSING:
        return UNKNOWN
    if isinstance(value, str):
        return storable(value, room)
    if _room_left(value, room, 0) >= 0:
        return value
    if isinstance(value, dict):
        return f"<an object of {len(value)} keys>"
    return f"<a list of {len(value)} items>" if isinstance(value, list) else "<a long number>"


def _room_left(value: object, room: int, depth: int) -> int:
    """Returns the room that a value leaves. It stops as soon as that is negative."""
    if isinstance(value, str):
        return room - len(value) - 3 if len(value) < room and storable(value, room) == value else -1
    if not isinstance(value, dict | list):
        return room - (value.bit_length() // 3 + 2 if type(value) is int else 6)
    if depth >= _MAX_SHOWN_DEPTH or len(value) > room:
        return -1
    room -= 2
    for item in (*value, *value.values()) if isinstance(value, dict) else value:
        if (room := _room_left(item, room, depth + 1)) < 0:
            break
    return room
