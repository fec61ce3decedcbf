"""Numbers as spreadsheets show them, such as `-1.234,50 €` or `($1,234.50)`, as exact decimals."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from ...errors import InputError

_MAX_CHARS = 100
_CURRENCY = (
    r"(?:[A-Z]{0,2}[$¢£¤¥฿\u20a0-\u20c0]|kr\.?|zł|Kč|Ft|Fr\.|AED|ARS|AUD|BHD|BRL|CAD|CHF|CLP|CNY|COP"
    r"|CZK|DKK|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KRW|KWD|MXN|MYR|NGN|NOK|NZD|PHP|PLN|RON|SAR|SEK|SGD"
    r"|THB|TRY|TWD|UAH|USD|VND|ZAR)"
)
_DRESSED = re.compile(
    rf"(?P<before>[-+(]?) ?(?P<first>{_CURRENCY})? ?(?P<inside>[-+(]?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9])?)(?P<exponent>[eE]-[0-9]{1,2})?"
    rf"(?P<close>\)?) ?(?P<last>{_CURRENCY})? ?(?P<after>[-)]?)"
)
_IS_NEGATIVE = {"": False, "+": False, "-": True, "()": True}
_PLAINER = str.maketrans("\xa0\u202f\u2009\u2019\u2212\u2013", "   '--")
_ROUNDED = re.compile(r"[-+]?[0-9](?:[.,][0-9]+)?[eE]\+[0-9]{2,3}")


def _digits_with(mark: str, other: str) -> re.Pattern[str]:
    """Thousands are grouped in threes or, as in India, in twos before the last three."""
    grouped = rf"[1-9]\d{{0,2}}([{other}' ])(?:(?:\d{{3}}\2)*|(?:\d{{2}}\2)+)\d{{3}}"
    return re.compile(rf"({grouped}|\d*)(?:[{mark}](\d+))?")


_DIGITS = {".": _digits_with(".", ","), ",": _digits_with(",", ".")}


class Written(NamedTuple):
    readings: dict[str, Decimal]  # Its value under each decimal mark that it could have.
    currency: str = ""


def require_all_digits(text: str) -> None:
    if _ROUNDED.fullmatch(text):
        raise InputError(
            f"{text!r} is how a spreadsheet shows a number that it has rounded, so digits may be "
            "lost. Format the column as text, and enter or import the values again."
        )


def written(text: str) -> Written:
    """Text that is not a number has no readings."""
    parts = _DRESSED.fullmatch(text.translate(_PLAINER)) if len(text) <= _MAX_CHARS else None
    signs = "".join(parts.group("before", "inside", "close", "after")) if parts else ""
    if parts is None or signs not in _IS_NEGATIVE:
        return Written({})
    readings = {}
    for mark, pattern in _DIGITS.items():
        if digits := pattern.fullmatch(parts["digits"]):
            whole = digits[1].replace(digits[2], "") if digits[2] else digits[1]
            fraction = f".{digits[3]}" if digits[3] else ""
            sign = "-" * _IS_NEGATIVE[signs]
            readings[mark] = Decimal(f"{sign}{whole}{fraction}{parts['exponent'] or ''}")
    return Written(readings, parts["first"] or parts["last"] or "")


def decimal_marks(columns: Mapping[int, Iterable[str]]) -> dict[int, set[str]]:
    """Returns the marks that each column's cells prove or, if they prove none, the others' do."""
    proven = {
        column: {
            next(iter(readings)) for text in set(texts) if len(readings := written(text)[0]) == 1
        }
        for column, texts in columns.items()
    }
    anywhere = set[str]().union(*proven.values())
    return {column: marks or anywhere for column, marks in proven.items()}


def read_number(text: str, marks: set[str]) -> Decimal:
    """`marks` come from `decimal_marks`, and decide what `1,000` means."""
    require_all_digits(text)
    readings = written(text).readings
    if not readings:
        raise InputError(f"{text[:40]!r} is not a number. Write it like 1234.50 or 1234,50.")
    small, large = min(readings.values(), key=abs), max(readings.values(), key=abs)
    if small == large:
        return small
    if len(marks) == 1:
        return readings[next(iter(marks))]
    cause = "the sheet has both decimal marks" if marks else "no other number in the sheet decides"
    raise InputError(
        f"{text!r} could be {large} or {small.normalize():f}, and {cause}. "
        f"Write {large} or {small}0."
    )
