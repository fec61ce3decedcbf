"""A private, durable Redis server on a loopback port, for benchmarks and tests."""

import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import redis

from ...ledger.errors import StoreError
from ...ledger.store.embedded import aof
from ...ledger.store.embedded.server import INSTALL_HINT, find_server


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class LocalServer:
    def __init__(self, folder: Path, *options: str, config: Path | None = None) -> None:
        """`options` override the file `config`. With no file, every write is flushed to disk."""
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.redis = redis.Redis.from_url(self.url)
        self._folder = folder
        self._options = options
        self._config = [str(config)] if config else []

    def start(self) -> Self:
        if (program := find_server()) is None:
            raise StoreError(f"There is no valkey-server or redis-server on PATH. {INSTALL_HINT}")
        durable: tuple[str, ...] = ("--appendonly", "yes", "--appendfsync", "always", "--save", "")
        durable += ("--aof-load-truncated", "no")
        if not self._config:
            aof.repair(self._folder)
        place = ("--bind", "127.0.0.1", "--port", str(self.port))
        self._process = subprocess.Popen(
            [program, *self._config, *place, *(() if self._config else durable), *self._options],
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
        )
        while self._process.poll() is None:
            try:
                with suppress(redis.AuthenticationError):  # That is an answer too.
                    self.redis.ping()
                return self
            except redis.RedisError:
                time.sleep(0.01)
        raise StoreError(f"{program} stopped with status {self._process.returncode}.")

    def freeze(self) -> None:
        """It keeps its connections open and answers none, as a machine that has vanished does."""
        self._process.send_signal(signal.SIGSTOP)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self.redis.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
