"""Turns the text of a cell into the JSON value that its field asks for."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ...errors import InputError
from .. import strict_json
from .dates import date_orders, date_readings, read_date, read_time
from .fields import Field
from .numbers import decimal_marks, read_number, require_all_digits, written
from .reader import Sheet

# A spreadsheet saves TRUE and FALSE in its user's language.
_FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "1", "wahr", "vrai", "verdadero", "vero", "waar"), True),
    **dict.fromkeys(("false", "no", "n", "0", "falsch", "faux", "falso", "onwaar"), False),
}
_FORMULA_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|#{3,})|Err:5\d\d")
_LIKE_A_CODE = re.compile(r"0\d|\+")
_NUMERIC = {"number", "integer"}


def read_text(text: str) -> str:
    """Refuses what a spreadsheet writes in the place of a value that it has lost."""
    require_all_digits(text)
    if _FORMULA_ERROR.fullmatch(text):
        raise InputError(f"{text[:40]!r} is a spreadsheet's error, and not a value. Mend the cell.")
    return text


def read_json(text: str) -> Any:
    try:
        return strict_json.parse(text)
    except strict_json.ParseError as error:
        raise InputError(f'it takes JSON, such as ["a", "b"], and is {error.cause}') from None


class Cells:
    """Reads the cells of one sheet. What its other cells prove decides an ambiguous one."""

    def __init__(self, sheet: Sheet, fields: Mapping[int, Field]) -> None:
        self._fields = fields
        self._currencies: dict[int, str] = {}
        self._known: dict[tuple[int, str], Any] = {}
        texts = {column: {row.cells[column] for row in sheet.rows} for column in fields}
        self._marks = decimal_marks(
            {column: texts[column] for column, field in fields.items() if field.types & _NUMERIC}
        )
        dated = (column for column, field in fields.items() if "date" in field.formats)
        self._orders = date_orders(text for column in dated for text in texts[column])

    def value(self, column: int, text: str) -> Any:
        if (column, text) not in self._known:
            self._known[column, text] = self._read(column, read_text(text))
        return self._known[column, text]

    def _read(self, column: int, text: str) -> Any:
        field = self._fields[column]
        types = field.types
        if not types:
            return _undeclared(text)
        if text in field.choices:
            return text
        alike = {c for c in field.choices if isinstance(c, str) and c.casefold() == text.casefold()}
        if len(alike) == 1:
            return alike.pop()
        if types & {"array", "object"} and (text[0] in "[{" or types <= {"array", "object"}):
            return read_json(text)
        if types & _NUMERIC and (types <= _NUMERIC or _is_a_quantity(text, types)):
            return self._number(column, text, types)
        if "boolean" in types and (text.casefold() in ("true", "false") or "string" not in types):
            if (flag := _FLAGS.get(text.casefold())) is None:
                raise InputError(f"{text[:40]!r} is neither true nor false. Write one of those.")
            return flag
        if "date" in field.formats:
            return read_date(text, self._orders)
        return read_time(text) if "date-time" in field.formats else text

    def _number(self, column: int, text: str, types: set[str]) -> int | float | str:
        number = read_number(text, self._marks[column])
        currency = written(text).currency
        if currency and currency != (first := self._currencies.setdefault(column, currency)):
            raise InputError(
                f"it is in {currency}, and an earlier row is in {first}. Only the number is sent, "
                "so give the currency a column of its own."
            )
        if number == int(number):
            return int(number)
        if "number" in types and Decimal(repr(float(number))) == number:
            return float(number)
        if "string" in types:
            return f"{number:f}".rstrip("0")
        if "number" in types:
            raise InputError(f"{text!r} has more digits than can be sent exactly. Round it to 15.")
        raise InputError(f"{text!r} is not a whole number, which the schema asks for.")


def _is_a_quantity(text: str, types: set[str]) -> bool:
    """Where text would do as well, a postcode or a phone number stays text."""
    return bool(written(text).readings) and not ("string" in types and _LIKE_A_CODE.match(text))


def _undeclared(text: str) -> str:
    """A fraction or a date is spelt in the way of whoever saved the sheet, so it needs a type."""
    is_number = bool(written(text).readings) and ("." in text or "," in text)
    if is_number or (text[0].isdigit() and "/" in text and date_readings(text)):
        declared = "{type: number}" if is_number else "{type: string, format: date}"
        raise InputError(
            f"{text!r} could be {'a number' if is_number else 'a date'} or text, and the "
            f"capability's `input_schema` does not say. Declare it there as {declared} or "
            "{type: string}."
        )
    return text
