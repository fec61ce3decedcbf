"""`demo`: a tour in which every statement is checked against real processes."""

from ..output.terminal import Output
from . import outcomes, receipts, webhooks
from .stage import Stage

PARTS = {"receipts": receipts.play, "webhooks": webhooks.play, "outcomes": outcomes.play}


async def tour(out: Output, part: str | None = None) -> bool:
    async with Stage.set_up(out) as stage:
        for name, play in PARTS.items():
            if part in (None, name):
                stage.part = name
                await play(stage)
    if stage.failures:
        out.say(f"\nFailed checks: {stage.failures}.", "bold red")
    else:
        out.say("\nEvery check passed. Start your own project with `counterfoil init`.", "bold")
    return not stage.failures
