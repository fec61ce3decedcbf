"""YAML read as JSON values, with the line of every key and item.

Only JSON's own spellings become numbers, booleans or null. So `no`, `0123`, `+15550100`, `12:30`
and `2026-01-31` stay the text that was typed, where YAML 1.1 would silently change them.
"""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from .redaction import without_random_text
from .strict_json import (
    FENCE,
    NO_BREAK_SPACE,
    TOO_DEEP,
    TOO_MANY_DIGITS,
    ParseError,
    not_finite,
    repeated_key,
)
from .values import Location

_MAX_DEPTH = 200
_MAX_ALIASED_VALUES = 1_000_000
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+(?:[eE][-+]?[0-9]+)?|[eE][-+][0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:nan|inf)", re.IGNORECASE)
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Located(NamedTuple):
    value: Any
    lines: dict[Location, int]

    def line_of(self, location: Location) -> int:
        """The line of a key or item, or else of the nearest thing that encloses it."""
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, 1)


def parse(text: str) -> list[Located]:
    """Every document in the text that is not empty."""
    try:
        events = yaml.parse(text, Loader=_LOADER)
        documents = [
            _Builder(events).document()
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(text, error) from None
    except yaml.YAMLError:
        control = re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text)
        line = text.count("\n", 0, control.start() if control else 0) + 1
        raise ParseError(line, "there is a control character here. Remove it.") from None
    return [document for document in documents if document.value is not None]


def _syntax_error(text: str, error: yaml.MarkedYAMLError) -> ParseError:
    lines = text.rstrip().split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    cause = f"not valid YAML ({error.problem}"
    if error.context_mark and error.context_mark.line + 1 < line:
        cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
    hint = ""
    # A key that a no-break space follows is only noticed on a later line.
    if pasted := re.search(r"^[ -]*(?:[\w.-]+:)?\xa0", "\n".join(lines[:line]), re.MULTILINE):
        return ParseError(text.count("\n", 0, pasted.end()) + 1, f"{cause}). {NO_BREAK_SPACE}")
    if lines[line - 1].startswith("```"):
        hint = f" {FENCE}"
    elif re.match(r" *\t", lines[line - 1]):
        hint = " Indent with spaces, not tabs."
    elif re.search(r"""(?<!["'])\$\{|: \{[\w.]+\}""", lines[line - 1]):
        hint = " Put quotes around a value that holds braces."
    return ParseError(line, f"{cause}).{hint}")


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


class _Builder:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._lines: dict[Location, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self._aliased_values = 0

    def document(self) -> Located:
        return Located(self._value(next(self._events), ()), self._lines)

    def _value(self, event: yaml.Event, location: Location) -> Any:
        self._lines.setdefault(location, _line(event))
        if len(location) > _MAX_DEPTH:
            raise ParseError(_line(event), TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        tag = getattr(event, "tag", None)
        if tag not in (None, "tag:yaml.org,2002:str"):
            raise ParseError(_line(event), f"the tag {tag!r} is not supported. Remove it.")
        values_before = self._values
        self._values += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or tag else _plain(event.value, _line(event))
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._value(item, (*location, len(value))))
        else:
            value = self._mapping(location)
        if anchor := getattr(event, "anchor", None):
            self._anchors[anchor] = (value, self._values - values_before)
        return value

    def _alias(self, event: yaml.AliasEvent) -> Any:
        if event.anchor not in self._anchors:
            raise ParseError(_line(event), f"*{event.anchor} names no anchor above it. Quote it.")
        value, size = self._anchors[event.anchor]
        self._values += size
        self._aliased_values += size
        if self._aliased_values > _MAX_ALIASED_VALUES:
            raise ParseError(_line(event), "aliases expand past the limit of a million values.")
        return value

    def _mapping(self, location: Location) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise ParseError(_line(key), "a key must be text. Quote values that hold braces.")
            if key.value in own:
                raise ParseError(_line(key), repeated_key(key.value))
            self._lines[(*location, key.value)] = _line(key)
            value = self._value(next(self._events), (*location, key.value))
            if not key.style:
                _require_spaced(key, value)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise ParseError(_line(key), "<< merges mappings only.")
                merged = source | merged
        return merged | own


def _require_spaced(key: yaml.ScalarEvent, value: object) -> None:
    """YAML reads `{order:7}` as one key with no value, and a no-break space as part of a key."""
    if key.value.startswith("\xa0") or ":\xa0" in key.value:
        raise ParseError(_line(key), f"the key {key.value[:60]!r} is misread. {NO_BREAK_SPACE}")
    if ":" in key.value and value is None:
        raise ParseError(
            _line(key),
            f"{without_random_text(key.value)[:60]!r} reads as a key with no value. "
            "Put a space after the colon, or quotes around the key.",
        )


def _plain(text: str, line: int) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    number = _NUMBER.fullmatch(text)
    if _NOT_FINITE.fullmatch(text) or (number and number[1] and not math.isfinite(float(text))):
        raise ParseError(line, not_finite(text))
    if number is None:
        return text
    try:
        return float(text) if number[1] else int(text)
    except ValueError:
        raise ParseError(line, TOO_MANY_DIGITS) from None
