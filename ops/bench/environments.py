"""What the peers need: a virtual environment each, so that no pins clash, and PostgreSQL."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from .local_server import free_port
from .measurements import wait_until

TOOLS = Path(".tools").absolute()

_HTTP = ("httpx==0.29.0", "httpcore==1.0.9", "sniffio==1.3.1")
_REDIS = ("redis==8.2.1", "hiredis==3.5.0")
_UVLOOP = "uvloop==0.24.0"
PINS = {
    "RQ": ("rq==3.1.0", *_REDIS, *_HTTP),
    "SAQ": ("saq==0.26.4", *_REDIS, *_HTTP, _UVLOOP),
    "DBOS": ("dbos==3.9.0", "psycopg[binary]==3.3.11", "SQLAlchemy==2.1.10", *_HTTP, _UVLOOP),
}
_POSTGRES = TOOLS / "postgresql"
# fsync is on by default. It is not listed, since a test could then not turn it off.
_PG_OPTIONS = ("synchronous_commit=on", "shared_buffers=512MB", "max_connections=200")


class SetupError(Exception):
    """Something that a benchmark needs is missing. The message says what to do."""


def _version(peer: str) -> str:
    return f"{peer} {PINS[peer][0].partition('==')[2]}"


def install_peers() -> None:
    """Installs what is missing, and prints the versions."""
    for peer in PINS:
        python_for(peer)
    words = subprocess.check_output([_postgres_bin() / "postgres", "--version"], text=True).split()
    print(f"  {', '.join(map(_version, PINS))}, PostgreSQL {words[2]}", flush=True)


def python_for(peer: str) -> Path:
    """Makes the environment on first use, and again when the pins or the interpreter change."""
    folder = TOOLS / "peers" / peer.lower()
    python, stamp = folder / "bin" / "python", folder / "installed"
    wanted = "\n".join([sys.version, *PINS[peer]])
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return python
    print(f"  Installing {_version(peer)} into {folder}.", flush=True)
    make = [sys.executable, "-m", "venv", "--clear", str(folder)]
    install = [str(python), "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    for command in (make, [*install, *PINS[peer]]):
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise SetupError(f"Could not install {_version(peer)}:\n{done.stdout}{done.stderr}")
    stamp.write_text(wanted)
    return python


@cache
def _postgres_bin() -> Path:
    """Finds the folder that has `initdb`, which Debian keeps off PATH."""
    packaged = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    places = os.pathsep.join(
        [os.environ.get("PATH", ""), *map(str, [_POSTGRES / "bin", *packaged])]
    )
    if found := shutil.which("initdb", path=places):
        return Path(found).resolve().parent
    if shutil.which("micromamba"):
        print(f"  Installing PostgreSQL with micromamba, into {_POSTGRES}.", flush=True)
        create = ["micromamba", "create", "-q", "-y", "-p", str(_POSTGRES), "--override-channels"]
        if subprocess.call([*create, "-c", "conda-forge", "postgresql"]) == 0:
            return _POSTGRES / "bin"
    raise SetupError(
        "This needs PostgreSQL. Run `apt install postgresql`, or put initdb or micromamba on PATH."
    )


def start_postgres(exits: ExitStack, within: Path | None = None) -> str:
    """Starts a private, durable server that lasts until `exits` closes, and returns its URL."""
    folder = Path(exits.enter_context(tempfile.TemporaryDirectory(dir=within)))
    password, port = secrets.token_hex(16), str(free_port())
    (folder / "password").write_text(password)
    how = {"cwd": folder, "stdout": subprocess.DEVNULL, **_unprivileged(folder)}
    initdb = ["-D", "data", "-U", "bench", "-A", "scram-sha-256", "--pwfile", "password", "-N"]
    try:
        subprocess.check_call(
            [_postgres_bin() / "initdb", *initdb, "-E", "UTF8", "--no-locale"], **how
        )
    except (PermissionError, subprocess.CalledProcessError) as error:
        raise SetupError(
            f"initdb failed: {error}. Under root it runs as `nobody`, who must be able to read "
            f"{_postgres_bin()} and reach {folder.parent}."
        ) from None
    address = ["-h", "127.0.0.1", "-p", port]
    settings = [f"--{setting}" for setting in _PG_OPTIONS]
    command = [str(_postgres_bin() / "postgres"), "-D", "data", "-k", "", *address, *settings]
    with (folder / "log").open("wb") as log:
        server = exits.enter_context(subprocess.Popen(command, stderr=log, **how))
    exits.callback(server.send_signal, signal.SIGQUIT)  # SIGKILL would orphan its backends.

    def ready() -> bool:
        if server.poll() is not None:
            raise SetupError(f"PostgreSQL stopped: {(folder / 'log').read_text()}")
        return subprocess.call([_postgres_bin() / "pg_isready", "-q", *address]) == 0

    wait_until(ready)
    return f"postgresql://bench:{password}@127.0.0.1:{port}/postgres"


def _unprivileged(folder: Path) -> dict[str, Any]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    for path in (folder, *folder.iterdir()):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
