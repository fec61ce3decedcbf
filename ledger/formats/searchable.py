"""Text as a search compares it: with no letter case, and with one form for each character."""

import unicodedata
from collections.abc import Iterable
from typing import Any, Final

from ..errors import InputError

MAX_CHARS: Final = 1_000


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    # Turkish pairs its dotted and dotless i differently from English, so they all count as one.
    return text.replace("\u0131", "i").replace("i\u0307", "i")


def needle(text: str) -> str:
    """Prepares what a user searches for."""
    text = text.strip()
    is_one_line = not any(unicodedata.category(char) in ("Cc", "Cs") for char in text)
    if not (is_one_line and 0 < len(text) <= MAX_CHARS):
        raise InputError(f"`search` must be one line of text, of 1 to {MAX_CHARS:,} characters.")
    return _folded(text)


def haystack(values: Iterable[object]) -> str:
    """Gives each distinct text and number in these JSON values a line. Keys are left out."""
    lines: dict[str, None] = {}
    waiting: list[Any] = list(values)
    for value in waiting:
        if (kind := type(value)) is str:
            lines[value] = None
        elif kind is dict:
            waiting += value.values()
        elif kind is list:
            waiting += value
        elif kind is int or kind is float:
            lines[str(value)] = None
    return _folded("\n".join(filter(None, lines))).replace("\0", "\n")
