"""Under `gunicorn --preload` the master imports the program, but its workers should perform.

A fork alone does not tell a server's master from a program that uses `multiprocessing` and goes
on working. So the master is recognised by gunicorn's `Arbiter` on the stack.
"""

import logging
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from ...ledger.errors import CounterfoilError

logger = logging.getLogger("counterfoil")

_starts: list[Callable[[], None]] = []


def _arbiter() -> Any:
    """Finds gunicorn's master object on the stack. The workers that it forks inherit it there."""
    if module := sys.modules.get("gunicorn.arbiter"):
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_globals is vars(module):
                return frame.f_locals.get("self")
    return None


def in_master() -> bool:
    arbiter, pid = _arbiter(), os.getpid()
    # The arbiter notes its process id only after it has preloaded the program.
    return arbiter is not None and getattr(arbiter, "pid", pid) == pid


def start_in_workers(start: Callable[[], None]) -> None:
    """Has `start` called in each worker that the master forks, once that worker has booted."""
    if not _starts:
        os.register_at_fork(after_in_child=_hook_into_boot)
    if start not in _starts:
        _starts.append(start)


def _hook_into_boot() -> None:
    """Puts the start off, since at the fork gunicorn has not changed user or let gevent patch."""
    if (arbiter := _arbiter()) is None:
        return
    earlier_hook = arbiter.cfg.post_worker_init

    def post_worker_init(worker: object) -> None:
        earlier_hook(worker)
        for start in _starts:
            try:
                start()
            except CounterfoilError as error:  # gunicorn would take it as a reason to shut down.
                logger.error("Cannot start performing actions in this process: %s", error)

    arbiter.cfg.set("post_worker_init", post_worker_init)
