"""Every error that Counterfoil raises on purpose. Each message names the cause and the fix."""

import difflib
from collections.abc import Iterable


class CounterfoilError(Exception):
    """The base of all Counterfoil errors."""


class InputError(CounterfoilError, ValueError):
    """A file, record or argument cannot be understood. Nothing was stored."""


class ConfigError(InputError):
    """The config cannot be used."""


class TooSlow(InputError):
    """A question took longer than its limit, and was stopped."""


class NotFound(CounterfoilError, LookupError):
    """This tenant has no such record."""


class Conflict(CounterfoilError):
    """The request does not apply to the record as it stands."""


class StoreError(CounterfoilError):
    """The store cannot be used as it is set up."""


class StoreUnavailable(StoreError):
    """The store is down, full or too slow. Nothing was acknowledged; trying again is safe."""


class LogDamaged(StoreError):
    """The log has lost events, or holds something that is not an event."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or lists them."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    more = ", ..." if len(choices) > 25 else ""
    return f"Known: {', '.join(choices[:25]) or 'none'}{more}."


def describe(error: BaseException) -> str:
    """Gives an exception's type and message, even if its own `__str__` raises."""
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
