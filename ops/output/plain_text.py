"""Text from outside, made safe for people to read: nothing in it is obeyed, and nothing hides."""

import json
import re
from collections.abc import Callable

_BEYOND_ASCII = re.compile("[^\n -~]")
# Letters and marks by category, and yet they leave no ink.
_INKLESS = re.compile("[\u034f\u115f\u1160\u3164\uffa0\ufe00-\ufe0d\U000e0100-\U000e01ef]")


def _escaping(text: str, escape: Callable[[str], str]) -> str:
    def shown(match: re.Match[str]) -> str:
        char = match[0]
        return char if char.isprintable() and not _INKLESS.match(char) else escape(char)[1:-1]

    return _BEYOND_ASCII.sub(shown, text)


def harmless(text: str) -> str:
    """Escape codes, marks that reorder text and invisible characters, spelled out. Lines stay."""
    return _escaping(text, ascii)


def one_line(text: str) -> str:
    return harmless(text).replace("\n", "\\n")


def harmless_json(document: str) -> str:
    """The same JSON value, with those characters as JSON's own escapes."""
    return _escaping(document, json.dumps)
