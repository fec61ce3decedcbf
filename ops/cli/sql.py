"""The `sql` command, which puts a user's own query to history."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

from ...ledger.errors import InputError
from ...ledger.formats import files, values
from ...ledger.formats.units import SECOND, parse_duration
from ...ledger.history.user_query import Page
from ...projections.queries.sql import pages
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
        aclosing(pages(tenant, query, param or (), seconds)) as answer,
    ):
        await show(out, await anext(answer), answer)


async def _as_json(out: Output, page: Page | None, rest: AsyncIterator[Page]) -> None:
    while page:
        rows = ({name: sql_rows.as_json(v) for name, v in row.items()} for row in page.rows)
        out.lines([values.encode(row).decode() for row in rows])
        page = await anext(rest, None)


async def _as_csv(out: Output, first: Page, rest: AsyncIterator[Page]) -> None:
    page: Page | None = first
    with out.spreadsheet(first.columns) as sheet:
        while page:
            sheet.add({name: sql_rows.for_a_sheet(v) for name, v in r.items()} for r in page.rows)
            page = await anext(rest, None)


async def _as_a_table(out: Output, first: Page, rest: AsyncIterator[Page]) -> None:
    rows = first.rows
    while len(rows) < _ROWS_THAT_SET_WIDTHS and (page := await anext(rest, None)):
        rows += page.rows
    columns = sql_rows.Columns(first.columns, rows)
    out.lines([columns.header, *map(columns.line, rows)])
    async for page in rest:
        out.lines(list(map(columns.line, page.rows)))
    if not rows:
        out.hint("No rows.")
