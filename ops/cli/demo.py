"""The `demo` command, a tour in which every statement is checked against real processes."""

from typing import Annotated, Literal

from ..demo import outcomes, receipts, webhooks
from ..demo.stage import Stage
from .inputs import argument
from .invocation import Invocation

_PARTS = {"receipts": receipts.play, "webhooks": webhooks.play, "outcomes": outcomes.play}


async def demo(
    invocation: Invocation,
    part: Annotated[
        Literal["receipts", "webhooks", "outcomes"] | None, argument("Only this part.")
    ] = None,
) -> bool:
    """Take a short tour, with real processes, in a temporary folder."""
    out = invocation.out
    async with Stage.set_up(out) as stage:
        for name, play in _PARTS.items():
            if part in (None, name):
                stage.part = name
                await play(stage)
    if stage.failures:
        out.say(f"\nFailed checks: {stage.failures}.", "bold red")
    else:
        out.say("\nEvery check passed. Start your own project with `counterfoil init`.", "bold")
    return not stage.failures
