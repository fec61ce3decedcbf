"""Writes rows as a CSV file that Excel and LibreOffice open as it is meant.

A spreadsheet guesses what each cell is. It runs `=A1` as a formula, and turns the postcode `01234`
into 1234. CSV cannot mark a cell as text, so such text gets an apostrophe in front.
"""

import csv
import io
import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Final

from ...ledger.errors import InputError
from ...ledger.formats import values
from ...ledger.formats.sheets.apostrophes import BLANKS, SIGNS, needs_apostrophe

MAX_COLUMNS: Final = 16_384  # Excel and LibreOffice open no more than this.
MAX_CELL_CHARS: Final = 32_000  # Excel spills a longer cell into the next row.
_MAX_NAME_CHARS: Final = 255
_EXACT_DIGITS: Final = 15  # A spreadsheet rounds a number that has more.
_CHUNK_CHARS: Final = 64 * 1024

# Where Excel expects semicolons between cells, it begins a cell after each one and each line break.
_INNER_FORMULA = re.compile(rf"(?<=[;\r\n])(?=(?:(?![\r\n]){BLANKS})*{SIGNS})")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


class Spreadsheet:
    """Takes rows with `add`, and then gives the file with `chunks`. Close it afterwards.

    The last row may bring a new column, so rows wait in a temporary file until the header is known.
    """

    def __init__(self, fields: Iterable[str] = ()) -> None:
        """The header begins with these fields, even if no row comes."""
        self._fields: dict[str, dict[str, int]] = {field: {} for field in fields}
        self._width = 0
        with _room_on_disk():
            self._spool = tempfile.TemporaryFile()  # noqa: SIM115

    def close(self) -> None:
        with suppress(OSError):  # Rows that found no room are no longer wanted.
            self._spool.close()

    def add(self, rows: Iterable[Mapping[str, object]]) -> None:
        """A value that is a dict becomes a column for each of its keys, such as `args.amount`."""
        for row in rows:
            cells: list[tuple[int, str]] = []
            for field, value in row.items():
                columns = self._fields.setdefault(field, {})
                for name, part in _flattened(field, value):
                    if name not in columns:
                        columns[name] = self._new_column()
                    cells.append((columns[name], cell(part)))
            with _room_on_disk():
                self._spool.write(values.encode(cells) + b"\n")

    def _new_column(self) -> int:
        self._width += 1
        if self._width + len(self._fields) > MAX_COLUMNS:
            raise InputError(
                f"These records have more than {MAX_COLUMNS:,} different fields, which is more "
                "columns than a spreadsheet opens. Add a filter, or ask for JSON."
            )
        return self._width

    def chunks(self) -> Iterator[bytes]:
        """Yields the file in pieces. Excel reads it as UTF-8 only if it begins with the BOM."""
        header = [
            column
            for field, columns in self._fields.items()
            for column in (columns or {field: 0}).items()
        ]
        text = io.StringIO()
        text.write("\ufeff")
        # Quotes keep a cell whole for a reader that also splits at semicolons and tabs.
        writer = csv.writer(text, quoting=csv.QUOTE_ALL)
        writer.writerow(cell(name) for name, _ in header)
        with _room_on_disk():
            self._spool.seek(0)
        for line in self._spool:
            cells = dict(values.decode(line))
            writer.writerow([cells.get(number, "") for _, number in header])
            if text.tell() > _CHUNK_CHARS:
                yield text.getvalue().encode()
                text.seek(0)
                text.truncate()
        yield text.getvalue().encode()


@contextmanager
def _room_on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The rows of a CSV wait in a temporary file, which could not be written "
            f"({error.strerror}). Set TMPDIR to a folder that has room."
        ) from None


def _flattened(name: str, value: object) -> Iterator[tuple[str, object]]:
    if not isinstance(value, dict):
        if value is not None:
            yield name, value
    elif any(len(name) + len(key) >= _MAX_NAME_CHARS for key in value):
        yield name, value
    else:
        for key, part in value.items():
            # Without quotes, the key "a.b" would share a column with the key "b" inside "a".
            step = values.encode(key).decode() if "." in key or '"' in key else key
            yield from _flattened(f"{name}.{step}", part)


def cell(value: object) -> str:
    match value:
        case str():
            return _text(value)
        case None | [] | {} if not value:
            return ""
        case bool():
            return str(value).upper()
        case float():
            return repr(value) if math.isfinite(value) else _text(repr(value))
        case Decimal():
            return _text(f"{value:f}")
        case datetime():
            return f"{value.astimezone(UTC) if value.tzinfo else value:%Y-%m-%d %H:%M:%S}"
        case date():
            return value.isoformat()
        case int() | list() | tuple() | dict():
            return _text(values.encode(value).decode())
    return _text(str(value))


def _text(text: str) -> str:
    if _NUMBER.fullmatch(text):  # Amounts often travel as text, and must still add up.
        digits = text.rstrip("0") if "." in text else text
        if len(digits.replace(".", "").lstrip("-0")) <= _EXACT_DIGITS:
            return text[:MAX_CELL_CHARS]
    text = "'" * needs_apostrophe(text) + _INNER_FORMULA.sub("'", text)
    if text.isascii() and len(text) <= MAX_CELL_CHARS:
        return text
    units = text.encode("utf-16-le", "replace")  # Excel counts an emoji as two characters.
    kept = units[: 2 * MAX_CELL_CHARS].decode("utf-16-le", "ignore")
    return kept + "..." * (len(units) > 2 * MAX_CELL_CHARS)
