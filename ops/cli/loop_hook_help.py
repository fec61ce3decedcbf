"""The loop hook's entry in `--help`. `main` runs the hook itself, before Typer is imported."""

from typing import Annotated

from . import loop_hook
from .inputs import option
from .invocation import Invocation


async def check_loop_hook(
    invocation: Invocation,
    limit: Annotated[int, option("Identical calls that pass without a warning.")] = loop_hook.LIMIT,
    window: Annotated[
        str, option("How long a call is remembered.")
    ] = f"{loop_hook.WINDOW_SECONDS // 60}m",
) -> None:
    """A PreToolUse hook for Claude Code: warn the model when it repeats a tool call.

    It reads the call from standard input, needs no config or store, and always exits 0.
    """
    loop_hook.run([f"--limit={limit}", f"--window={window}"])
