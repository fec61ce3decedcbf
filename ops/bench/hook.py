"""What `check-loop-hook` adds to a tool call, beyond starting Python."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from ..cli import loop_hook
from ..processes import command_line
from .measurements import BenchReport, milliseconds

_STARTS = 20
_REMEMBERED_CALLS = 1_000


def run(report: BenchReport, exits: ExitStack) -> None:
    call = {"session_id": "s", "tool_name": "Bash", "tool_input": {"command": "make test"}}
    cache = exits.enter_context(tempfile.TemporaryDirectory())
    state = Path(cache, "counterfoil", "loop-hook")
    state.parent.mkdir()
    expiry = time.time() + 3_600
    state.write_text("".join(f"{expiry} {n:064x}\n" for n in range(_REMEMBERED_CALLS)))
    environment = os.environ | {"XDG_CACHE_HOME": cache}

    def start(command: list[str]) -> bytes:
        return subprocess.check_output(command, input=json.dumps(call).encode(), env=environment)

    def p50_ms(command: list[str]) -> float:
        return statistics.median(milliseconds(lambda: start(command)) for _ in range(_STARTS))

    hook = command_line(loop_hook.NAME)
    bare_ms, hook_ms = report.measure(
        f"From start to exit, with {_REMEMBERED_CALLS:,} calls remembered",
        "ms",
        {
            "python -c pass": lambda: p50_ms([sys.executable, "-c", "pass"]),
            loop_hook.NAME: lambda: p50_ms(hook),
        },
    )
    if b"Repeated tool call" not in start(hook):  # It exits 0 even when it does nothing.
        raise RuntimeError("The hook did not count the calls, so its time means nothing.")
    report.target("milliseconds over a bare start", hook_ms - bare_ms, at_most=50)
