"""Starting other Counterfoil processes."""

import sys


def command_line(*arguments: str) -> list[str]:
    """`counterfoil ...` on this interpreter, whether or not the script is on PATH."""
    return [sys.executable, "-P", "-m", str(__package__), *arguments]
