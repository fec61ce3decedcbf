"""The run that a tool's call belongs to, and the warning for a call that may have lost it."""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ...projections.ledger import TenantLedger
from ...projections.queries.pages import load_states
from ...projections.runs.state import run_subject
from ..executors.handlers import is_async

logger = logging.getLogger("counterfoil")

current_run: ContextVar[str | None] = ContextVar("counterfoil_run", default=None)

HOW_TO_GIVE_A_RUN = (
    "Call it inside `with tools.run(...)`. That does not reach other threads, so give a framework "
    "that calls tools on its own threads `tools.bind(tool, run)`."
)
_MAX_RUNS_ASKED = 100


@contextmanager
def in_run(run: str | None) -> Iterator[None]:
    token = current_run.set(run)
    try:
        yield
    finally:
        current_run.reset(token)


def bound_to(run: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with in_run(run):
            return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with in_run(run):
            return await function(*args, **kwargs)

    return functools.wraps(function)(call_async if is_async(function) else call)


class LostRuns:
    """Warns, once for each tool, of a call that has no run where runs have limits."""

    def __init__(self) -> None:
        self._open: dict[object, str] = {}
        self._warned: set[str] = set()

    @contextmanager
    def opened(self, run: str) -> Iterator[None]:
        self._open[key := object()] = run
        try:
            yield
        finally:
            del self._open[key]

    async def notice(self, tenant: TenantLedger, tool_id: str) -> None:
        if tool_id not in self._warned and await self._runs_have_limits(tenant):
            self._warned.add(tool_id)
            logger.warning(
                "%r was called with no run, so no run's limits apply to it. %s",
                tool_id,
                HOW_TO_GIVE_A_RUN,
            )

    async def _runs_have_limits(self, tenant: TenantLedger) -> bool:
        """Limits come from the config, or from `limit_run` on a run open on another thread."""
        settings = tenant.config.runs
        if settings.limits or settings.watchdog.enforce or settings.loops.then == "refuse":
            return True
        names = list(self._open.copy().values())[-_MAX_RUNS_ASKED:]
        states = await load_states(tenant, list(map(run_subject, names))) if names else {}
        return any(state.limits for state in states.values())
