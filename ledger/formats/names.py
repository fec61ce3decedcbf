"""Patterns over names, such as `refund.*` for capabilities or `call_*` for events."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """`*` stands for any text, `?` for one character, and `[ab]` for one of those listed.

    Brackets also stand for themselves, so a name that is written exactly always matches. Vapi, for
    example, has an event named `transcript[transcriptType="final"]`.
    """
    return any(
        fnmatchcase(name, pattern)
        or ("[" in pattern and fnmatchcase(name, pattern.replace("[", "[[]")))
        for pattern in patterns
    )
