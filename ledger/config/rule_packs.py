"""Rule packs: their file format, and what each rule action means."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from ..errors import InputError, suggest
from ..formats import files, values
from ..formats.conditions import Condition
from ..formats.values import Location
from .fields import Misplaced

HUMAN_REVIEW: Final = "HUMAN_REVIEW"
_STOPS = frozenset({"REJECT", "REJECT_DISPATCH", "STOP", "CHECKPOINT_AND_STOP", HUMAN_REVIEW})
_BLOCKING = _STOPS | {
    "REJECT_HANDOFF",
    "REJECT_ACCEPTANCE",
    "DENY_ACTION",
    "REQUIRE_PRIMARY_REVIEW",
}
_TERMINAL = _STOPS | {"ACCEPT", "HANDOFF_TO_FALLBACK"}
_KNOWN = _BLOCKING | _TERMINAL | {"ALLOW", "CONTINUE", "WARN", "LOG", "NOTIFY"}


@dataclass(frozen=True, slots=True)
class Rule:
    id: str
    priority: int | float
    when: Condition
    action: str
    severity: str

    @property
    def blocking(self) -> bool:
        return self.action in _BLOCKING

    @property
    def terminal(self) -> bool:
        return self.action in _TERMINAL


@dataclass(frozen=True, slots=True)
class RulePack:
    id: str
    version: str | int | float | bool
    rules: tuple[Rule, ...]  # They are tried in this order.


def load_pack(path: Path) -> RulePack:
    """Reads a pack and parses every condition. A fault names its file, line and cause."""
    document = files.read_document(path)
    try:
        return _pack(document.value)
    except Misplaced as fault:
        line = document.line_of(fault.location)
        raise InputError(f"{files.display_name(path)}, line {line}: {fault}") from None


def pack_from(document: object) -> RulePack:
    """Reads a pack that is written into the config itself."""
    try:
        return _pack(document)
    except Misplaced as fault:
        raise InputError(str(fault)) from None


def _pack(document: object) -> RulePack:
    at = ("rulepack",)
    if not isinstance(document, dict) or not isinstance(pack := document.get("rulepack"), dict):
        raise Misplaced(
            at, "Missing top-level 'rulepack' object. Put id, version and rules under it."
        )
    if pack.get("id") in (None, ""):
        raise Misplaced(at, "Rule pack requires 'id'. Add one, such as `id: PAYMENTS`.")
    if (version := pack.get("version")) is None:
        raise Misplaced(at, "Rule pack requires 'version'. Add one, such as `version: 1`.")
    if isinstance(version, dict | list):
        raise Misplaced((*at, "version"), "The version must be text or a number.")
    pack_id = _label(pack, "id", at)
    _require_no_stray_rules(document, pack)
    actions = _KNOWN | _advisory_actions(pack)
    listed = [] if pack.get("rules") is None else pack["rules"]
    if not isinstance(listed, list):
        raise Misplaced((*at, "rules"), "`rules` must be a list. Start each rule with `- id:`.")
    rules: dict[str, Rule] = {}
    for index, given in enumerate(listed):
        rule = _rule(given, (*at, "rules", index), rules, actions)
        rules[rule.id] = rule
    in_order = sorted(rules.values(), key=lambda rule: (rule.priority, rule.id))
    return RulePack(pack_id, version, tuple(in_order))


def _require_no_stray_rules(document: dict[str, Any], pack: dict[str, Any]) -> None:
    """Other keys are ignored, but rules lost to a slip would let every action through."""
    if "rules" in document:
        raise Misplaced(("rules",), "`rules` is outside the pack. Indent it under `rulepack`.")
    if pack.get("rules"):
        return
    for key, value in pack.items():
        holds_rules = isinstance(value, list) and any(
            isinstance(item, dict) and "when" in item for item in value
        )
        if key != "rules" and (holds_rules or difflib.get_close_matches(key.lower(), ["rules"])):
            raise Misplaced(("rulepack", key), f"Unknown key {key[:60]!r}. Did you mean 'rules'?")


def _advisory_actions(pack: dict[str, Any]) -> set[str]:
    names = pack.get("advisory_actions") or []
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise Misplaced(
            ("rulepack", "advisory_actions"),
            "`advisory_actions` must be a list of names, such as [PAGE_ON_CALL].",
        )
    return set(names)


def _rule(given: object, at: Location, earlier: dict[str, Rule], actions: frozenset[str]) -> Rule:
    if not isinstance(given, dict) or not given.get("id"):
        raise Misplaced(at, "Every rule requires an id. A rule has id, priority, when and action.")
    if (rule_id := _label(given, "id", at)) in earlier:
        raise Misplaced((*at, "id"), f"Duplicate rule id: {rule_id}. Rename one.")
    if lacking := [key for key in ("priority", "when", "action") if given.get(key) is None]:
        raise Misplaced(at, f"Incomplete rule: {rule_id}. Add {', '.join(lacking)}.")
    priority = _priority(given["priority"], rule_id, (*at, "priority"))
    if (action := _label(given, "action", at)) not in actions:
        raise Misplaced(
            (*at, "action"),
            f"Rule {rule_id}: unknown action {action!r}. {suggest(action.upper(), actions)} "
            "An action of your own, which never blocks, must be listed in `advisory_actions`.",
        )
    severity = "MEDIUM" if given.get("severity") in (None, "") else _label(given, "severity", at)
    when = _condition(given["when"], rule_id, (*at, "when"))
    return Rule(rule_id, priority, when, action, severity)


def _priority(given: object, rule_id: str, at: Location) -> int | float:
    if isinstance(given, str) and re.fullmatch(r"[-+]?[0-9]{1,18}", given):
        return int(given)  # YAML gives text for a number that is quoted, or padded like 010.
    if isinstance(given, bool) or not isinstance(given, int | float):
        raise Misplaced(at, f"Rule {rule_id}: the priority must be a plain number, such as 10.")
    return given


def _condition(source: object, rule_id: str, at: Location) -> Condition:
    if not isinstance(source, str | bool):
        raise Misplaced(at, f"Rule {rule_id}: `when` must be a condition. Put quotes around it.")
    try:
        return Condition(source)
    except InputError as error:
        raise Misplaced(at, f"Rule {rule_id}: {error}. Correct its `when`.") from None


def _label(section: dict[str, Any], key: str, at: Location) -> str:
    if type(section[key]) not in (str, int, float):
        raise Misplaced((*at, key), f"`{key}` must be text. Put quotes around it.")
    if problem := values.id_problem(text := str(section[key]).strip(), f"`{key}`"):
        raise Misplaced((*at, key), problem)
    return text
