"""A peer on a durable server of its own, driven through the scripts in `drivers/`."""

import json
import os
import select
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from . import environments, jobs
from .children import Child, spawn
from .local_server import LocalServer
from .measurements import PATIENCE_SECONDS
from .systems import Ours


class Peer:
    """`receiver` is the URL that its jobs post to, and `settings` go to its driver.

    It runs in the peer's own environment, unless `python` names another interpreter.
    """

    def __init__(
        self, exits: ExitStack, name: str, receiver: str, python: str = "", **settings: Any
    ) -> None:
        self._exits = exits
        self._name = name
        self._python = python or str(environments.python_for(name))
        self._settings = settings
        self._folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        self._environment = os.environ | {
            "PYTHONPATH": str(Path(__file__).parent),
            jobs.RECEIVER: receiver,
        }
        if name == "DBOS":
            self._url = environments.start_postgres(exits)
        else:
            self._url = exits.enter_context(LocalServer(self._folder / "store")).url
        self._submitters: list[Child] = []
        self._submitted = 0

    def _start(self, role: str, number: int) -> Child:
        driver = f"drivers.on_{self._name.lower()}"
        settings = json.dumps(self._settings | {"number": number})
        child = spawn(
            self._exits,
            [self._python, "-m", driver, role, self._url, settings],
            cwd=self._folder,
            env=self._environment,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        for _ in range(self._settings.get("processes", 1) if role == "work" else 1):
            self._hear(child)
        return child

    def _hear(self, child: Child) -> Any:
        if child.stdout and not select.select([child.stdout], [], [], PATIENCE_SECONDS)[0]:
            raise TimeoutError(f"{self._name} did not finish its work.")
        if child.stdout is None or not (line := child.stdout.readline()):
            raise RuntimeError(f"{self._name}'s driver stopped. Its error is above.")
        return json.loads(line)

    def _ask(self, *requests: list[Any]) -> list[dict[str, Any]]:
        """Sends each request to a submitter of its own, and then waits for all the answers."""
        asked = self._submitters[: len(requests)]
        for child, request in zip(asked, requests, strict=True):
            if child.stdin is not None:
                child.stdin.write(json.dumps(request).encode() + b"\n")
        return [self._hear(child) for child in asked]

    def _take(self, count: int) -> list[int]:
        self._submitted += count
        return list(range(self._submitted - count, self._submitted))

    def start_worker(self, number: int = 0) -> Child:
        return self._start("work", number)

    def start(self, workers: int, submitters: int = 1) -> "Peer":
        for number in range(workers):
            self.start_worker(number)
        self._submitters = [self._start("submit", number) for number in range(submitters)]
        return self

    def submit(self, count: int, job: str) -> None:
        self._ask(["submit", job, self._take(count)])

    def unfinished(self) -> int:
        return int(self._ask(["unfinished"])[0]["value"])

    def rate(self, count: int, job: str, how: str = "in_bulk") -> float:
        """The driver does the timing, so that talking to it costs the peer nothing."""
        orders, ways = self._take(count), len(self._submitters)
        answers = self._ask(*([how, job, orders[n::ways]] for n in range(ways)))
        succeeded = sum(answer["value"] for answer in self._ask(*[["succeeded"]] * ways))
        if succeeded != self._submitted:
            raise RuntimeError(f"{succeeded} of {self._name}'s {self._submitted} jobs succeeded.")
        return count / float(max(answer["seconds"] for answer in answers))

    def round_trip_ms(self) -> float:
        return 1_000 * float(self._ask(["round_trip", "nothing", *self._take(1)])[0]["seconds"])


# It starts a system whose jobs post to the given URL.
Starter = Callable[[ExitStack, str], Ours | Peer]
