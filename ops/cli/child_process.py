"""Runs a command until its standard input closes: `python -m ...tethered SECONDS COMMAND...`.

The kernel closes a parent's end of the pipe however the parent ends. The command then gets
SIGTERM, and so many seconds to finish.
"""

import os
import signal
import sys
import threading
import time


def command_line(seconds: float, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, str(seconds), *arguments]


def _follow_parent(tether: int, seconds: float) -> None:
    while os.read(tether, 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(seconds)
    os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    seconds, tether = float(sys.argv.pop(1)), os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Or a handler that reads it would hang.
    threading.Thread(target=_follow_parent, args=(tether, seconds), daemon=True).start()

    from . import main as run_command

    run_command()


if __name__ == "__main__":
    main()
