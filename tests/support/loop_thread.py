"""An event loop on a thread of its own, for the servers that synchronous tests talk to."""

import asyncio
import threading

import uvloop


class LoopThread:
    def __init__(self):
        self.loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def call(self, function, *arguments):
        """Calls an ordinary function on the loop, and returns its result."""

        async def called():
            return function(*arguments)

        return self.run(called())

    def close(self):
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
