"""The rule of a comparison. It is shown actions one by one, and reads no store.

It keeps only the actions that a row names, so its memory grows with the statement alone.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Literal, NamedTuple

from pydantic import Field

from ...ledger.events.idempotency import idempotency_key
from ...ledger.formats.units import format_time
from ..actions.state import ActionState
from ..queries.records import Record
from .statement import Line, Statement

Finding = Literal[
    "matched", "amount_differs", "only_in_statement", "only_in_ledger", "twice_in_statement"
]

_MAX_CANDIDATES = 5


class Comparison(Record):
    """What was found for one row of a statement, or for one action that no row names."""

    id: str | None
    action_id: str | None
    finding: Finding
    row: int | None = None
    statement_amount: Decimal | None = None
    ledger_amount: Decimal | None = None
    detail: str | None = None
    may_be: list[str] = Field(default_factory=list, description="Unsettled actions' ids.")
    commands: list[str] = Field(default_factory=list, description="One to settle each of those.")


class Entry(NamedTuple):
    """An action, as far as a comparison needs it."""

    action_id: str
    revision: int
    state: ActionState
    amount: Decimal | None = None


class Period(NamedTuple):
    """It holds the actions that were created from `since_us` on, and before `until_us`."""

    since_us: int = 0
    until_us: int | None = None

    def is_over_at(self, time_us: int) -> bool:
        return self.until_us is not None and time_us >= self.until_us

    def holds(self, time_us: int) -> bool:
        return time_us >= self.since_us and not self.is_over_at(time_us)


class Matcher:
    """Call `see` for the actions, then `suspect` for the unknown ones, and then `rows`."""

    def __init__(self, statement: Statement, period: Period, tenant: str) -> None:
        self._statement, self._period, self._tenant = statement, period, tenant
        self._first_rows = {line.id: line.row for line in reversed(statement.lines) if line.id}
        self._named: dict[str, Entry] = {}
        self._by_mention: dict[str, Entry] = {}
        self._by_amount: dict[Decimal | None, list[Entry]] = defaultdict(list)
        self.unconfirmed = set(self._first_rows)  # No succeeded action is known for these ids.

    def names(self, action: ActionState) -> bool:
        return action.receipt_or_pending_id in self._first_rows

    def see(self, entry: Entry) -> Comparison | None:
        """Returns a finding if the statement should have a row for this action, and has none."""
        action, id_ = entry.state, entry.state.receipt_or_pending_id
        if action.origin == "cache":  # It copied another action's receipt, and had no effect.
            return None
        if id_ in self.unconfirmed:
            self._named[id_] = entry
            if action.status == "succeeded":
                self.unconfirmed.remove(id_)
            return None
        if action.status != "succeeded" or not self._period.holds(action.created_us):
            return None
        detail = None
        if other := self._named.get(id_):
            if other.action_id == entry.action_id:
                return None
            detail = f"Action {other.action_id!r} has the same receipt, and one row is for both."
        elif not action.receipt_id:
            detail = "Its receipt has no id from the provider, so no statement of theirs has it."
        return Comparison(
            id=id_,
            action_id=entry.action_id,
            finding="only_in_ledger",
            detail=detail,
        )

    @cached_property
    def _strays(self) -> list[Line]:
        return [line for line in self._statement.lines if line.id not in self._named]

    @cached_property
    def _stray_cells(self) -> set[str]:
        return {cell for line in self._strays for cell in line.cells}

    @cached_property
    def _stray_sizes(self) -> set[Decimal | None]:
        return {None, *(_size(line.amount) for line in self._strays)}

    def suspect(self, entry: Entry) -> None:
        """Notes an action that is unknown, and so may be behind a row that names no action."""
        action = entry.state
        if self.names(action) or self._period.is_over_at(action.created_us):
            return
        key = idempotency_key(self._tenant, entry.action_id, action.key_number)
        # An id that is all digits could equal an amount or a count by chance.
        texts = {key} if entry.action_id.isdigit() else {key, entry.action_id}
        if mentions := texts & self._stray_cells:
            self._by_mention |= dict.fromkeys(mentions, entry)
        elif (size := _size(entry.amount)) in self._stray_sizes:
            alike = self._by_amount[size]
            alike.append(entry)
            del alike[: -_MAX_CANDIDATES - 1]

    def rows(self) -> Iterator[Comparison]:
        """Gives a finding for each row, in the statement's order."""
        opposed = self._signs_are_opposed()
        for line in self._statement.lines:
            entry = self._named.get(line.id)
            finding, detail, unsettled = self._judge(line, entry, opposed=opposed)
            yield Comparison(
                id=line.id or None,
                action_id=entry.action_id if entry else None,
                finding=finding,
                row=line.row,
                statement_amount=line.amount,
                ledger_amount=entry.amount if entry else None,
                detail=detail or None,
                may_be=[one.action_id for one in unsettled],
                commands=[self._command(line, one) for one in unsettled],
            )

    def _signs_are_opposed(self) -> bool:
        """A provider may show a refund of 20 as -20. Most of the rows say whether this one does."""
        votes = 0
        for line in self._statement.lines:
            entry = self._named.get(line.id)
            if entry and entry.amount and line.amount and self._first_rows[line.id] == line.row:
                votes += 1 if (line.amount < 0) != (entry.amount < 0) else -1
        return votes > 0 and not self._statement.signs_must_agree

    def _judge(
        self, line: Line, entry: Entry | None, *, opposed: bool
    ) -> tuple[Finding, str, list[Entry]]:
        if not line.id:
            return "only_in_statement", "The row has no id.", []
        if (first := self._first_rows[line.id]) != line.row:
            return "twice_in_statement", f"Row {first} has the same id.", []
        if entry is None:
            return "only_in_statement", *self._candidates(line)
        action = entry.state
        if action.status != "succeeded":
            status = "pending" if action.pending else action.status
            unsettled = [entry] if status in ("pending", "unknown") else []
            return "only_in_statement", f"Its action has not succeeded: it is {status}.", unsettled
        difference = self._statement.amount_path and self._difference(line, entry, opposed=opposed)
        notes = [difference] if difference else []
        if not self._period.holds(action.created_us):
            notes.append(
                f"Its action is from {format_time(action.created_us)}, outside the period."
            )
        if action.contradicted:
            notes.append("Later evidence disputes that its action succeeded.")
        return "amount_differs" if difference else "matched", " ".join(notes), []

    def _difference(self, line: Line, entry: Entry, *, opposed: bool) -> str:
        if line.amount is None:
            return "The row has no amount."
        if entry.amount is None:
            return f"The action has no number at {self._statement.amount_path}, or it was erased."
        if line.amount == (entry.amount.copy_negate() if opposed else entry.amount):
            return ""
        if _size(line.amount) == _size(entry.amount):
            return "The sizes agree, but the sign shows money going the other way."
        return f"The statement has {line.amount:f}, and the ledger has {entry.amount:f}."

    def _candidates(self, line: Line) -> tuple[str, list[Entry]]:
        """An action that the row mentions comes first. Otherwise its amount must not differ."""
        if entry := next(filter(None, map(self._by_mention.get, line.cells)), None):
            return f"The row mentions {entry.action_id!r}, whose outcome is unknown.", [entry]
        sizes = dict.fromkeys((_size(line.amount), None))
        found = [entry for size in sizes for entry in self._by_amount.get(size, [])[::-1]]
        if not found:
            return "", []
        shown = found[:_MAX_CANDIDATES]
        ids = " or ".join(repr(entry.action_id) for entry in shown)
        more = " There are more such actions." if len(found) > len(shown) else ""
        return f"It may be the effect of {ids}, whose outcome is unknown.{more}", shown

    def _command(self, line: Line, entry: Entry) -> str:
        words = [f"--receipt={line.id}", "--note", f"Row {line.row} of the statement"]
        words += ["--if-revision", str(entry.revision), f"--tenant={self._tenant}"]
        settle = [entry.action_id, "succeeded"]
        words = [*words, "--", *settle] if entry.action_id.startswith("-") else [*settle, *words]
        return shlex.join(["counterfoil", "resolve", *words])


def _size(amount: Decimal | None) -> Decimal | None:
    return None if amount is None else amount.copy_abs()
