"""The `sql` command, which puts a user's own query to history."""

from typing import Annotated, Any

from ...ledger.errors import InputError
from ...ledger.formats import files, values
from ...ledger.formats.units import SECOND, parse_duration
from ...ledger.history.user_query import Answer
from ...projections.queries.sql import answer
from ..output import sql_rows
from ..output.terminal import Output, notice
from .inputs import AsCsv, argument, option
from .invocation import Invocation

_ROWS_THAT_SET_WIDTHS = 200


async def sql(
    invocation: Invocation,
    query: Annotated[str, argument("One SELECT; - for standard input.", "QUERY")],
    param: Annotated[
        list[str] | None, option("The text for $1. Repeat it for $2, and so on.", "TEXT")
    ] = None,
    timeout: Annotated[str, option("Stop the query after this long.", "DURATION")] = "30s",
    csv: AsCsv = False,
) -> None:
    """Query the views actions, calls, webhooks, runs, spending and events, of every tenant."""
    out, seconds = invocation.out, parse_duration(timeout) / SECOND
    if csv and out.json:
        raise InputError("Give either --csv or --json.")
    query = files.read_text(query) if query == "-" else query
    if invocation.tenant_was_named and "tenant" not in query.lower():
        notice(f"The views show every tenant. For one, add WHERE tenant = '{invocation.tenant}'.")
    show = _as_csv if csv else _as_json if out.json else _as_a_table
    async with (
        invocation.tenant_ledger() as tenant,
        await answer(tenant, query, param or (), seconds) as found,
    ):
        await show(out, found)


async def _as_json(out: Output, found: Answer) -> None:
    async for page in found:
        rows = ({name: sql_rows.as_json(value) for name, value in row.items()} for row in page)
        out.lines([values.encode(row).decode() for row in rows])


async def _as_csv(out: Output, found: Answer) -> None:
    with out.spreadsheet(found.columns) as sheet:
        async for page in found:
            sheet.add({name: sql_rows.for_a_sheet(v) for name, v in row.items()} for row in page)


async def _as_a_table(out: Output, found: Answer) -> None:
    rows: list[dict[str, Any]] = []
    while len(rows) < _ROWS_THAT_SET_WIDTHS and (page := await anext(found, None)):
        rows += page
    columns = sql_rows.Columns(found.columns, rows)
    out.lines([columns.header, *map(columns.line, rows)])
    async for page in found:
        out.lines(list(map(columns.line, page)))
    if not rows:
        out.hint("No rows.")
