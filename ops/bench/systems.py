"""Counterfoil as the benchmarks run it: on a durable Redis server of its own, in a new folder."""

import itertools
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from ...ledger.store.keys import Keys
from ...producers import Client
from ..cli import child_process
from ..processes import command_line
from . import jobs, workloads
from .children import Child, cpu_seconds, first_line, spawn
from .local_server import LocalServer
from .measurements import PATIENCE_SECONDS, milliseconds, wait_until

WORKERS = 2
TENANT = "bench"
EVENTS_AN_ACTION = 3
BATCH = 10_000  # A long ledger is filled with this many actions at a time.


class Ours:
    """The log is sealed and there is a budget. Each of `sections` replaces one in the config."""

    def __init__(self, exits: ExitStack, receiver: str = "", /, **sections: Any) -> None:
        self.exits = exits
        self.folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        self.server = exits.enter_context(LocalServer(self.folder / "store"))
        performers: dict[str, dict[str, Any]] = {
            name: {"handler": f"{jobs.__name__}:{name}"}
            for name in ("nothing", "nothing_async", "wait_async")
        }
        if receiver:
            performers["realistic_async"] = workloads.REFUND | {"id": "realistic_async"}
            performers["post_async"] = {"http": {"url": receiver, "receipt": "id"}}
        config = {
            "capabilities": [
                {"id": name, "cost": {"usd": "args.amount"}, **performer}
                for name, performer in performers.items()
            ],
            "budgets": [{"id": "daily", "limits": {"usd": 10**9}, "per": "day"}],
            "store": {"seal_key": "seal.key"},
        }
        self.config = self.folder / "counterfoil.yaml"
        self.config.write_text(json.dumps(config | sections))
        self.client = exits.enter_context(Client(self.config, self.server.url, TENANT))
        self.workers: list[Child] = []
        self._environment = os.environ | {jobs.RECEIVER: receiver}
        self._store = ("--config", str(self.config), "--url", self.server.url)
        self._orders = itertools.count()
        self._submitted = 0

    def _spawn(self, command: list[str], stdout: int = subprocess.DEVNULL) -> Child:
        streams = {"stdout": stdout, "stderr": subprocess.DEVNULL}
        return spawn(self.exits, command, cwd=self.folder, env=self._environment, **streams)

    def _lasting(self, *arguments: str) -> list[str]:
        """The command line of a process that runs until it is stopped."""
        return child_process.command_line(0, *arguments)

    def start_worker(self) -> Child:
        return self._spawn(self._lasting("work", *self._store))

    def with_workers(self) -> "Ours":
        self.workers = [self.start_worker() for _ in range(WORKERS)]
        wait_until(lambda: self.server.redis.scard("rq:workers") == WORKERS)
        return self

    def serve(self, command: list[str] | None = None) -> tuple[Child, int]:
        """Starts `serve`, or a command that prints its URL likewise. Returns it and its port."""
        default = self._lasting("serve", "--port", "0", "--json", *self._store)
        process = self._spawn(command or default, subprocess.PIPE)
        return process, urlsplit(json.loads(first_line(process))["url"]).port or 0

    def http_client(self, port: int, role: str, tenant: str = TENANT) -> httpx.Client:
        """Returns a client of the server on `port`, which sends a new key of this role."""
        create = ("keys", "create", "--role", role, "--name", "bench", "--tenant", tenant, "--json")
        key = json.loads(subprocess.check_output(command_line(*create, *self._store)))["key"]
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"Authorization": f"Bearer {key}"},
            timeout=PATIENCE_SECONDS,
            trust_env=False,
        )
        return self.exits.enter_context(client)

    def record(self, capability: str = "nothing", **more: Any) -> dict[str, Any]:
        order = next(self._orders)
        args = jobs.args_for(capability.removesuffix("_async"), order)
        return {"action_id": f"refund-{order}", "capability": capability, "args": args, **more}

    def count(self, status: str, tenant: str = TENANT) -> int:
        low, high = f"[s:{status} ", f"(s:{status}!"
        return int(self.server.redis.zlexcount(Keys.of(tenant).index, low, high))

    def cpu_percent(self, seconds: float) -> float:
        """Gives the share of one core that the workers and Redis use together."""

        def used() -> float:
            redis = self.server.redis.info("cpu")
            workers = sum(cpu_seconds(worker) for worker in self.workers)
            return float(redis["used_cpu_sys"] + redis["used_cpu_user"] + workers)

        before = used()
        time.sleep(seconds)
        return (used() - before) / seconds * 100

    def count_events(self) -> int:
        return int(self.server.redis.xlen(Keys.of(TENANT).log))

    def submit(self, count: int, capability: str, **more: Any) -> None:
        self.client.submit_many(self.record(capability, **more) for _ in range(count))
        self._submitted += count

    def unfinished(self) -> int:
        """Counts the actions that came through `submit` and have not succeeded."""
        return self._submitted - self.count("succeeded")

    def _performed(self, count: int, submit: Callable[[], object]) -> float:
        """Returns the actions a second, from the first submit to the last result."""
        started, goal = time.perf_counter(), self.count("succeeded") + count
        submit()
        wait_until(lambda: self.count("succeeded") == goal)
        return count / (time.perf_counter() - started)

    def in_bulk(self, count: int, capability: str = "nothing", **more: Any) -> float:
        return self._performed(count, lambda: self.submit(count, capability, **more))

    def one_by_one(self, count: int) -> float:
        def submit() -> None:
            for _ in range(count):
                self.client.submit(**self.record())

        return self._performed(count, submit)

    def rate(self, count: int, job: str) -> float:
        """Uses the job's async form, which the async peers run too."""
        return self.in_bulk(count, f"{job}_async")

    def round_trip_ms(self, capability: str = "nothing_async") -> float:
        def round_trip() -> None:
            action = self.client.wait(self.client.submit(**self.record(capability)).action_id)
            if action.status != "succeeded":
                raise RuntimeError(f"The action is {action.status}.")

        return milliseconds(round_trip)
