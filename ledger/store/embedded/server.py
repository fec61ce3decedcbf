"""The embedded store: one server for a data folder, shared by everyone who uses that folder.

Each user holds a shared lock on `users.lock`, which the kernel releases however the user ends.
A detached process (`supervisor.py`) runs the server until it can take that lock exclusively.
"""

import fcntl
import hashlib
import os
import shutil
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import quote

from ...errors import StoreError
from ...runtime import disk
from . import supervisor

INSTALL_HINT = (
    "Install one with `sudo apt-get install redis-server` or `brew install valkey`, "
    "or name a running server with --url."
)
# The supervisor holds this. Earlier releases may share the folder, so the name must not change.
_SUPERVISOR_LOCK = "keeper.lock"
_MAX_SOCKET_PATH_BYTES = 100  # The kernel allows 104 on macOS and 108 on Linux.
_START_SECONDS = 600  # Loading a long log takes time.
_STOP_SECONDS = 10


def find_server() -> str | None:
    return shutil.which("valkey-server") or shutil.which("redis-server")


class EmbeddedServer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._membership: int | None = None
        self._supervisor: subprocess.Popen[bytes] | None = None

    def join(self) -> str:
        """Starts the server unless it is running, and returns its URL once it answers."""
        if (program := find_server()) is None:
            raise StoreError(
                f"The embedded store needs valkey-server or redis-server on PATH. {INSTALL_HINT}"
            )
        try:
            disk.make_folder(self._folder)
            # A crash can leave it empty, and Git would then take the data and the seal key.
            if not (ignore := self._folder / ".gitignore").exists() or not ignore.stat().st_size:
                ignore.write_text("*\n")
            self._membership = self._open("users.lock")
            fcntl.flock(self._membership, fcntl.LOCK_SH)
            socket = self._socket_path()
            self._await_server(program, socket)
        except OSError as error:
            raise StoreError(
                f"Cannot use {self._folder} for the embedded store: {error.strerror}. "
                "Make it writable, or name a server with --url."
            ) from None
        return f"unix://{quote(str(socket))}"

    def leave(self) -> None:
        """The last user to leave waits for the server to stop, so that nothing is still writing."""
        if self._membership is None:
            return
        os.close(self._membership)
        self._membership = None
        deadline = time.monotonic() + _STOP_SECONDS
        try:
            while (
                not self._is_free(_SUPERVISOR_LOCK, fcntl.LOCK_EX) and time.monotonic() < deadline
            ):
                if self._has_other_users():
                    return
                time.sleep(0.005)
        except OSError:  # The folder is gone; the supervisor stops all the same.
            return

    def comes_back(self) -> bool:
        """Whether a server that is down will be started again without anyone's help."""
        try:
            is_supervised = not self._is_free(_SUPERVISOR_LOCK, fcntl.LOCK_EX)
            return is_supervised and not supervisor.is_nearly_full(self._folder)
        except OSError:  # The folder is gone.
            return False

    def _open(self, name: str) -> int:
        return os.open(self._folder / name, os.O_RDWR | os.O_CREAT, 0o600)

    def _try_lock(self, name: str, mode: int) -> int | None:
        descriptor = self._open(name)
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor

    def _is_free(self, name: str, mode: int) -> bool:
        if (descriptor := self._try_lock(name, mode)) is not None:
            os.close(descriptor)
        return descriptor is not None

    def _has_other_users(self) -> bool:
        if self._is_free("users.lock", fcntl.LOCK_EX):
            return False
        # Users share the lock. Only the supervisor holds it exclusively, while it stops the server.
        return self._is_free("users.lock", fcntl.LOCK_SH)

    def _socket_path(self) -> Path:
        beside = self._folder / "store.sock"
        if len(os.fsencode(beside)) <= _MAX_SOCKET_PATH_BYTES:
            return beside
        # TMPDIR is ignored, because every user of the folder must arrive at the same path.
        private = Path(f"/tmp/counterfoil-{os.getuid()}")
        private.mkdir(mode=0o700, exist_ok=True)
        status = private.lstat()
        if status.st_uid != os.getuid() or status.st_mode != stat.S_IFDIR | 0o700:
            raise StoreError(f"{private} is not a private folder of yours. Remove it.")
        folder = self._folder.stat()
        name = hashlib.sha256(f"{folder.st_dev} {folder.st_ino}".encode()).hexdigest()
        return private / f"{name[:24]}.sock"

    def _await_server(self, program: str, socket: Path) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            if self._supervisor is not None and self._supervisor.poll():
                break
            if (lock := self._try_lock(_SUPERVISOR_LOCK, fcntl.LOCK_EX)) is not None:
                self._start_supervisor(program, socket, lock)
            if supervisor.ask(str(socket), b"PING") == b"+PONG":
                return
            time.sleep(0.005)
        log = self._folder / "server.log"
        last_lines = log.read_text(errors="replace").splitlines()[-3:] if log.exists() else []
        raise StoreError(f"The embedded store did not start. From {log}: {' '.join(last_lines)}")

    def _start_supervisor(self, program: str, socket: Path, lock: int) -> None:
        try:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", supervisor.__file__, program, str(socket), str(lock)],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock],
                start_new_session=True,
            )
        finally:
            os.close(lock)
        # Waiting for the process keeps it from becoming a zombie when it ends.
        threading.Thread(target=self._supervisor.wait, daemon=True).start()
