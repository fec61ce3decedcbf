"""A user's project in a temporary folder, driven through the command line and the clients."""

import json
import os
import subprocess
import sys
import textwrap
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from counterfoil.producers import Client
from counterfoil.workers import Worker
from support import eventually
from support.fork_server import ForkedProcess

COUNTERFOIL = str(Path(sys.executable).with_name("counterfoil"))
RQ = str(Path(sys.executable).with_name("rq"))
HANDLER_IMPORTS = """\
import asyncio, json, os, sys, time, urllib.request
from pathlib import Path
from counterfoil.workers import Context, Failed, Pending, Receipt, Retry
HERE = Path(__file__).parent

def note(text):
    with (HERE / "notes").open("a") as notes:
        notes.write(f"{text}\\n")

def until(name):
    while not (HERE / name).exists():
        time.sleep(0.01)
"""


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Project:
    # Commands come from the fork server unless this is set. A cold command starts a new
    # interpreter, and so also proves that it imports all that it needs.
    cold = False

    def __init__(self, folder, url=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.url = url
        self.config = folder / "counterfoil.yaml"
        self.env = {}
        self.exits = ExitStack()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    def configure(self, *capabilities, **sections):
        sections.setdefault("workers", {"grace": "200ms", "drain": "5s"})
        self.config.write_text(json.dumps({"capabilities": capabilities, **sections}, indent=1))

    def handlers(self, source):
        """They can `note(text)` for `notes()` to read, and wait `until(name)` is touched."""
        self.write("handlers.py", HANDLER_IMPORTS + textwrap.dedent(source))

    def notes(self):
        path = self.folder / "notes"
        return path.read_text().splitlines() if path.exists() else []

    def touch(self, name):
        (self.folder / name).touch()

    def lines(self, records, name="actions.jsonl"):
        return str(self.write(name, "".join(json.dumps(record) + "\n" for record in records)))

    def _environment(self):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("COUNTERFOIL_")}
        return inherited | ({"COUNTERFOIL_URL": self.url} if self.url else {}) | self.env

    def _start(self, command, **options):
        options = {"cwd": self.folder, "env": self._environment(), **options}
        command = list(map(str, command))
        # An interpreter reads its own variables only as it starts, so a fork would miss them.
        cold = self.cold or any(name.startswith("PYTHON") for name in self.env)
        is_script = command[0] in (COUNTERFOIL, RQ) or command[0].endswith(".py")
        start = ForkedProcess if is_script and not cold else subprocess.Popen
        if command[0].endswith(".py") and cold:
            command.insert(0, sys.executable)
        return start(command, **options)

    def cli(self, *arguments, stdin=b""):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self._start([COUNTERFOIL, *arguments], **pipes) as process:
            try:
                out, err = process.communicate(stdin, timeout=120)
            finally:
                process.kill()
        result = Result(process.returncode, out.decode(), err.decode())
        assert "Traceback" not in result.err and "error: Unexpected" not in result.err, result.err
        return result

    def spawn(self, *command, **options):
        """Starts a process that is killed when the test ends."""
        process = self._start(command, text=True, **{"stdout": subprocess.PIPE, **options})
        self.exits.enter_context(process)
        self.exits.callback(process.kill)
        return process

    def program(self, source, *arguments, **options):
        """Spawns Python code. Like a command, it finds the product already imported."""
        path = self.write(f"program_{uuid.uuid4().hex}.py", source)
        return self.spawn(path, *arguments, **options)

    def worker_process(self, *arguments, **options):
        process = self.spawn(COUNTERFOIL, "work", "--json", *arguments, **options)
        assert json.loads(process.stdout.readline())["pid"] == process.pid
        return process

    def worker(self):
        """A worker on threads of this process, for tests that kill nothing."""
        return self.exits.enter_context(Worker(self.config, self.url))

    def client(self, tenant="default", url=None, **options):
        return self.exits.enter_context(Client(self.config, url or self.url, tenant, **options))


def refund(client, order):
    return client.submit("refund", {"order": order}, action_id=f"r{order}")


def reaches(client, action_id, status):
    return eventually(lambda: (found := client.action(action_id)).status == status and found)


def story(client, action_id):
    return [event.type.removeprefix("action.") for event in client.history(action_id)]
