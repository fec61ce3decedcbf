"""CSV that goes out: what becomes a column, and how text is kept from being misread."""

import csv
import io
import tracemalloc
from contextlib import closing
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pytest

from counterfoil.ledger.errors import InputError
from counterfoil.ops.output.spreadsheet import MAX_CELL_CHARS, MAX_COLUMNS, Spreadsheet, cell


def written(rows, fields=()):
    with closing(Spreadsheet(fields)) as sheet:
        sheet.add(rows)
        return b"".join(sheet.chunks())


def read(data, **dialect):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), **dialect))


def test_the_file_has_a_bom_and_crlf_and_a_header_even_with_no_rows():
    assert written([], ["id", "né"]) == '\ufeff"id","né"\r\n'.encode()


def test_nested_values_become_columns_beside_their_field_whichever_row_brings_them():
    rows = [
        {"args": {"a": {"b": 1}, "a.b": 2}, "receipt": None, "id": "x"},
        {"args": {"items": [1, "é"]}, "receipt": {"id": "re_1"}, "id": "y"},
    ]
    assert read(written(rows)) == [
        ["args.a.b", 'args."a.b"', "args.items", "receipt.id", "id"],
        ["1", "2", "", "", "x"],
        ["", "", '[1,"é"]', "re_1", "y"],
    ]


FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", "\rx", "  =1", "\0=1", "\u200b=1"]
FORMULAS += ["\uff1d1+1", "\uff0b1", "\uff0d1+1", "\uff20A1", "\u3000=1", '"=1', "-inf"]
MISREAD = ["01234", "+14155550100", "4242424242424242", "12e3", "3/4", "1,000", "(555)", "'a"]


@pytest.mark.parametrize("text", FORMULAS + MISREAD)
def test_text_that_a_spreadsheet_would_run_or_change_is_marked_in_cells_and_headers(text):
    assert read(written([{text: text}])) == [[f"'{text}"], [f"'{text}"]]


def test_no_cell_is_a_formula_for_a_reader_that_splits_at_semicolons():
    data = written([{"id": "x", "note": 'a;=1+1;"=2"; @b\n=3\r\n-4+1'}])
    cells = [text.lstrip(' "') for row in read(data, delimiter=";") for text in row]
    assert len(cells) > 5
    assert not [text for text in cells if text.startswith(("=", "@", "-"))]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (-5, "-5"),
        (-0.25, "-0.25"),
        (Decimal("-12.50"), "-12.50"),
        ("-12.50", "-12.50"),
        (2**64, "'18446744073709551616"),
        (0, "0"),
        (False, "FALSE"),
        ([], ""),
        ("2026-03-01", "2026-03-01"),
        ("ada@example.com; b-c", "ada@example.com; b-c"),
        (datetime(2026, 3, 1, 1, tzinfo=timezone(timedelta(hours=2))), "2026-02-28 23:00:00"),
    ],
)
def test_numbers_times_and_plain_text_stay_what_they_are(value, shown):
    assert cell(value) == shown


def test_a_cell_is_cut_to_what_excel_holds():
    assert cell("😀" * MAX_CELL_CHARS) == "😀" * (MAX_CELL_CHARS // 2) + "..."


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="16,384 different fields"):
        written([{"args": {f"k{n}": n for n in range(MAX_COLUMNS)}}])


def test_rows_are_not_held_in_memory():
    tracemalloc.start()
    with closing(Spreadsheet()) as sheet:
        sheet.add({"id": n, "note": "x" * 2_000} for n in range(2_000))
        size = sum(map(len, sheet.chunks()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size / 4
