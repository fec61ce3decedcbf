"""The text that gets an apostrophe in front when a sheet is written, and loses it when read."""

import re
from typing import Final

SIGNS: Final = r"[-=+@\uff0d\uff1d\uff0b\uff20\ufe62\ufe63\ufe66\ufe6b\u2212]"
BLANKS: Final = r'[\s"\x00-\x1f\u200b-\u200f\u2060\ufeff]'
# An apostrophe gets one too, so that a program can always take the first one off again.
_FORMULA = re.compile(rf"['\t\r\n]|{BLANKS}*{SIGNS}")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# Such as 01234, 12e3, 3/4, 10:30, (555) and 5%.
_LIKE_A_NUMBER = re.compile(r"[\s($.,]*\d[\d\s.,:/()%$eE+-]*")


def needs_apostrophe(text: str) -> bool:
    """Whether a spreadsheet would take the text for a formula or a number."""
    return bool(
        _FORMULA.match(text) or (_LIKE_A_NUMBER.fullmatch(text) and not _DAY.fullmatch(text))
    )
