"""Gives each peer a virtual environment, so that one's dependencies cannot constrain another's."""

import subprocess
import sys
from pathlib import Path

TOOLS = Path(".tools").absolute()

_HTTP = ("httpx==0.29.0", "httpcore==1.0.9", "sniffio==1.3.1")
_REDIS = ("redis==8.2.1", "hiredis==3.5.0")
_UVLOOP = "uvloop==0.24.0"
PINS = {
    "RQ": ("rq==3.1.0", *_REDIS, *_HTTP),
    "SAQ": ("saq==0.26.4", *_REDIS, *_HTTP, _UVLOOP),
    "DBOS": ("dbos==3.9.0", "psycopg[binary]==3.3.11", "SQLAlchemy==2.1.10", *_HTTP, _UVLOOP),
}


class SetupError(Exception):
    """Something that a benchmark needs is missing. The message says what to do."""


def version(peer: str) -> str:
    return f"{peer} {PINS[peer][0].partition('==')[2]}"


def python_for(peer: str) -> Path:
    """Makes the environment on first use, and again when the pins or the interpreter change."""
    folder = TOOLS / "peers" / peer.lower()
    python, stamp = folder / "bin" / "python", folder / "installed"
    wanted = "\n".join([sys.version, *PINS[peer]])
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return python
    print(f"  Installing {version(peer)} into {folder}.", flush=True)
    make = [sys.executable, "-m", "venv", "--clear", str(folder)]
    install = [str(python), "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    for command in (make, [*install, *PINS[peer]]):
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise SetupError(f"Could not install {version(peer)}:\n{done.stdout}{done.stderr}")
    stamp.write_text(wanted)
    return python
