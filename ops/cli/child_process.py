"""Runs a command as a child process that cannot outlive its parent.

The parent holds a pipe to the child's standard input, and the kernel closes that pipe however the
parent ends. The command then gets SIGTERM, and SIGKILL if it is still running `seconds` later.
"""

import os
import signal
import sys
import threading
import time


def command_line(seconds: float, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, str(seconds), *arguments]


def _follow_parent(pipe: int, seconds: float) -> None:
    while os.read(pipe, 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(seconds)
    os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    seconds, pipe = float(sys.argv.pop(1)), os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # A handler that read the pipe would hang.
    threading.Thread(target=_follow_parent, args=(pipe, seconds), daemon=True).start()

    from . import main as run_command

    run_command()


if __name__ == "__main__":
    main()
