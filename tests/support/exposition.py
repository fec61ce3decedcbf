"""The rules of `promtool check metrics`, for machines that lack promtool, and promtool itself."""

import re
import shutil
import subprocess
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

_TYPES = {"counter", "gauge", "histogram", "summary"}
_SHORT_UNIT = re.compile(r"[mun]?s|sec|[kmgtp]?b|[mhd]")
_SCALED_UNIT = re.compile(
    r"(pico|nano|micro|milli|centi|deci|kilo|kibi|mega|mibi|giga|gibi|tera)(seconds|bytes)"
    r"|minutes|hours|days|weeks|bits"
)
# Each ending of a name, and each label, with the only types that may have it.
_ENDINGS = {
    "total": {"counter"},
    "bucket": {"histogram"},
    "count": {"histogram", "summary"},
    "sum": {"histogram", "summary"},
}
_LABELS = {"le": "histogram", "quantile": "summary"}


def faults(text):
    """What is wrong with a scrape. If promtool is on PATH, it has its say too."""
    declared = re.findall(r"^# TYPE (\S+) (\S+)$", text, re.MULTILINE)
    explained = set(re.findall(r"^# HELP (\S+) \S", text, re.MULTILINE))
    found = [f"{name}: {fault}" for name, kind in declared for fault in _of_name(name, kind)]
    found += [f"{name}: no help" for name, _ in declared if name not in explained]
    seen = Counter(name for name, _ in declared)
    for family in text_string_to_metric_families(text):
        if family.type not in _TYPES:
            found.append(f"{family.name}: no type")
        seen.update((sample.name, *sorted(sample.labels.items())) for sample in family.samples)
        for label in {label for sample in family.samples for label in sample.labels}:
            if _LABELS.get(label, family.type) != family.type or not label.islower():
                found.append(f"{family.name}: a {family.type} with the label {label}")
    found += [f"{name}: more than once" for name, count in seen.items() if count > 1]
    return found + promtool("check", "metrics", stdin=text)


def _of_name(name, kind):
    words = name.split("_")
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", name):
        yield "not in snake case"
    if kind not in _ENDINGS.get(words[-1], _TYPES) or (kind == "counter" and words[-1] != "total"):
        yield f"the wrong ending for a {kind}"
    for word in words[1:]:
        if word in _TYPES or _SHORT_UNIT.fullmatch(word) or _SCALED_UNIT.fullmatch(word):
            yield f"{word} is a type, or a unit that is not a base unit in full"


def promtool(*arguments, stdin=""):
    """Its complaints. There are none if it is not installed."""
    if not shutil.which("promtool"):
        return []
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True)
    return (done.stderr + done.stdout).splitlines() if done.returncode else []
