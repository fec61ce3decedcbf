"""Writes the rows of a user's SQL, whose values can be of any type that a database has."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from rich.cells import cell_len

from ...ledger.formats import values
from .plain_text import one_line

_WIDEST_COLUMN = 60  # A longer cell is shown whole, and pushes the rest of its row to the right.


def for_a_sheet(value: object) -> object:
    """A spreadsheet has its own ways with decimals and times."""
    return value if isinstance(value, Decimal | date) else as_json(value)


def as_json(value: object) -> object:
    """An interval becomes seconds, and a decimal becomes text if a float would change it."""
    match value:
        case None | str() | int() | dict():  # A dict was read from JSON.
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case Decimal() if value.is_finite() and value == int(value) and value.adjusted() < 100:
            return int(value)
        case Decimal():
            is_exact = value.is_finite() and Decimal(repr(float(value))) == value
            return float(value) if is_exact else f"{value:f}"
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes():
            return f"\\x{value.hex()}"
        case list() | tuple():
            return list(map(as_json, value))
    return str(value)


def _cell(value: object) -> str:
    plain = f"{value:f}" if isinstance(value, Decimal) else as_json(value)
    if plain is None:
        return ""
    return one_line(plain if isinstance(plain, str) else values.encode(plain).decode())


class Columns:
    """Lines rows up under a header. The first rows set the widths, so that the rest can stream."""

    def __init__(self, names: Sequence[str], first: Sequence[Mapping[str, Any]]) -> None:
        self._widths = [
            min(_WIDEST_COLUMN, max(cell_len(_cell(v)) for v in (name, *(r[name] for r in first))))
            for name in names
        ]
        self.header = self.line(dict(zip(names, names, strict=True)))

    def line(self, row: Mapping[str, Any]) -> str:
        cells = zip(map(_cell, row.values()), self._widths, strict=True)
        return "  ".join(text + " " * (width - cell_len(text)) for text, width in cells).rstrip()
