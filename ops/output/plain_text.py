"""Escapes text from outside, so that it cannot control a terminal or hide from a reader."""

import json
import re
from collections.abc import Callable

_BEYOND_ASCII = re.compile("[^\n -~]")
# Unicode counts these as printable letters and marks, but they are invisible.
_INVISIBLE = re.compile("[\u034f\u115f\u1160\u3164\uffa0\ufe00-\ufe0d\U000e0100-\U000e01ef]")


def _escaped(text: str, escape: Callable[[str], str]) -> str:
    def shown(match: re.Match[str]) -> str:
        char = match[0]
        return char if char.isprintable() and not _INVISIBLE.match(char) else escape(char)[1:-1]

    return _BEYOND_ASCII.sub(shown, text)


def harmless(text: str) -> str:
    """Spells out escape codes, marks that reorder text and invisible characters. Newlines stay."""
    return _escaped(text, ascii)


def one_line(text: str) -> str:
    return harmless(text).replace("\n", "\\n")


def harmless_json(document: str) -> str:
    """Writes those characters as JSON's own escapes, which leaves the value unchanged."""
    return _escaped(document, json.dumps)
