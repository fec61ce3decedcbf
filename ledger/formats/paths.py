"""Dotted paths and `{path}` templates. They walk mappings and lists, never Python attributes."""

import re
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, Final

from ..errors import InputError
from . import values


class Missing(Enum):
    MISSING = "missing"


MISSING: Final = Missing.MISSING
PATH: Final = r"[A-Za-z_][\w-]*(?:\.[\w-]+)*"
# Only these can be optional, so that text such as "{really?}" stays as it is written.
_OPTIONAL = r"(?:args(?:\.[\w-]+)+|run)\?"
_SLOT = re.compile(rf"\{{\{{({PATH}|{_OPTIONAL})\}}\}}|\{{\s*({PATH}|{_OPTIONAL})\s*\}}")


class Unresolved(InputError):
    """A template names a path that has no value."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} has no value")
        self.path = path


def look_up(path: str, context: object) -> Any:
    """Returns the value at a path, or MISSING. A null that is present is returned as None."""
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


def fill(
    template: str,
    context: object,
    escape: Callable[[str], str] = str,
    text_of: Callable[[object], str] = as_text,
) -> str:
    """Fills a template as text. Null counts as missing, or "refund-null" would be everyone's id.

    An optional path, `{args.x?}`, gives no text when it has no value.
    """

    def slot(match: re.Match[str]) -> str:
        if match[1]:
            return f"{{{match[1]}}}"
        value = look_up(match[2].removesuffix("?"), context)
        if value is not MISSING and value is not None:
            return escape(text_of(value))
        if match[2].endswith("?"):
            return ""
        raise Unresolved(match[2])

    return _SLOT.sub(slot, template)


def is_left_out(template: object, context: object, *, in_text: bool = False) -> bool:
    """Whether the template is one optional path that is missing or, where text is wanted, null."""
    lone = _SLOT.fullmatch(template) if isinstance(template, str) else None
    if lone is None or not (lone[2] or "").endswith("?"):
        return False
    value = look_up(lone[2].removesuffix("?"), context)
    return value is MISSING or (in_text and value is None)


def render(template: object, context: object, text_of: Callable[[object], str] = as_text) -> Any:
    """Fills every string in a structure. A string that is one path keeps the value's type."""
    if isinstance(template, dict):
        kept = {key: item for key, item in template.items() if not is_left_out(item, context)}
        return {key: render(item, context, text_of) for key, item in kept.items()}
    if isinstance(template, list):
        items = [item for item in template if not is_left_out(item, context)]
        return [render(item, context, text_of) for item in items]
    if not isinstance(template, str):
        return template
    if is_left_out(template, context):
        return {}  # This is the whole template, since a part that is left out is dropped above.
    lone = _SLOT.fullmatch(template)
    if lone is None or lone[1]:
        return fill(template, context, text_of=text_of)
    if (value := look_up(lone[2].removesuffix("?"), context)) is MISSING:
        raise Unresolved(lone[2])
    return value


def paths_in(template: object) -> Iterator[str]:
    return (slot.removesuffix("?") for slot in _slots_in(template))


def optional_paths_in(template: object) -> list[str]:
    return [slot for slot in _slots_in(template) if slot.endswith("?")]


def split_query(url: str) -> tuple[str, str]:
    """Splits a URL template where its query starts, ignoring the `?` in a slot like `{args.x?}`."""
    masked = _SLOT.sub(lambda match: "_" * len(match[0]), url)
    end = masked.find("?")
    return (url, "") if end < 0 else (url[:end], url[end + 1 :])


def _slots_in(template: object) -> Iterator[str]:
    for text in values.strings_in(template):
        yield from (match[2] for match in _SLOT.finditer(text) if match[2])
