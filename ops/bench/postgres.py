"""A private, durable PostgreSQL server on a loopback port."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from .environments import TOOLS, SetupError
from .local_server import free_port
from .measurements import wait_until

_OWN = TOOLS / "postgresql"
_SETTINGS = ("fsync=on", "synchronous_commit=on", "shared_buffers=512MB", "max_connections=200")


@cache
def programs() -> Path:
    """Finds the folder that has `initdb`, which Debian keeps off PATH."""
    packaged = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    places = os.pathsep.join([os.environ.get("PATH", ""), *map(str, [_OWN / "bin", *packaged])])
    if found := shutil.which("initdb", path=places):
        return Path(found).resolve().parent
    if shutil.which("micromamba"):
        print(f"  Installing PostgreSQL with micromamba, into {_OWN}.", flush=True)
        create = ["micromamba", "create", "-q", "-y", "-p", str(_OWN), "--override-channels"]
        if subprocess.call([*create, "-c", "conda-forge", "postgresql"]) == 0:
            return _OWN / "bin"
    raise SetupError(
        "DBOS needs PostgreSQL. Run `apt install postgresql`, or put initdb or micromamba on PATH."
    )


def version() -> str:
    words = subprocess.check_output([programs() / "postgres", "--version"], text=True).split()
    return f"PostgreSQL {words[2]}"


def start(exits: ExitStack) -> str:
    """Starts a server that lasts until `exits` closes, and returns its database's URL."""
    folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
    password, port = secrets.token_hex(16), str(free_port())
    (folder / "password").write_text(password)
    how = {"cwd": folder, "stdout": subprocess.DEVNULL, **_unprivileged(folder)}
    initdb = ["-D", "data", "-U", "bench", "-A", "scram-sha-256", "--pwfile", "password", "-N"]
    try:
        subprocess.check_call([programs() / "initdb", *initdb, "-E", "UTF8", "--no-locale"], **how)
    except (PermissionError, subprocess.CalledProcessError) as error:
        raise SetupError(
            f"initdb failed: {error}. Under root it runs as `nobody`, who must be able to read "
            f"{programs()} and reach {folder.parent}."
        ) from None
    address = ["-h", "127.0.0.1", "-p", port]
    settings = [f"--{setting}" for setting in _SETTINGS]
    command = [str(programs() / "postgres"), "-D", "data", "-k", "", *address, *settings]
    with (folder / "log").open("wb") as log:
        server = exits.enter_context(subprocess.Popen(command, stderr=log, **how))
    exits.callback(server.send_signal, signal.SIGQUIT)  # SIGKILL would orphan its backends.

    def ready() -> bool:
        if server.poll() is not None:
            raise SetupError(f"PostgreSQL stopped: {(folder / 'log').read_text()}")
        return subprocess.call([programs() / "pg_isready", "-q", *address]) == 0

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
