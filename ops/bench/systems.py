"""The systems under test, each on a durable server of its own, with its workers already up."""

import itertools
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rq import Queue

from ...ledger.keys import Keys
from ...producers import Client
from ..local_server import LocalServer
from ..processes import command_line
from . import jobs
from .measuring import wait_until

WORKERS = 2


class System:
    def __init__(self, exits: ExitStack) -> None:
        self.exits = exits
        self.folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        self.server = exits.enter_context(LocalServer(self.folder / "store"))
        self.orders = itertools.count()

    def spawn(self, command: list[str]) -> None:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, cwd=self.folder, stdout=quiet, stderr=quiet)
        self.exits.callback(process.wait)
        self.exits.callback(process.kill)

    def await_workers(self) -> None:
        wait_until(lambda: self.server.redis.scard("rq:workers") == WORKERS)


class Ours(System):
    def __init__(self, exits: ExitStack, **sections: Any) -> None:
        super().__init__(exits)
        capabilities = [
            {"id": name, "handler": f"{jobs.__name__}:{name}", "cost": {"usd": "args.amount"}}
            for name in ("nothing", "nothing_async")
        ]
        budgets = [{"id": "daily", "limits": {"usd": 10**9}, "per": "day"}]
        self.config = self.folder / "counterfoil.yaml"
        self.config.write_text(
            json.dumps({"capabilities": capabilities, "budgets": budgets, **sections})
        )
        self.client = exits.enter_context(Client(self.config, self.server.url, "bench"))

    def with_workers(self) -> "Ours":
        for _ in range(WORKERS):
            self.spawn(command_line("work", "--config", str(self.config), "--url", self.server.url))
        self.await_workers()
        return self

    def _record(self, capability: str = "nothing", **more: Any) -> dict[str, Any]:
        order = next(self.orders)
        args = {"order": order, "amount": 20}
        return {"action_id": f"refund-{order}", "capability": capability, "args": args, **more}

    def _succeeded(self) -> int:
        low, high = "[s:succeeded ", "(s:succeeded!"
        return int(self.server.redis.zlexcount(Keys.of("bench").ordered, low, high))

    def in_bulk(self, count: int, capability: str = "nothing", **more: Any) -> None:
        goal = self._succeeded() + count
        self.client.submit_many(self._record(capability, **more) for _ in range(count))
        wait_until(lambda: self._succeeded() == goal)

    def one_by_one(self, count: int) -> None:
        goal = self._succeeded() + count
        for _ in range(count):
            self.client.submit(**self._record())
        wait_until(lambda: self._succeeded() == goal)

    def round_trip(self) -> None:
        action = self.client.wait(self.client.submit(**self._record()).action_id)
        if action.status != "succeeded":
            raise RuntimeError(f"The action is {action.status}.")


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
        return ({"order": next(self.orders), "amount": 20},)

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
