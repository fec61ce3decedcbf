"""A pool of threads for synchronous handlers and other blocking calls.

`ThreadPoolExecutor` does not serve. It joins its threads at exit, so one hung handler would keep a
stopped worker alive for ever, and it takes no work once exit has begun, which is when a Toolbox
drains. It also wakes the event loop once for each result: with 64 calls at a time, it finished
37,000 calls in a second of CPU time where this pool finished 250,000.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from ...ledger.errors import describe
from ...ledger.runtime import greenlets

T = TypeVar("T")


def _outcome(function: Callable[[], T]) -> tuple[T | None, Exception | None]:
    try:
        return function(), None
    except BaseException as error:
        if isinstance(error, Exception) and not isinstance(error, StopIteration):
            return None, error
        # A future cannot hold StopIteration, and SystemExit would stop the worker's loop.
        return None, RuntimeError(describe(error))


class Threads:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = (
            SimpleQueue()
        )
        self._results: deque[tuple[asyncio.Future[Any], Any, Exception | None]] = deque()
        self._delivery_is_due = False
        self._started = 0
        self._busy = 0

    def run(self, function: Callable[[], T]) -> asyncio.Future[T]:
        """Starts the function at once, on a new thread if none is free."""
        if greenlets.patched():  # Under gevent, the loop's own executor knows how to run it.
            return self._loop.run_in_executor(None, function)
        if self._busy >= self._started:
            self._add_thread()
        self._busy += 1
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.put((function, future))
        return future

    def _add_thread(self) -> None:
        try:
            threading.Thread(target=self._serve, name="counterfoil-handler", daemon=True).start()
        except RuntimeError:
            # From Python 3.12, a worker that drains at exit must make do with the threads it has.
            if threading.main_thread().is_alive() or not self._started:
                raise
        else:
            self._started += 1

    def _serve(self) -> None:
        while job := self._jobs.get():
            self._results.append((job[1], *_outcome(job[0])))
            if not self._delivery_is_due:  # One wake-up serves all results that come meanwhile.
                self._delivery_is_due = True
                with suppress(RuntimeError):  # The worker has stopped.
                    self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._delivery_is_due = False
        while self._results:
            future, result, error = self._results.popleft()
            self._busy -= 1
            if future.done():
                continue
            if error is None:
                future.set_result(result)
            else:
                future.set_exception(error)

    def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)
