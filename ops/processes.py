"""How to start another Counterfoil process, and how this one is asked to stop."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable


def command_line(*arguments: str) -> list[str]:
    """Runs `counterfoil` with this interpreter, so the script need not be on PATH."""
    return [sys.executable, "-P", "-m", str(__package__), *arguments]


def on_stop_signal(stop: Callable[[], None]) -> None:
    """The first SIGTERM or Ctrl-C calls `stop`. A second Ctrl-C ends the process at once."""
    asked = False

    def handle(number: signal.Signals) -> None:
        nonlocal asked
        if asked and number == signal.SIGINT:
            os._exit(128 + number)
        asked = True
        stop()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, handle, number)
