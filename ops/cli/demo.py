"""The `demo` command, a tour in which every statement is checked against real processes."""

from contextlib import AsyncExitStack
from typing import Annotated, Literal

from ..demo.scenes import PARTS
from ..demo.stage import Stage
from .inputs import argument
from .invocation import Invocation


async def demo(
    invocation: Invocation,
    part: Annotated[
        Literal["receipts", "webhooks", "outcomes"] | None, argument("Only this part.")
    ] = None,
) -> bool:
    """Take a short tour, with real processes, in a temporary folder."""
    out = invocation.out
    async with AsyncExitStack() as exits:
        stage = Stage(out, exits)
        await stage.open()
        for name in [part] if part else PARTS:
            stage.part = name
            for scene in PARTS[name]:
                await scene(stage)
    if stage.failures:
        out.say(f"\nFailed checks: {stage.failures}.", "bold red")
    else:
        out.say("\nEvery check passed. Start your own project with `counterfoil init`.", "bold")
    return not stage.failures
