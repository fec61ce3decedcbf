"""What commands print: records on standard output, everything else on standard error."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from ..ledger import values
from ..projections.records import Record
from . import tables

_PIPE_WIDTH = 10_000  # A pipe has no edge, so nothing is wrapped or cut.
# Escape codes, and the marks that reorder text, are shown and never obeyed.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def complain(message: str) -> None:
    print(f"error: {harmless(message)}", file=sys.stderr, flush=True)


def notice(message: str) -> None:
    print(harmless(message), file=sys.stderr, flush=True)


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return harmless(label + super().format(record))


class Output:
    """Takes standard output for itself. Whatever a handler prints goes to standard error."""

    def __init__(self, *, json: bool) -> None:
        self.json = json
        sys.stdout.flush()
        encoding = "utf-8" if json else sys.stdout.encoding
        self.stream = os.fdopen(os.dup(1), "w", encoding=encoding, errors="backslashreplace")
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        width = None if self.stream.isatty() else _PIPE_WIDTH
        self._console = Console(file=self.stream, width=width, highlight=False)
        handler = logging.StreamHandler()
        handler.setFormatter(_Plain())
        logger = logging.getLogger("counterfoil")
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.DEBUG if os.environ.get("COUNTERFOIL_DEBUG") else logging.INFO)

    def _write(self, lines: Sequence[str]) -> None:
        self.stream.write("".join(f"{line}\n" for line in lines))
        self.stream.flush()

    def say(self, text: str = "", style: str = "") -> None:
        """A line for people. With --json there is none."""
        if not self.json:
            self._console.print(Text(harmless(text), style), soft_wrap=True)

    def result(self, record: Mapping[str, Any], text: str | None = None, style: str = "") -> None:
        """One result: the record with --json, and otherwise its sentence, if it has one."""
        if self.json:
            self._write([values.encode(record).decode()])
        elif text is not None:
            self.say(text, style)

    def records(
        self, records: Sequence[Record], *, tenants: bool = False, header: bool = True
    ) -> None:
        if self.json:
            self._write([record.model_dump_json() for record in records])
        elif records:
            rows = [tables.row(record, tenants=tenants) for record in records]
            self.table(rows, header=header)

    def one(self, record: Record) -> None:
        """A record in full."""
        if self.json:
            self.records([record])
        else:
            fields = record.model_dump(mode="json").items()
            rows = [{"field": name, "value": tables.cell(value)} for name, value in fields]
            self.table([row for row in rows if row["value"]], header=False)

    def table(self, rows: Sequence[Mapping[str, str]], *, header: bool = True) -> None:
        names = [name for name in rows[0] if any(row[name] for row in rows)]
        table = Table(box=None, pad_edge=False, show_header=header, header_style="bold")
        for name in names:
            table.add_column(name, overflow="fold")
        for row in rows:
            cells = (harmless(row[name]).replace("\n", "\\n") for name in names)
            table.add_row(*(Text(cell, tables.STYLES.get(cell, "")) for cell in cells))
        with self._console.capture() as captured:
            self._console.print(table)
        self._write([line.rstrip() for line in captured.get().splitlines()])

    @contextmanager
    def progress(self, label: str) -> Iterator[Callable[[int, int], None]]:
        """A bar on standard error, if that is a terminal."""
        if not sys.stderr.isatty():
            yield lambda _done, _total: None
            return
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
