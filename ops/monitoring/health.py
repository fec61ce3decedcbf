"""`/healthz`: whether this process can do its job now."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from http import HTTPStatus
from typing import Final, Literal

from starlette.responses import Response

from ...ledger.errors import StoreError, StoreUnavailable
from ...ledger.storage import Store
from ...producers.api.messages import answer
from ...producers.api.problems import MEDIA_TYPE, Problem, ProblemResponse
from ...projections.queries.records import Record
from .presence import live_workers

# Says what is wrong with one of this process's workers, if anything is.
WorkerCheck = Callable[[Store], Awaitable[str | None]]

_PROBE_KEY: Final = "cf:health"
_PATIENCE_SECONDS = 5


class Health(Record):
    """`workers` counts the live ones on the whole store, and is null if the queue is down."""

    status: Literal["ok"]
    workers: int | None
    warnings: list[str]


class WorkerDown(Exception):
    pass


class HealthCheck:
    def __init__(self, store: Store, workers: Sequence[WorkerCheck]) -> None:
        self._store = store
        self._workers = workers
        self._probing: asyncio.Task[Health | Exception] | None = None

    async def result(self) -> Health | Exception:
        """Callers need no key, so however many there are, they share one probe at a time."""
        if self._probing is None or self._probing.done():
            self._probing = asyncio.create_task(self._probe())
        return await asyncio.shield(self._probing)

    async def respond(self) -> Response:
        result = await self.result()
        if isinstance(result, Health):
            return answer(result)
        if not isinstance(result, WorkerDown):
            return ProblemResponse(result)
        status = HTTPStatus.SERVICE_UNAVAILABLE
        problem = Problem(
            title=status.phrase, status=status, code="worker_down", detail=str(result)
        )
        return Response(problem.model_dump_json(), status, {"Retry-After": "1"}, MEDIA_TYPE)

    async def _probe(self) -> Health | Exception:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._try_store()
                faults = [fault for check in self._workers if (fault := await check(self._store))]
        except TimeoutError:
            return StoreUnavailable(f"The store gave no answer within {_PATIENCE_SECONDS}s.")
        except StoreError as error:
            return error
        workers = await self._count_workers()
        if workers is None and self._workers:
            faults.append("The queue is unavailable, so no work can be taken.")
        if faults:
            return WorkerDown(" ".join(faults))
        warnings = {
            None: ["The queue is unavailable, so actions are stored and then wait."],
            0: ["No worker is alive, so actions are stored and then wait."],
        }
        return Health(status="ok", workers=workers, warnings=warnings.get(workers, []))

    async def _try_store(self) -> None:
        connection = self._store.connection
        # A write, since a store that is full, read-only or out of disk still answers reads.
        await connection.call("SET", _PROBE_KEY, 1, "PX", 1_000)
        if len(shards := await connection.primaries()) > 1:
            for shard in shards:
                await connection.call("PING", on=shard)

    async def _count_workers(self) -> int | None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return len(await live_workers(self._store))
        except (StoreError, TimeoutError):
            return None
