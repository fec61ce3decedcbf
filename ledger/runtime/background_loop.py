"""An event loop on a thread of its own, on which synchronous programs run asynchronous code."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import uvloop

from . import greenlets

T = TypeVar("T")


class _ExecutorForExit(ThreadPoolExecutor):
    """Runs work inline during exit, when open clients still close but thread pools refuse work."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        try:
            return super().submit(function, *args, **kwargs)
        except RuntimeError as error:
            if "shutdown" not in str(error):
                raise
        future: Future[T] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def _result_of(future: Future[T]) -> T:
    if greenlets.patched():
        greenlets.wait_for(future)
    return future.result()


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    try:
        loop.run_forever()
        for task in (left := asyncio.all_tasks(loop)):
            task.cancel()
        if left:
            loop.run_until_complete(asyncio.wait(left, timeout=5))
        loop.run_until_complete(loop.shutdown_asyncgens())
    finally:
        loop.close()


class BackgroundLoop:
    def __init__(self, name: str) -> None:
        self._ended: Future[None] = Future()
        if greenlets.patched():
            self.loop = greenlets.start_loop(_serve, self._ended)
        else:
            self.loop = uvloop.new_event_loop()
            self.loop.set_default_executor(_ExecutorForExit(thread_name_prefix=name))
            threading.Thread(target=self._serve, name=name, daemon=True).start()

    def _serve(self) -> None:
        try:
            _serve(self.loop)
        finally:
            self._ended.set_result(None)

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(coroutine, self.loop)
        try:
            return _result_of(future)
        finally:
            future.cancel()  # The wait may have been interrupted, as by Ctrl-C.

    async def run_async(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Like `run`, for a caller on another event loop, which is not blocked meanwhile."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, self.loop))

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)
        _result_of(self._ended)
