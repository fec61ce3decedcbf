"""Real parts for the tests: servers, a receiver that keeps its own count, a proxy, processes."""

import os
import time
from pathlib import Path


def eventually(check, seconds=40):
    """Polls until `check` gives something true. The limit only bounds a failing test."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)
    return result


def has_ended(pid):
    status = Path(f"/proc/{pid}/stat")
    try:
        os.kill(pid, 0)
        return status.exists() and status.read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True
