"""A client's config, tenant and connection."""

import asyncio
import os
from typing import Self

from ...ledger.config.file import load_config
from ...ledger.config.handlers import Builds
from ...ledger.config.schema import Config
from ...ledger.errors import InputError, StoreError
from ...ledger.formats import values
from ...ledger.formats.names import checked_tenant
from ...projections.ledger import Ledger, TenantLedger
from ..actions.notifications import NotifyingLedger
from ..requests import as_id


def default_tenant(tenant: str | None) -> str:
    return checked_tenant(tenant or os.environ.get("COUNTERFOIL_TENANT", "").strip() or "default")


class Connected:
    def __init__(
        self,
        config: str | os.PathLike[str] | Config | None = None,
        url: str | None = None,
        tenant: str | None = None,
        *,
        actor: str = "client",
    ) -> None:
        if problem := values.id_problem(actor := as_id(actor, "actor"), "actor"):
            raise InputError(problem)
        self.tenant = default_tenant(tenant)
        self._config = load_config(config)
        self._builds = Builds(self._config.folder)
        self._url = url
        self._actor = actor
        self._closed = False
        self._ledger: Ledger | None = None
        self._opening = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._closed = True
        async with self._opening:
            ledger, self._ledger = self._ledger, None
            if ledger is not None:
                await ledger.close()

    async def _open(self) -> TenantLedger:
        if self._ledger is None:
            async with self._opening:
                if self._closed:
                    raise StoreError("This client is closed. Make a new one.")
                if self._ledger is None:
                    self._ledger = await NotifyingLedger.open(self._config, self._url, self._builds)
        return self._ledger.tenant(self.tenant)

    def _forget_parent(self) -> None:
        """After a fork: the connections and their loop belong to the parent."""
        self._ledger, self._opening = None, asyncio.Lock()
