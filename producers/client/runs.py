"""What a client can say of runs and of the cache."""

from collections.abc import Mapping
from typing import Any

from ...projections.queries.records import Admission, Run
from ..actions import cache
from ..requests import as_id
from ..runs import capsule_admission, reports
from .base import Connected


class Governing(Connected):
    async def report_usage(self, run: str, usage: Mapping[str, float], *, report_id: str) -> Run:
        """Adds what the agent used since its last report. A repeated `report_id` counts once."""
        return await reports.report_usage(await self._open(), run, usage, report_id, self._actor)

    async def checkpoint(self, run: str, checkpoint: Mapping[str, Any]) -> Run:
        """Records where a run is, for whoever takes it up. It does not count as progress."""
        return await reports.write_checkpoint(await self._open(), run, checkpoint, self._actor)

    async def limit_run(self, run: str, limits: Mapping[str, float]) -> Run:
        """Gives a run limits of its own, higher or lower than the config's."""
        return await reports.limit_run(await self._open(), run, limits, self._actor)

    async def admit(self, capsule: Mapping[str, Any], *, run: str | None = None) -> Admission:
        """With a run, its budget and the cache are weighed too, and the verdict is logged."""
        if run is None:
            return capsule_admission.admit_alone(capsule)
        return await capsule_admission.admit(await self._open(), capsule, run, self._actor)

    async def invalidate(
        self,
        capability: str,
        args: Mapping[str, Any] | None = None,
        *,
        dependencies: Mapping[str, Any] | None = None,
    ) -> None:
        """Forgets the cached result for these args or, with none, all of the capability's."""
        tenant, capability = await self._open(), as_id(capability, "capability")
        await cache.invalidate(tenant, capability, args, dependencies, self._actor)
