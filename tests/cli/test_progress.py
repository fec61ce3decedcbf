"""The progress bar shares a terminal with the results."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

PROGRAM = """
from counterfoil.ops.output.terminal import Output

out = Output(json=True)
with out.progress("Quick", after_seconds=600) as progress:
    progress(1, 2)
with out.progress("Reading") as progress:
    for done in (1, 2):
        progress(done, 2)
        out.result({"done": done})
"""


def test_the_bar_is_gone_before_results_are_printed_and_quick_work_shows_none():
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    command, shown = [sys.executable, "-c", PROGRAM], b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reading, suppress(OSError):
            while chunk := reading.read(4096):
                shown += chunk
    assert b"Reading" in shown and b"Quick" not in shown
    assert shown.endswith(b'{"done":1}\r\n{"done":2}\r\n')
