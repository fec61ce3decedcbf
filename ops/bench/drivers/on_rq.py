# mypy: ignore-errors
"""RQ with SimpleWorkers, which do not fork for each job."""

import os
import time

import jobs
from redis import Redis
from rq import Queue, Retry, SimpleWorker

from . import protocol


def work(url, processes=1, recover=False, **_):
    # This forks as `rq worker-pool` does, but has no supervisor and no scheduler.
    if all(os.fork() for _ in range(processes - 1)):
        protocol.follow_parent()
    jobs.http_client()
    soon = {"maintenance_interval": 1, "worker_ttl": 16} if recover else {}
    worker = SimpleWorker(["default"], connection=Redis.from_url(url), **soon)
    protocol.say("ready")
    worker.work(logging_level="ERROR")


class RqSubmitter:
    def __init__(self, url, recover=False, **_):
        self._queue = Queue(connection=Redis.from_url(url))
        self._options = {"result_ttl": protocol.KEEP_RESULTS_SECONDS}
        if recover:
            self._options |= {"timeout": 2, "retry": Retry(10)}
        self._submitted = 0

    def submit(self, job, orders):
        for start in range(0, len(orders), protocol.BATCH):
            self._queue.enqueue_many(
                Queue.prepare_data(f"jobs.{job}", (jobs.args_for(job, order),), **self._options)
                for order in orders[start : start + protocol.BATCH]
            )
        self._submitted += len(orders)

    def succeeded(self):
        return self._queue.connection.zcard(self._queue.finished_job_registry.key)

    def unfinished(self):
        return self._submitted - self.succeeded()

    def _enqueue(self, job, order):
        self._submitted += 1
        return self._queue.enqueue(
            f"jobs.{job}", args=(jobs.args_for(job, order),), **self._options
        )

    def _drain(self):
        while self.unfinished():
            time.sleep(protocol.POLL_SECONDS)

    def in_bulk(self, job, orders):
        self.submit(job, orders)
        self._drain()

    def one_by_one(self, job, orders):
        for order in orders:
            self._enqueue(job, order)
        self._drain()

    def round_trip(self, job, order):
        if self._enqueue(job, order).latest_result(timeout=4) is None:
            raise RuntimeError("The job did not finish.")


if __name__ == "__main__":
    protocol.main(work, RqSubmitter)
