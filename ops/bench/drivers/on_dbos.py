# mypy: ignore-errors
"""DBOS on PostgreSQL. An action is a workflow of one step, called directly or through a queue."""

import asyncio
import time
from functools import partial

import jobs
import sqlalchemy
import uvloop
from dbos import DBOS, DBOSClient

from . import protocol

_QUEUE = "bench"
_VERSION = "1"
_QUEUE_POLL_SECONDS = 0.01
_COUNT_POLL_SECONDS = 0.02  # Counting rows costs PostgreSQL more than a count costs Redis.


def _workflow(job):
    step = DBOS.step(name=f"{job.__name__}_step")(job)

    async def workflow(args):
        await step(args)

    return DBOS.workflow(name=job.__name__)(workflow)


def _launch(url, executor):
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "application_version": _VERSION,
            "executor_id": executor,
            "log_level": "ERROR",
        }
    )
    workflows = {job.__name__: _workflow(job) for job in jobs.ASYNC}
    DBOS.launch()
    return workflows


def work(url, number, concurrency, **_):
    """A worker that starts under a dead one's number recovers that one's workflows."""
    protocol.follow_parent()
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    _launch(url, f"worker-{number}")
    DBOS.register_queue(
        _QUEUE, worker_concurrency=concurrency, polling_interval_sec=_QUEUE_POLL_SECONDS
    )
    protocol.say("ready")
    while True:
        time.sleep(60)


class DirectSubmitter:
    """Runs the workflows in the submitter's own process, with no queue and no worker."""

    def __init__(self, url, number, concurrency):
        async def launch():
            return _launch(url, f"direct-{number}")

        self._run = uvloop.new_event_loop().run_until_complete
        self._workflows = self._run(launch())
        self._concurrency = concurrency
        self._succeeded = 0

    async def _perform(self, job, order):
        await self._workflows[f"{job}_async"](jobs.args_for(job, order))
        self._succeeded += 1

    def succeeded(self):
        return self._succeeded

    def in_bulk(self, job, orders):
        self._run(protocol.in_lanes(self._concurrency, partial(self._perform, job), orders))

    def round_trip(self, job, order):
        self._run(self._perform(job, order))


class QueuedSubmitter:
    def __init__(self, url):
        self._client = DBOSClient(system_database_url=url)
        self._engine = sqlalchemy.create_engine(url.replace("://", "+psycopg://", 1))
        self._submitted = 0

    def submit(self, job, orders):
        options = {"queue_name": _QUEUE, "workflow_name": f"{job}_async", "app_version": _VERSION}
        for start in range(0, len(orders), protocol.BATCH):
            with self._engine.begin() as connection:
                for order in orders[start : start + protocol.BATCH]:
                    self._client.enqueue_in_transaction(
                        connection, options, jobs.args_for(job, order)
                    )
        self._submitted += len(orders)

    def succeeded(self):
        query = "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'"
        with self._engine.connect() as connection:
            return connection.exec_driver_sql(query).scalar()

    def unfinished(self):
        return self._submitted - self.succeeded()

    def in_bulk(self, job, orders):
        self.submit(job, orders)
        while self.unfinished():
            time.sleep(_COUNT_POLL_SECONDS)


def _submitter(url, number, concurrency, direct=False, **_):
    return DirectSubmitter(url, number, concurrency) if direct else QueuedSubmitter(url)


if __name__ == "__main__":
    protocol.main(work, _submitter)
