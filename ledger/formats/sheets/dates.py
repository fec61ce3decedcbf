"""Dates as spreadsheets show them, in ISO 8601's spelling."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime

from ...errors import InputError

_EITHER = "either"
# A date with dots always has its day first. A year of two digits could be in any century.
_FORMATS = {
    "day first": ("%d/%m/%Y", "%d-%m-%Y"),
    "month first": ("%m/%d/%Y", "%m-%d-%Y"),
    _EITHER: (
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y"),
        *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
    ),
}
_PUNCTUATION = re.compile(r"[-/.,]")
_MIDNIGHT = re.compile(r"[ T]0?0:00(:00(\.0+)?)?Z?$")


def date_readings(text: str) -> dict[str, date]:
    """Returns the date under each order of day and month that gives one."""
    readings = {}
    if len(text) <= 40:
        text = _MIDNIGHT.sub("", text)
        marks = _PUNCTUATION.findall(text)
        for order, formats in _FORMATS.items():
            # `strptime` remembers only five formats, and is slow if it is given more.
            for format_ in (one for one in formats if _PUNCTUATION.findall(one) == marks):
                with suppress(ValueError):
                    readings[order] = datetime.strptime(text, format_).replace(tzinfo=UTC).date()
                    break
    return readings


def date_orders(texts: Iterable[str]) -> set[str]:
    """Returns the orders that these cells prove, as 31/01/2026 proves that the day is first."""
    found = (date_readings(text) for text in set(texts))
    return {next(iter(readings)) for readings in found if len(readings) == 1} - {_EITHER}


def read_date(text: str, orders: set[str]) -> str:
    readings = date_readings(text)
    days = sorted({day.isoformat() for day in readings.values()})
    if not days:
        raise InputError(f"{text[:40]!r} is not a date with a full year. Write it like 2026-01-31.")
    if len(days) == 1:
        return days[0]
    if len(orders) == 1:
        return readings[next(iter(orders))].isoformat()
    raise InputError(
        f"{text!r} could be {days[0]} or {days[1]}, and the other dates do not decide. "
        "Write one of those."
    )


def read_time(text: str) -> str:
    """A time with no zone is refused, since the sheet's author and the receiver may differ."""
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment.isoformat().replace("+00:00", "Z")
    raise InputError(
        f"{text[:40]!r} is not a time with a zone. Write it like 2026-01-31T09:00:00+01:00."
    )
