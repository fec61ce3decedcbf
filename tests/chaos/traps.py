"""Places in a copy and in an eviction at which a worker can be made to stand still, to be killed.

A fault sets a trap by making a file. The first worker to reach the place moves the file to a name
that ends with its process id, and goes no further.
"""

import os
import threading
from contextlib import suppress

from counterfoil.ledger.history.database import Database
from counterfoil.ledger.history.log import LogWithHistory

IN_A_COPY = ("copy-uncommitted", "copy-committed")
IN_AN_EVICTION = ("eviction-planned", "eviction-done")


def install(folder):
    def reach(place):
        with suppress(FileNotFoundError):
            os.rename(folder / place, folder / f"{place}.{os.getpid()}")
            threading.Event().wait()

    sound_write, sound_evict = Database.write, LogWithHistory.evict

    async def write(self, work):
        def until_the_commit(sql):
            if wrote := work(sql):
                reach("copy-uncommitted")
            return wrote

        if wrote := await sound_write(self, until_the_commit):
            reach("copy-committed")
        return wrote

    async def evict(self, eviction):
        if eviction.groups:
            reach("eviction-planned")
        if (evicted := await sound_evict(self, eviction)) and evicted.subjects:
            reach("eviction-done")
        return evicted

    Database.write, LogWithHistory.evict = write, evict
