# mypy: ignore-errors
"""SAQ on Redis, with uvloop and hiredis."""

import asyncio
from functools import partial

import jobs
import uvloop
from redis.asyncio import Redis
from saq import Status, Worker
from saq.queue.redis import RedisQueue

from . import protocol

_ENQUEUES_AT_ONCE = 50


def _queue(url):
    # Each slot of a worker blocks on a connection, which redis-py's defaults would cut short.
    redis = Redis.from_url(url, max_connections=1_000, socket_timeout=None)
    return RedisQueue(redis, max_concurrent_ops=_ENQUEUES_AT_ONCE)


def _task(job):
    async def task(_context, *, args):
        await job(args)

    return job.__name__, task


def work(url, concurrency, recover=False, **_):
    async def serve():
        tasks = [_task(job) for job in jobs.ASYNC]
        timers = {"sweep": 1} if recover else None
        worker = Worker(_queue(url), tasks, concurrency=concurrency, timers=timers)
        protocol.say("ready")
        await worker.start()

    protocol.follow_parent()
    uvloop.run(serve())


class SaqSubmitter:
    def __init__(self, url, recover=False, **_):
        self._run = uvloop.new_event_loop().run_until_complete
        self._queue = _queue(url)
        self._options = {"ttl": protocol.KEEP_RESULTS_SECONDS}
        if recover:
            self._options |= {"timeout": 2, "retries": 10}
        self._keys = []

    async def _enqueue(self, job, order):
        queued = await self._queue.enqueue(
            f"{job}_async", args=jobs.args_for(job, order), **self._options
        )
        self._keys.append(queued.key)
        return queued

    def submit(self, job, orders):
        self._run(protocol.in_lanes(_ENQUEUES_AT_ONCE, partial(self._enqueue, job), orders))

    def succeeded(self):
        found = self._run(self._queue.jobs(self._keys))
        return sum(job is not None and job.status == Status.COMPLETE for job in found)

    def unfinished(self):
        return len(self._keys) - self.succeeded()

    def in_bulk(self, job, orders):
        async def drained():
            while await self._queue.count("incomplete"):
                await asyncio.sleep(protocol.POLL_SECONDS)

        self.submit(job, orders)
        self._run(drained())

    def round_trip(self, job, order):
        async def there_and_back():
            queued = await self._enqueue(job, order)
            while not queued.completed:  # `apply` would add its polling interval.
                await queued.refresh()

        self._run(there_and_back())


if __name__ == "__main__":
    protocol.main(work, SaqSubmitter)
