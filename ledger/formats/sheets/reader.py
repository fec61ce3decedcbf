"""The one place that reads a sheet. It finds the separator and the header, and gives text cells.

`csv.Sniffer` is not used, because a title or a decimal comma misleads it. The caller knows some
names that the header should have, and those decide.
"""

import csv
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from itertools import islice
from typing import NamedTuple

from ...errors import InputError, suggest
from ..files import display_name
from .apostrophes import needs_apostrophe

MAX_BYTES = 100 * 1024 * 1024
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 20_000_000
_HEADER_WITHIN = 50  # This many rows that are not empty are searched for the header.
_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^\w\n"])"?[,;\t ]*\n', re.IGNORECASE)
_QUOTED_FORMULA = re.compile(r'="([^"]*)"')  # Some programs write ="007" to keep the zeros.
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt)\s*:?", re.IGNORECASE)


class Row(NamedTuple):
    number: int  # It counts from 1, as a spreadsheet does.
    cells: list[str]  # There is one for each column.

    @property
    def total_label(self) -> str | None:
        """Its first text, if that is a word such as "Total"."""
        first = next(filter(None, self.cells))
        return first if _TOTAL.fullmatch(first) else None


class Sheet(NamedTuple):
    name: str
    header: Row
    rows: list[Row]

    def where(self, row: Row, column: int | None = None) -> str:
        """Reads like "refunds.csv, row 3, column 'amount'"."""
        place = f"{self.name}, row {row.number}"
        if column is None:
            return place
        title = self.header.cells[column][:60]
        return f"{place}, column {repr(title) if title else column + 1}"

    def column(self, name: str) -> int:
        titles = self.header.cells
        found = [n for n, title in enumerate(titles) if title == name.strip()]
        found = found or [n for n, title in enumerate(titles) if folded(title) == folded(name)]
        if len(found) == 1:
            return found[0]
        if found:
            cause = f"{len(found)} columns are named {name!r}. Rename all but one."
        else:
            cause = f"no column is named {name!r}. {suggest(name, filter(None, titles))}"
        raise InputError(f"{self.where(self.header)}: {cause}")


def folded(name: str) -> str:
    """Gives the same text for `Order ID`, `order_id` and `orderId`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def read_sheet(file: str | os.PathLike[str], is_expected: Callable[[str], bool]) -> Sheet:
    """`is_expected` says whether a text is the name of a column that the caller knows."""
    if not isinstance(file, str | os.PathLike):
        raise InputError("`file` must be the path of a CSV file, as text or a Path.")
    name, text = display_name(file := os.fspath(file)), _text_of(file)
    separators = _SEPARATORS
    if declared := _SEPARATOR_LINE.match(text):
        separators, text = declared[1], text[declared.end() - 1 :]
    headers = [(_find_header(text, mark, is_expected), mark) for mark in separators]
    (_, header_number), separator = max(headers, key=lambda found: found[0][0])
    rows = (row for row in _rows(text, separator, name) if row.number >= header_number)
    if (header := next(rows, None)) is None:
        raise InputError(f"{name} is empty. It needs a row of column names, and rows below it.")
    sheet = Sheet(name, header, list(islice(rows, MAX_ROWS + 1)))
    if len(sheet.rows) > MAX_ROWS:
        raise InputError(f"{name} has more than the limit of {MAX_ROWS:,} rows. Split it.")
    return _squared(sheet, separator)


def _text_of(file: str) -> str:
    name = display_name(file)
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_BYTES >> 20} MiB. Split it.")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode("utf-8-sig")):
            return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    raise InputError(
        f'{name} is not UTF-8 text. In Excel, save it as "CSV UTF-8". In LibreOffice, save it as '
        '"Text CSV" with the character set "Unicode (UTF-8)".'
    )


def _rows(text: str, separator: str, name: str, *, strict: bool = True) -> Iterator[Row]:
    """Leaves out the empty rows, and the backticks around a sheet copied from a chat."""
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            cleaned = [_cleaned(cell) for cell in cells]
            if any(cleaned) and cleaned not in (["```"], ["```csv"]):
                yield Row(number, cleaned)
    except csv.Error as error:
        cause = 'a quotation mark is not closed, or text follows it. Write "" for one in a cell.'
        if "limit" in str(error):
            limit = csv.field_size_limit()
            cause = f"a cell is longer than the limit of {limit:,} characters, or else {cause}"
        raise InputError(f"{name}, row {number + 1}: {cause}") from None


def _cleaned(cell: str) -> str:
    cell = cell.strip().lstrip("\ufeff")  # Joining two files leaves the second one's mark inside.
    if cell.startswith("'") and needs_apostrophe(cell[1:]):
        return cell[1:]
    if cell.startswith("=") and (quoted := _QUOTED_FORMULA.fullmatch(cell)):
        return quoted[1]
    return cell


def _find_header(
    text: str, separator: str, is_expected: Callable[[str], bool]
) -> tuple[tuple[int, int], int]:
    """Returns how well the likeliest row fits, and its number."""
    fits: list[tuple[tuple[int, int], int]] = []
    with suppress(InputError):  # If this is the right separator, the full reading reports it.
        for row in islice(_rows(text[: 1 << 20], separator, "", strict=False), _HEADER_WITHIN):
            titles = list(filter(None, row.cells[:MAX_COLUMNS]))
            fit = (sum(map(is_expected, titles)), len(titles))
            # A title may have one expected name by chance, but not two. With no such name, the
            # first row of several cells is taken, so that no row of data passes for a title.
            if fit[0] > 1:
                return fit, row.number
            fits.append((fit, row.number))
    if named := [found for found in fits if found[0][0]]:
        return max(named, key=lambda found: found[0])
    return next((found for found in fits if found[0][1] > 1), fits[0] if fits else ((0, 0), 0))


def _squared(sheet: Sheet, separator: str) -> Sheet:
    """Gives every row the header's width, and leaves out repeats of the header."""
    titles = sheet.header.cells
    width = max(n for n, title in enumerate(titles, 1) if title)
    if width > MAX_COLUMNS:
        raise InputError(f"{sheet.name} has more than the limit of {MAX_COLUMNS:,} columns.")
    if width * len(sheet.rows) > MAX_CELLS:
        raise InputError(f"{sheet.name} has more than the limit of {MAX_CELLS:,} cells. Split it.")
    # An unquoted 1,000 may push only an empty cell over the edge. The row is then longer than most.
    usual = max(len(titles), min((len(row.cells) for row in sheet.rows), default=0))
    rows = []
    for row in sheet.rows:
        if any(row.cells[width:]) or len(row.cells) > usual:
            raise InputError(
                f"{sheet.where(row)}: it has more cells than the header in row "
                f"{sheet.header.number} has names. Name every column, and put quotes around a "
                f"value that holds {separator!r}."
            )
        row.cells[width:] = [""] * (width - len(row.cells))
        if row.cells != titles[:width]:
            rows.append(row)
    return Sheet(sheet.name, Row(sheet.header.number, titles[:width]), rows)
