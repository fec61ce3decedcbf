"""`/healthz`: whether this process can do its job now."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Final, Literal, NamedTuple

from starlette.responses import Response

from ...ledger.errors import StoreError, StoreUnavailable
from ...ledger.storage import Store
from ...producers.api.messages import answer
from ...producers.api.problems import ProblemResponse, WorkerDown
from ...projections.queries.history import unless_down
from ...projections.queries.records import Record
from .presence import LiveWorker, live_workers

# It returns a sentence on what is wrong with one of this process's workers, or None.
WorkerCheck = Callable[[Store], Awaitable[str | None]]

_PROBE_KEY: Final = "cf:health"
_PATIENCE_SECONDS = 5


class Health(Record):
    """`workers` counts the live ones on the whole store, and is null if the queue is down."""

    status: Literal["ok"]
    workers: int | None
    warnings: list[str]


class Diagnosis(NamedTuple):
    fault: StoreError | WorkerDown | None
    workers: list[LiveWorker] | None = None  # It is None if they could not be listed.
    history_bytes: int | None = None  # It is None if history is down, or if there is none.


class HealthCheck:
    def __init__(self, store: Store, workers: Sequence[WorkerCheck]) -> None:
        self._store = store
        self._workers = workers
        self._probing: asyncio.Task[Diagnosis] | None = None
        self._sizing: asyncio.Task[int] | None = None

    async def result(self) -> Diagnosis:
        """Callers need no key, so however many there are, they share one probe at a time."""
        if self._probing is None or self._probing.done():
            self._probing = asyncio.create_task(self._probe())
        return await asyncio.shield(self._probing)

    async def respond(self) -> Response:
        fault, workers, history_bytes = await self.result()
        if fault:
            return ProblemResponse(fault)
        cause = "The queue is unavailable" if workers is None else "No worker is alive"
        warnings = [] if workers else [f"{cause}, so actions are stored and then wait."]
        if self._store.history and history_bytes is None:
            warnings.append(
                "History is unavailable, so nothing is copied, and what needs it is refused."
            )
        count = None if workers is None else len(workers)
        return answer(Health(status="ok", workers=count, warnings=warnings))

    async def _probe(self) -> Diagnosis:
        diagnosis, size = await asyncio.gather(self._probe_store(), self._history_bytes())
        return diagnosis._replace(history_bytes=size)

    async def _history_bytes(self) -> int | None:
        """A history that is silent is asked once, however many probes then wait for it."""
        if (history := self._store.history) is None:
            return None
        if self._sizing is None or self._sizing.done():
            self._sizing = asyncio.create_task(history.read(lambda sql: sql.size()))
        try:
            return await unless_down(self._sizing)
        except StoreError:  # A newer release has changed its tables.
            return None

    async def _probe_store(self) -> Diagnosis:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._try_store()
                faults = [fault for check in self._workers if (fault := await check(self._store))]
        except TimeoutError:
            silence = f"The store gave no answer within {_PATIENCE_SECONDS}s."
            return Diagnosis(StoreUnavailable(silence))
        except StoreError as error:
            return Diagnosis(error)
        workers = None
        with suppress(TimeoutError):
            workers = await asyncio.wait_for(live_workers(self._store), _PATIENCE_SECONDS)
        if workers is None and self._workers:
            faults.append("The queue is unavailable, so no work can be taken.")
        return Diagnosis(WorkerDown(" ".join(faults)) if faults else None, workers)

    async def _try_store(self) -> None:
        connection = self._store.connection
        # It writes, since a store that is full, read-only or out of disk still answers reads.
        await connection.call("SET", _PROBE_KEY, 1, "PX", 1_000)
        if len(shards := await connection.primaries()) > 1:
            for shard in shards:
                await connection.call("PING", on=shard)
