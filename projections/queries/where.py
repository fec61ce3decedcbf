"""Reads a `where` filter, and explains a mistake to someone who knows SQL or a spreadsheet."""

import re
from collections.abc import Collection
from typing import Final

from ...ledger.errors import InputError
from ...ledger.formats.conditions import MAX_CHARS, Condition

_QUOTED: Final = re.compile(r""""[^"]*"|'[^']*'""")
# The first pattern that is found outside quotes gives the advice.
_ADVICE: Final = {
    r"[“”„‘’«»]": 'Put text between straight quotes, as in "text".',  # noqa: RUF001
    r"[\"']": "A quote is not closed.",
    r"(?<![=!<>])=(?!=)|===": "Write == to compare.",
    r"<>": "Write != for a difference.",
    r"&|\|": "Join the parts with `and` or `or`.",
    r"\sis\s": "Write `PATH exists` or `PATH not exists`, or compare with ==.",
    r"\s(i?like|contains)\s": "To find a part of a text, use `search`.",
    r"[<>=]\s*-?\d+,\d": "Write a number with a decimal point and no commas, as in 1999.99.",
}
_EXAMPLE: Final = 'Put quotes around text, as in: args.amount > 100 and args.email == "a@b.example"'


def read(source: str) -> Condition:
    try:
        return Condition(source)
    except InputError as error:
        if len(source) > MAX_CHARS:
            raise
        bare = _QUOTED.sub("text", source).lower()
        found = (advice for pattern, advice in _ADVICE.items() if re.search(pattern, bare))
        raise InputError(f"`where` cannot be read. {error}. {next(found, _EXAMPLE)}") from None


def paths_in(condition: Condition, fields: Collection[str]) -> set[str]:
    """Leaves out the bare words that stand for text, such as `failed` in `status == failed`."""
    needed = {*condition.missing({}), *condition.tested_for_presence}
    return {name for name in condition.names if name in needed or name in fields}
