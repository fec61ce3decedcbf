"""Runs the embedded server for as long as it has users, and starts it again if it is killed.

Run as a script in the data folder, so it imports the standard library only:
    keeper.py SERVER_PROGRAM SOCKET LOCK_DESCRIPTOR
"""

import fcntl
import os
import socket
import subprocess
import sys
import threading
import time

_SETTINGS = {
    "port": "0",
    "unixsocketperm": "700",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
    "dir": ".",
}


def ask(path: str, command: bytes) -> bytes | None:
    """The server's reply to a one-word command, or None if nothing listens there."""
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(5)
        try:
            link.connect(path)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        except OSError:
            return b""
        try:
            link.sendall(command + b"\r\n")
            return link.recv(256).strip()
        except OSError:
            return b""


def _start(program: str, path: str) -> subprocess.Popen[bytes]:
    settings = _SETTINGS | {"unixsocket": path}
    options = [part for name, value in settings.items() for part in (f"--{name}", value)]
    with open("server.log", "wb") as log:
        return subprocess.Popen([program, *options], stdout=log, stderr=log)


def _keep(program: str, path: str, unused: threading.Event) -> int:
    # A server that is listening already lost its keeper. This one adopts it.
    server = _start(program, path) if ask(path, b"PING") is None else None
    while not unused.wait(0.2):
        if server is None:
            if ask(path, b"PING") is None:
                server = _start(program, path)
        elif (code := server.poll()) is not None:
            if code > 0:  # It gave up by itself, and would again.
                return 1
            server = _start(program, path)
    if server is not None:
        server.terminate()
        server.wait()
    while ask(path, b"SHUTDOWN") is not None:
        time.sleep(0.05)
    return 0


def main(program: str, path: str, lock: str) -> None:
    users = os.open("users.lock", os.O_RDWR)
    unused = threading.Event()

    def wait_for_last_user() -> None:
        fcntl.flock(users, fcntl.LOCK_EX)
        unused.set()

    threading.Thread(target=wait_for_last_user, daemon=True).start()
    code = _keep(program, path, unused)
    if code == 0:
        os.close(int(lock))  # First, so that a user who is waiting can start the next keeper.
    os._exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
