"""The command that tries a rule pack."""

from typing import TYPE_CHECKING, Annotated

import typer

from .command import command

if TYPE_CHECKING:
    from ..invocation import Invocation


@command("Govern", "evaluate-rules")
async def evaluate_rules(
    invocation: "Invocation",
    pack: Annotated[str, typer.Argument(help="A rule pack, in YAML or JSON.")],
    context: Annotated[
        str, typer.Option(metavar="FILE", help="The data that rules name; - for standard input.")
    ],
) -> bool:
    """Apply a rule pack to a context. It passes only if a rule that does not block matches."""
    from ..rule_gate import evaluate_file

    return evaluate_file(invocation.out, pack, context)
