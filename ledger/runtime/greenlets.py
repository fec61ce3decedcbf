"""What an event loop's thread needs in a program that gevent has patched.

There a `threading.Thread` is a greenlet, and an event loop in a greenlet would stop all the
others. So the loop gets a real thread. What it would run on threads, such as a handler, runs in
greenlets on the program's own thread instead, where the program's sockets and locks belong.
"""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")


def patched() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("threading"))


def _gevent() -> Any:
    return sys.modules["gevent"]  # It is the program's dependency, and not ours.


def start_loop(
    serve: Callable[[asyncio.AbstractEventLoop], None], ended: Future[None]
) -> asyncio.AbstractEventLoop:
    """Makes a loop, which `serve` runs on a real thread.

    It waits through that thread's gevent hub, which uvloop cannot do. A patched lock, such as a
    log handler's, hangs for good if it is contended from a thread whose hub never runs.
    """
    selectors = import_module("gevent.selectors")
    executor = _GreenletExecutor()
    made = _gevent().monkey.get_original("queue", "SimpleQueue")()

    def run() -> None:
        try:
            loop = asyncio.SelectorEventLoop(selectors.GeventSelector())
        except Exception as error:  # The process may be out of file descriptors.
            made.put(error)
            return
        loop.set_default_executor(executor)
        made.put(loop)
        try:
            serve(loop)
        finally:
            # The hub goes first, since a program aborts if it exits while one is being destroyed.
            _gevent().get_hub().destroy()
            ended.set_result(None)

    _gevent().monkey.get_original("_thread", "start_new_thread")(run, ())
    result: asyncio.AbstractEventLoop | Exception = made.get()
    if isinstance(result, Exception):
        raise result
    return result


def wait_for(future: Future[Any]) -> None:
    """Lets this thread's other greenlets run until another thread has settled the future."""
    hub = _gevent().get_hub()
    with hub.loop.async_() as watcher:
        done = _gevent().event.Event()
        watcher.start(done.set)
        future.add_done_callback(lambda _: hub.loop.run_callback_threadsafe(done.set))
        done.wait()


@cache
def _program_hub(_pid: int) -> Any:
    """Keeps the hub of the first thread to ask, since a later one may be a loop's own thread."""
    return _gevent().get_hub()


class _GreenletExecutor(ThreadPoolExecutor):
    """It starts no thread. asyncio takes only this base class as a loop's default executor."""

    def __init__(self) -> None:
        super().__init__()
        self._hub = _program_hub(os.getpid())

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def perform() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        self._hub.loop.run_callback_threadsafe(_gevent().spawn, perform)
        return future
