"""Samples the memory of the workers and of Redis through a run, and says whether it stays flat."""

import asyncio
import sys
import time
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from redis import RedisError

UNITS = {"workers": "megabytes", "objects": "thousands", "redis": "megabytes"}

_EVERY_SECONDS = 1
_PARTS = 5
_LEAST_IN_A_PART = 10
_SHARE = 0.1  # Memory is flat if it grows by no more than this share, and one of its units.


class Sample(NamedTuple):
    submitted: int
    workers: float  # The megabytes that the largest has resident.
    redis: float  # The megabytes that it has allocated.
    age: float  # The seconds for which the oldest worker has run.
    objects: float  # The most thousands of Python objects that a worker has allocated.


def keep_counting_objects(path):
    """Runs in a worker. What is resident can stay high after a large batch, but this falls back."""
    draft = path.with_suffix(".part")
    while True:
        draft.write_text(str(sys.getallocatedblocks()))
        draft.replace(path)
        time.sleep(_EVERY_SECONDS)


async def keep_sampling(stage, load, samples):
    """It leaves out the moments at which Redis is down, or is filled on purpose."""
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        running = [post.process for post in stage.fleet.workers if post.process]
        if not running or load.stopping:
            continue
        pids = ",".join(str(process.pid) for process in running)
        command = ("ps", "-o", "rss=", "-p", pids)
        ps = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        sizes = (await ps.communicate())[0].split()
        with suppress(RedisError, FileNotFoundError):
            objects = max(int(process.objects.read_text()) for process in running) / 1000
            redis = await stage.redis("INFO", "memory")
            if sizes and not redis["maxmemory"]:
                largest = max(map(int, sizes)) * 1024 / 1e6
                age = time.monotonic() - min(process.began for process in running)
                used = redis["used_memory"] / 1e6
                samples.append(Sample(load.submitted, largest, used, age, objects))


def summary(samples):
    """Gives the median of each fifth of the samples. The first, a warm-up, is not judged."""
    size = len(samples) // _PARTS
    parts = [samples[len(samples) - size * n :][:size] for n in range(_PARTS, 0, -1) if size]
    found = {}
    for name in UNITS:
        medians = [round(median(getattr(each, name) for each in part), 1) for part in parts]
        verdict = "too short to tell"
        if size >= _LEAST_IN_A_PART:
            verdict = "flat" if medians[-1] <= medians[1] * (1 + _SHARE) + 1 else "growing"
        found[name] = {UNITS[name]: medians, "verdict": verdict}
    return found | {"oldest worker": round(max((each.age for each in samples), default=0))}
