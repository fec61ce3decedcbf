"""The systems under test, each on a durable server of its own, with its workers already up."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rq import Queue

from ...ledger.store.keys import Keys
from ...producers import Client
from ..cli import child_process
from . import jobs
from .children import Child, spawn
from .local_server import LocalServer
from .measurements import rate, wait_until

WORKERS = 2
_TENANT = "bench"


class System:
    def __init__(self, exits: ExitStack) -> None:
        self.exits = exits
        self.folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        self.server = exits.enter_context(LocalServer(self.folder / "store"))
        self.orders = itertools.count()

    def spawn(self, command: list[str], **environment: str) -> Child:
        quiet, environment = subprocess.DEVNULL, os.environ | environment
        return spawn(
            self.exits, command, cwd=self.folder, env=environment, stdout=quiet, stderr=quiet
        )

    def await_workers(self) -> None:
        wait_until(lambda: self.server.redis.scard("rq:workers") == WORKERS)


class Ours(System):
    """Sealed, with a budget. Each of `sections` replaces that section of the config."""

    def __init__(self, exits: ExitStack, receiver: str = "", /, **sections: Any) -> None:
        super().__init__(exits)
        performers: dict[str, dict[str, Any]] = {
            name: {"handler": f"{jobs.__name__}:{name}"}
            for name in ("nothing", "nothing_async", "wait_async")
        }
        if receiver:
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
        self.client = exits.enter_context(Client(self.config, self.server.url, _TENANT))
        self.workers: list[Child] = []
        self._receiver = receiver
        self._submitted = 0

    def start_worker(self) -> Child:
        work = ("work", "--config", str(self.config), "--url", self.server.url)
        return self.spawn(child_process.command_line(0, *work), **{jobs.RECEIVER: self._receiver})

    def with_workers(self) -> "Ours":
        self.workers = [self.start_worker() for _ in range(WORKERS)]
        self.await_workers()
        return self

    def record(self, capability: str = "nothing", **more: Any) -> dict[str, Any]:
        order = next(self.orders)
        args = jobs.args_of(order)
        return {"action_id": f"refund-{order}", "capability": capability, "args": args, **more}

    def count(self, status: str, tenant: str = _TENANT) -> int:
        low, high = f"[s:{status} ", f"(s:{status}!"
        return int(self.server.redis.zlexcount(Keys.of(tenant).index, low, high))

    def submit(self, count: int, capability: str, **more: Any) -> None:
        self.client.submit_many(self.record(capability, **more) for _ in range(count))
        self._submitted += count

    def unfinished(self) -> int:
        """Of those that came through `submit`."""
        return self._submitted - self.count("succeeded")

    def in_bulk(self, count: int, capability: str = "nothing", **more: Any) -> None:
        goal = self.count("succeeded") + count
        self.submit(count, capability, **more)
        wait_until(lambda: self.count("succeeded") == goal)

    def rate(self, count: int, job: str) -> float:
        """With the job's async form, which the async peers run too."""
        return rate(count, lambda: self.in_bulk(count, f"{job}_async"))

    def one_by_one(self, count: int) -> None:
        goal = self.count("succeeded") + count
        for _ in range(count):
            self.client.submit(**self.record())
        wait_until(lambda: self.count("succeeded") == goal)

    def round_trip(self, capability: str = "nothing") -> None:
        action = self.client.wait(self.client.submit(**self.record(capability)).action_id)
        if action.status != "succeeded":
            raise RuntimeError(f"The action is {action.status}.")

    def round_trip_seconds(self) -> float:
        return 1 / rate(1, lambda: self.round_trip("nothing_async"))


class PlainRq(System):
    def __init__(self, exits: ExitStack) -> None:
        super().__init__(exits)
        self._queue = Queue(connection=self.server.redis)
        worker = [
            "worker",
            "--worker-class",
            "rq.SimpleWorker",
            "--quiet",
            "--url",
            self.server.url,
        ]
        for _ in range(WORKERS):
            self.spawn([sys.executable, "-m", "rq.cli", *worker])
        self.await_workers()

    def _args(self) -> tuple[dict[str, int]]:
        return (jobs.args_of(next(self.orders)),)

    def _finished(self) -> int:
        return int(self.server.redis.zcard(self._queue.finished_job_registry.key))

    def in_bulk(self, count: int) -> None:
        goal = self._finished() + count
        for _ in range(count // 100):
            self._queue.enqueue_many(
                Queue.prepare_data(jobs.nothing, self._args(), result_ttl=3_600) for _ in range(100)
            )
        wait_until(lambda: self._finished() == goal)

    def one_by_one(self, count: int) -> None:
        goal = self._finished() + count
        for _ in range(count):
            self._queue.enqueue(jobs.nothing, args=self._args(), result_ttl=3_600)
        wait_until(lambda: self._finished() == goal)

    def round_trip(self) -> None:
        job = self._queue.enqueue(jobs.nothing, args=self._args(), result_ttl=3_600)
        if job.latest_result(timeout=4) is None:
            raise RuntimeError("The job did not finish.")
