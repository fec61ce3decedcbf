"""Dotted paths and `{path}` templates. They walk mappings and lists, never Python attributes."""

import re
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, Final

from . import values
from .errors import InputError


class Missing(Enum):
    MISSING = "missing"


MISSING: Final = Missing.MISSING
PATH: Final = r"[A-Za-z_][\w-]*(?:\.[\w-]+)*"
_SLOT = re.compile(rf"\{{\{{({PATH})\}}\}}|\{{\s*({PATH})\s*\}}")


class Unresolved(InputError):
    """A template names a path that has no value."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} has no value")
        self.path = path


def look_up(path: str, context: object) -> Any:
    """The value at a path, or MISSING. A null that is present is a value."""
    value = context
    for step in path.split("."):
        if isinstance(value, dict):
            value = value.get(step, MISSING)
        elif isinstance(value, list) and step.isdecimal() and int(step[:12]) < len(value):
            value = value[int(step[:12])]
        else:
            return MISSING
    return value


def as_text(value: object) -> str:
    """Values that are equal as args give equal text: `7` and `7.0` both read "7"."""
    return value if isinstance(value, str) else values.canonical(value).decode()


def fill(template: str, context: object, escape: Callable[[str], str] = str) -> str:
    """A template as text. Null counts as no value: "refund-null" would be everyone's id."""

    def slot(match: re.Match[str]) -> str:
        if match[1]:
            return f"{{{match[1]}}}"
        value = look_up(match[2], context)
        if value is MISSING or value is None:
            raise Unresolved(match[2])
        return escape(as_text(value))

    return _SLOT.sub(slot, template)


def render(template: object, context: object) -> Any:
    """Fills every string in a structure. A string that is one path keeps the value's type."""
    if isinstance(template, dict):
        return {key: render(item, context) for key, item in template.items()}
    if isinstance(template, list):
        return [render(item, context) for item in template]
    if not isinstance(template, str):
        return template
    lone = _SLOT.fullmatch(template)
    if lone is None or lone[1]:
        return fill(template, context)
    if (value := look_up(lone[2], context)) is MISSING:
        raise Unresolved(lone[2])
    return value


def paths_in(template: object) -> Iterator[str]:
    if isinstance(template, str):
        yield from (match[2] for match in _SLOT.finditer(template) if match[2])
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from paths_in(item)
