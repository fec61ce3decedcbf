"""Reads a provider's statement: the id in each row and, if it is asked for, the amount."""

import os
import re
from contextlib import suppress
from decimal import Context, Decimal, InvalidOperation
from typing import NamedTuple

from ...ledger.errors import InputError
from ...ledger.formats.paths import PATH
from ...ledger.formats.sheets.cells import read_text
from ...ledger.formats.sheets.numbers import decimal_marks, read_number
from ...ledger.formats.sheets.reader import Row, Sheet, folded, read_sheet

Scale = int | float | str | Decimal

_EXACT = Context(prec=200)  # A cell has at most 100 digits, and a scale at most 40.
_AMOUNT_PATH = re.compile(rf"(?={PATH}$)(?:args\..+|output(?:\..+)?)")


class Line(NamedTuple):
    row: int
    id: str
    amount: Decimal | None = None  # It is already scaled.
    cells: tuple[str, ...] = ()


class Statement(NamedTuple):
    lines: list[Line]
    amount_path: str | None = None  # Where an action has its amount, such as `args.amount`.
    signs_must_agree: bool = False


def read_statement(
    file: str | os.PathLike[str], id_column: str, amount: str | None, scale: Scale | None
) -> Statement:
    """`amount` is like `gross=args.amount`. A row of totals is left out."""
    amount_column, path = ("", None) if amount is None else _column_and_path(amount)
    if scale is not None and amount is None:
        raise InputError("`scale` multiplies the statement's amounts, so give `amount` too.")
    factor = _factor(1 if scale is None else scale)
    if not isinstance(id_column, str) or not folded(id_column):
        raise InputError("`id` must name the column that holds the receipts' ids.")
    expected = {folded(id_column), folded(amount_column)} - {""}
    sheet = read_sheet(file, lambda title: folded(title) in expected)
    position = sheet.column(id_column)
    sheet = sheet._replace(rows=[row for row in sheet.rows if not _is_total(row, position)])
    amounts = _amounts(sheet, sheet.column(amount_column), factor) if path else {}
    lines = []
    for row in sheet.rows:
        try:
            id_ = read_text(row.cells[position])
        except InputError as error:
            raise InputError(f"{sheet.where(row, position)}: {error}") from None
        lines.append(Line(row.number, id_, amounts.get(row.number), tuple(row.cells)))
    return Statement(lines, path, signs_must_agree=factor < 0)


def _is_total(row: Row, id_position: int) -> bool:
    return bool(label := row.total_label) and row.cells[id_position] in ("", label)


def _column_and_path(amount: str) -> tuple[str, str]:
    column, _, path = str(amount).rpartition("=")
    path = path.strip().removeprefix("receipt.")
    if not folded(column) or not _AMOUNT_PATH.fullmatch(path):
        raise InputError(
            "`amount` must be COLUMN=PATH, such as gross=args.amount. "
            "The path starts with args or output."
        )
    return column, path


def _factor(scale: Scale) -> Decimal:
    with suppress(InvalidOperation):
        factor = Decimal(text := str(scale))
        if len(text) <= 40 and factor.is_finite() and factor and abs(factor.adjusted()) <= 18:
            return factor
    raise InputError("`scale` must be a number other than 0, such as 100, -100 or 0.01.")


def _amounts(sheet: Sheet, position: int, factor: Decimal) -> dict[int, Decimal]:
    """Returns the amounts by their row's number. An empty cell has none."""
    marks = decimal_marks({position: (row.cells[position] for row in sheet.rows)})[position]
    known: dict[str, Decimal] = {}
    for row in sheet.rows:
        if (text := row.cells[position]) and text not in known:
            try:
                known[text] = plain(_EXACT.multiply(read_number(text, marks), factor))
            except InputError as error:
                raise InputError(f"{sheet.where(row, position)}: {error}") from None
    return {row.number: known[row.cells[position]] for row in sheet.rows if row.cells[position]}


def plain(amount: Decimal) -> Decimal:
    """Drops the zeros that end a fraction, so that equal amounts are printed alike."""
    return Decimal(f"{amount.normalize(_EXACT):f}") if amount else Decimal(0)
