"""The `compare` command, which sets a provider's statement against the ledger."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated

from ...projections.comparison import search
from ...projections.comparison.findings import Comparison
from ...projections.comparison.statement import read_statement
from ..output.terminal import Output, notice
from .inputs import AsCsv, argument, option
from .invocation import Invocation

_MAX_ROWS_A_KIND = 50


async def compare(
    invocation: Invocation,
    file: Annotated[str, argument("The statement, as CSV; - for standard input.")],
    capability: Annotated[str, option("The capability whose effects it lists.", "C")],
    id_: Annotated[str, option("The column that holds the receipts' ids.", "COLUMN", ["--id"])],
    amount: Annotated[
        str | None, option("Compare amounts too, as in gross=args.amount.", "COLUMN=PATH")
    ] = None,
    scale: Annotated[str | None, option("Multiply the statement's amounts by this.", "N")] = None,
    since: Annotated[str | None, option("The period's start: a time, or an age like 30d.")] = None,
    until: Annotated[str | None, option("The period's end, which is not part of it.")] = None,
    csv: AsCsv = False,
) -> bool:
    """Set a provider's statement against the ledger. Exit 1 unless everything matches."""
    statement, out = read_statement(file, id_, amount, scale), invocation.out
    counts: Counter[str] = Counter()
    kinds: Counter[tuple[str, bool]] = Counter()  # Other rows must not crowd out a command.
    shown = []
    with out.spreadsheet(Comparison.model_fields) if csv else nullcontext() as sheet:
        async with invocation.tenant_ledger() as tenant:
            async for page in search.compare(tenant, statement, capability, since, until):
                counts.update(found.finding for found in page)
                if sheet:
                    sheet.add(map(_in_a_sheet, page))
                elif out.json:
                    out.records(page)
                else:
                    for found in page:
                        kinds[kind := (found.finding, bool(found.commands))] += 1
                        if kinds[kind] <= _MAX_ROWS_A_KIND:
                            shown.append(found)
    if not (csv or out.json):
        _show(out, shown, counts)
    any_receipt = counts["matched"] or counts["amount_differs"]
    if counts["only_in_ledger"] and counts["only_in_statement"] and not any_receipt:
        notice(
            f"warning: No row has an action's receipt. Check that the column {id_!r} holds the "
            "receipts' ids before you settle anything."
        )
    elif counts["only_in_ledger"] and since is None and until is None:
        out.hint("Every action so far was compared. Give the statement's --since and --until.")
    return counts.total() == counts["matched"]


def _in_a_sheet(found: Comparison) -> dict[str, object]:
    """Commands go on lines of their own, so that they can be copied from their cell."""
    return dict(found) | {"commands": "\n".join(found.commands)}


def _show(out: Output, shown: Sequence[Comparison], counts: Counter[str]) -> None:
    out.table([_row(found) for found in sorted(shown, key=lambda found: found.row is None)])
    summary = ", ".join(f"{count} {finding}" for finding, count in counts.most_common())
    hidden = " (--json shows every one)" if len(shown) < counts.total() else ""
    out.say(f"\n{summary}{hidden}" if counts else "There is no row and no action.", "bold")
    if commands := [command for found in shown for command in found.commands]:
        out.say("If the provider confirms that a row is that action's effect, settle it:")
        for command in commands:
            out.say(f"  {command}")


def _row(found: Comparison) -> dict[str, str]:
    cells = {
        "row": found.row,
        "id": found.id,
        "action": found.action_id,
        "finding": found.finding,
        "statement": found.statement_amount,
        "ledger": found.ledger_amount,
        "detail": found.detail,
    }
    return {name: "" if value is None else str(value) for name, value in cells.items()}
