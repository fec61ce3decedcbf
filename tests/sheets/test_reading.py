"""One sheet of refunds, as many people would save it, and what is too doubtful to submit."""

import csv
import io
from contextlib import closing
from pathlib import Path

import pytest

from counterfoil import InputError
from counterfoil.ledger.config.file import config_from
from counterfoil.ledger.formats.sheets import reader
from counterfoil.ops.output.spreadsheet import Spreadsheet
from counterfoil.producers.actions.sheets import requests_in_sheet

SCHEMA = {
    "required": ["order"],
    "properties": {
        "order": {"type": "integer"},
        "amount": {"type": "number"},
        "urgent": {"type": "boolean"},
        "due": {"type": "string", "format": "date"},
        "address": {"anyOf": [{"$ref": "#/$defs/address"}, {"type": "null"}]},
        "tags": {"type": "array"},
        "note": {"type": "string"},
        "reason": {"enum": ["duplicate", "fraud"]},
        "callAt": {"type": "string", "format": "date-time"},
        "price": {"anyOf": [{"type": "number"}, {"type": "string"}]},
    },
    "$defs": {"address": {"properties": {"post_code": {"type": "string"}}}},
}
HEADER = ["action_id", "order", "amount", "urgent", "due", "address.post_code", "tags", "note"]
ROWS = [
    ["a", "7", "1234.50", "true", "2026-02-01", "01234", '["x", "y"]', 'Zoë; "late",\nagain'],
    ["b", "8", "1000", "false", "2026-01-31", "", "", ""],
]
FIRST = {"order": 7, "amount": 1234.5, "urgent": True, "due": "2026-02-01", "tags": ["x", "y"]}
EXPECTED = {
    "a": FIRST | {"address": {"post_code": "01234"}, "note": 'Zoë; "late",\nagain'},
    "b": {"order": 8, "amount": 1000, "urgent": False, "due": "2026-01-31"},
}


def saved(header=HEADER, rows=ROWS, sep=",", quoting=csv.QUOTE_MINIMAL, **columns):
    rows = [list(row) for row in rows]
    for name, cells in columns.items():
        for row, cell in zip(rows, cells, strict=True):
            row[HEADER.index(name)] = cell
    text = io.StringIO()
    csv.writer(text, delimiter=sep, quoting=quoting, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, **capability):
        Path("s.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        declared = {"id": "pay", "input_schema": SCHEMA, "action_id": "o{args.order}"} | capability
        config = config_from({"capabilities": [{k: v for k, v in declared.items() if v}]}, tmp_path)
        return requests_in_sheet("s.csv", "pay", "default", config)

    return read


VARIANTS = {
    "clean": saved(),
    "semicolons": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "bars": saved(sep="|"),
    "all quoted": saved(sep=";", quoting=csv.QUOTE_ALL),
    "german": saved(
        sep=";",
        amount=["1.234,50 €", "1.000"],
        urgent=["WAHR", "FALSCH"],
        due=["01.02.2026", "31.01.2026"],
    ),
    "french": saved(sep=";", amount=["1\u202f234,5", "1\xa0000"], due=["01/02/2026", "31/01/2026"]),
    "american": saved(amount=["$1,234.50", "$1,000"], due=["2/1/2026", "1/31/2026"]),
    "swiss": saved(sep=";", amount=["CHF 1'234.50", "CHF 1\u2019000.00"]),
    "decimal commas in quotes": saved(amount=["1234,50", "1000,00"], order=["7,0", "8,0"]),
    "words": saved(urgent=["Yes", "N"], due=["Feb 1, 2026", "31-Jan-2026"]),
    "midnight": saved(due=["2026-02-01 00:00:00", "2026-01-31T00:00:00"]),
    "kept zero": saved().replace("01234", '"=""01234"""'),
    "from a chat": f"```csv\n{saved()}```\n",
    "bom": "\ufeff" + saved(),
    "sep line": "\ufeffsep=;\r\n" + saved(sep=";"),
    "crlf": saved().replace("\n", "\r\n"),
    "cr": saved().replace("\n", "\r"),
    "no last newline": saved().rstrip(),
    "upper case": saved([name.upper() for name in HEADER]),
    "spaces": saved([f" {name.replace('_', ' ').title()} " for name in HEADER], order=[" 7", "8 "]),
    "args prefix": saved([HEADER[0], *(f"args.{name}" for name in HEADER[1:])]),
    "empty rows": "\n,,\n" + saved(rows=[[], ROWS[0], [""] * 8, [" "], ROWS[1], []]),
    "title": "Refunds, March; final\nAmount;500\n\n" + saved(sep=";"),
    "padded title": "Order,,,,,,,\n" + saved(),
    "empty columns": saved(["", *HEADER, "", ""], [["", *row, "", ""] for row in ROWS]),
    "trailing separator": saved(rows=[[*row, ""] for row in ROWS]),
    "short rows": saved(rows=[ROWS[0], ROWS[1][:5]]),
    "joined files": saved(rows=ROWS[:1]) + "\ufeff" + saved(rows=ROWS[1:]),
    "reordered": saved(HEADER[::-1], [row[::-1] for row in ROWS[::-1]]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_sheet_gives_the_same_actions_however_it_was_saved(read, variant):
    assert {request.action_id: request.args for request in read(VARIANTS[variant])} == EXPECTED


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        ("amount", "(20.10)", -20.1),
        ("amount", "-$20", -20),
        ("amount", "20,5 EUR-", -20.5),
        ("amount", "\u22120,125", -0.125),
        ("amount", "1,00,000.50", 100000.5),
        ("amount", "1.234.567", 1234567),
        ("amount", "1.2340", 1.234),
        ("amount", "1E-05", 0.00001),
        ("amount", "12345678901234567890", 12345678901234567890),
        ("price", "19,99", 19.99),
        ("price", "0.12345678901234567890", "0.1234567890123456789"),
        ("price", "007", "007"),
        ("reason", "Fraud", "fraud"),
        ("callAt", "2026-01-31 09:00+00:00", "2026-01-31T09:00:00Z"),
        ("note", "1,000", "1,000"),
        ("note", "'+15550100", "+15550100"),
        ("note", "'90s", "'90s"),
        ("note", "=1+1", "=1+1"),
        ("extra", "007", "007"),
    ],
)
def test_a_cell_is_read_as_its_type_asks(read, column, cell, value):
    (request,) = read(f"order;{column}\n7;{cell}\n")
    assert request.args == {"order": 7, column: value}
    assert type(request.args[column]) is type(value)


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("amount", "1,000", "could be 1000 or 1, .* Write 1000 or 1.0000"),
        ("amount", "1.234", "could be 1234 or 1.234"),
        ("amount", "1,2,3", "not a number"),
        ("amount", "12 34", "not a number"),
        ("amount", "(5", "not a number"),
        ("amount", "5%", "not a number"),
        ("amount", "NaN", "not a number"),
        ("amount", "0.12345678901234567891", "more digits"),
        ("amount", "1.2E+15", "rounded"),
        ("note", "1,2E+15", "rounded"),
        ("action_id", "1.23457E+15", "rounded"),
        ("note", "#REF!", "spreadsheet's error"),
        ("due", "01/02/2026", "could be 2026-01-02 or 2026-02-01"),
        ("due", "46054", "not a date"),
        ("callAt", "2026-01-31 09:00", "with a zone"),
        ("urgent", "maybe", "neither true nor false"),
        ("tags", "x, y", "takes JSON"),
        ("extra", "12,50", "a number or text"),
        ("extra", "01/02/2026", "a date or text"),
    ],
)
def test_a_doubtful_cell_is_named_with_its_row_column_and_cause(read, column, cell, cause):
    with pytest.raises(InputError, match=f"^s.csv, row 4, column '{column}': .*{cause}"):
        read(f"Title\norder;{column}\n\n7;{cell}\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("order,amount\n", "no action in it"),
        ("order\n7.5\n", "row 2, column 'order': .*not a whole number"),
        ("order,amount\n7,1,000\n", "row 2: it has more cells"),
        ("order,amount,note\n6,5,\n7,1,000,\n", "row 3: it has more cells"),
        ("order;amount\n5;1.5\n6;1,5\n7;1,000\n", "row 4, .*both decimal marks"),
        ("order,amount\n6,$5\n7,€5\n", "row 3, .*in €, and an earlier row is in \\$"),
        ('order,note\n6,"open\n7,x\n', "row 2: a quotation mark is not closed"),
        ("order,note\n6," + "x" * 140_000, "row 2: a cell is longer than the limit"),
        ("order,amount,Amount\n7,1,2\n", "column 'Amount': column 2 gives the same value"),
        ("order,address,address.post_code\n7,{},2\n", "column 2 gives the same value"),
        ("order,tags.0\n7,x\n", "'tags' has no named parts"),
        ("order,,amount\n7,x,2\n", "column 2: it has values and no name"),
        ("ordr,amount\n7,2\n", "needs a column named 'order'. Did you mean 'ordr'"),
        ("note,order\nx,7\nTotal,8\n", "row 3: it looks like a total"),
        ("action_id,order\na,7\nChecked on Monday\n", "row 3: it has no arguments"),
        ("order,amount\n7,1\n7,2\n", "row 3: it has the same action id as row 2, 'o7'"),
        ("order,note\n7,Zoë\n".encode("cp1252"), 'not UTF-8 text.*"CSV UTF-8"'),
        ("order\n7\n".encode("utf-16-le"), "not UTF-8 text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_doubtful_sheet_is_refused_whole(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("note", ["01234", "+1555", "'tis", '="x"', "12345678901234567890", "3/4"])
def test_args_that_were_written_as_csv_are_read_back_the_same(read, note):
    args = FIRST | {"note": note, "address": {"post_code": "007"}}
    with closing(Spreadsheet()) as sheet:
        sheet.add([{"action_id": "a", "args": args}])
        assert read(b"".join(sheet.chunks()))[0].args == args


def test_several_faults_are_told_at_once(read):
    with pytest.raises(InputError) as raised:
        read("order,amount\n" + "".join(f"{n},x\n" for n in range(50)))
    assert len(str(raised.value).splitlines()) == 11


def test_another_column_of_numbers_decides_the_decimal_mark(read):
    assert read("order;amount;price\n7;1,000;0,5\n")[0].args["amount"] == 1


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_ROWS", 1), ("MAX_BYTES", 9), ("MAX_COLUMNS", 3), ("MAX_CELLS", 15)]
)
def test_a_sheet_past_a_limit_is_refused(read, monkeypatch, limit, value):
    monkeypatch.setattr(reader, limit, value)
    with pytest.raises(InputError, match="than the limit of"):
        read(saved())


def test_run_and_about_belong_to_the_action(read):
    one, two = read('order;Run;About\n7;march;ann\n8;;["bo", "cy"]\n')
    assert (one.run, one.about, one.args) == ("march", ("ann",), {"order": 7})
    assert (two.run, two.about) == (None, ("bo", "cy"))


def test_an_argument_named_run_needs_its_prefix(read):
    schema = {"properties": {"order": {"type": "integer"}, "run": {"type": "integer"}}}
    with pytest.raises(InputError, match=r"column named args\.run"):
        read("order,run\n7,1\n", input_schema=schema)
    assert read("order,args.run\n7,1\n", input_schema=schema)[0].args == {"order": 7, "run": 1}


def test_a_closed_schema_refuses_a_column_that_it_lacks(read):
    with pytest.raises(InputError, match=r"no such argument\. Did you mean 'amount'"):
        read("order,ammount\n7,1\n", input_schema=SCHEMA | {"additionalProperties": False})


def test_with_no_schema_a_cost_is_a_number_and_the_rest_is_text(read, caplog):
    content = "Refunds\nORDER;Amount;Post Code\n7;12,50;01234\n"
    (request,) = read(content, input_schema=None, cost={"usd": "args.amount"})
    assert request.args == {"order": "7", "amount": 12.5, "post_code": "01234"}
    assert "column 'ORDER': it is sent as text" in caplog.text


def test_a_column_that_the_schema_lacks_is_sent_with_a_warning(read, caplog):
    assert read("order,Remarks\n7,checked\n")[0].args == {"order": 7, "remarks": "checked"}
    assert "column 'Remarks': it is sent as text" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("order\n7\n", "row 2: it has no action_id"),
        ("action_id,order\na,7\n,8\n", "row 3: it has no action_id"),
        ("run,order,amount\nmarch,7,5\nmarch,7,5.00\n", "row 3: it equals row 2"),
        ("run,order,extra\nmarch,7,x\n", "column 'extra': the action's id would be made from"),
    ],
)
def test_a_row_that_could_pay_twice_or_never_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, action_id=None)


def test_rows_with_no_effect_need_no_id_and_may_be_equal(read):
    assert len(read("order\n7\n7\n", action_id=None, effect="none")) == 2
