"""The `evaluate-rules` command, which needs neither a config nor a store."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from ...ledger.config.rule_packs import load_pack
from ...ledger.errors import InputError
from ...ledger.formats import files
from ...producers.actions.rules import UNKNOWN, Evaluation, evaluate
from .inputs import argument, option
from .invocation import Invocation


async def evaluate_rules(
    invocation: Invocation,
    pack: Annotated[str, argument("A rule pack, in YAML or JSON.")],
    context: Annotated[str, option("The data that rules name; - for standard input.", "FILE")],
) -> bool:
    """Apply a rule pack to a context. It passes only if a rule that does not block matches."""
    out = invocation.out
    if pack == context == "-":
        raise InputError("Only one file can come from standard input. Name the other.")
    evaluation = evaluate(load_pack(Path(pack)), _read_context(context))
    out.result(evaluation.to_json(), "\n".join(_lines(evaluation)))
    if not evaluation.passed:
        out.hint(f"Not passed. {evaluation.detail}")
    return evaluation.passed


def _read_context(file: str) -> dict[str, Any]:
    document = files.read_document(file)
    context = document.value or {}
    if not isinstance(context, dict):
        raise InputError(
            f"{files.display_name(file)}, line {document.line_of(())}: "
            'a context is one object, such as {"args": {"amount": 20}}.'
        )
    return context


def _lines(evaluation: Evaluation) -> Iterator[str]:
    if (match := evaluation.match) is None:
        yield f"DECISION none: no rule matched in {evaluation.pack.id}"
    else:
        rule = match.rule
        yield f"DECISION {rule.action} [{rule.severity}] by {rule.id} of {evaluation.pack.id}"
        yield f"  MATCHED {rule.id}: {rule.when.source}"
        for name, value in sorted(match.to_json()["resolved"].items()):
            supplied = value == UNKNOWN and name not in match.missing
            yield f"    {name} = {value!r}{' (supplied as text)' if supplied else ''}"
    if unknown := evaluation.unknown:
        yield f"  UNKNOWN ({len(unknown)}): context did not supply:"
        for step in unknown:
            yield f"    {step.rule.id}: {', '.join(step.missing)}"
