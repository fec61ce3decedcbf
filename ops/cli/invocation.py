"""One run of a command: its shared options, and the config and store that they name."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Annotated, Any

import typer

from ...ledger.config.file import load_config
from ...ledger.config.schema import Config
from ...producers.actions.notifications import NotifyingLedger
from ...producers.client.async_client import default_tenant
from ...projections.ledger import Ledger, TenantLedger
from ..output.terminal import Output


def _shared(flag: str, help_: str) -> Any:
    return typer.Option(flag, help=help_, rich_help_panel="Every command")


class Invocation:
    def __init__(
        self,
        config: Annotated[
            str | None, _shared("--config", "Else COUNTERFOIL_CONFIG, else ./counterfoil.yaml.")
        ] = None,
        url: Annotated[
            str | None, _shared("--url", "Else COUNTERFOIL_URL, else the embedded store.")
        ] = None,
        tenant: Annotated[
            str | None, _shared("--tenant", "Else COUNTERFOIL_TENANT, else `default`.")
        ] = None,
        json: Annotated[bool, _shared("--json", "One record a line, in place of tables.")] = False,
    ) -> None:
        self.out = Output(json=json)
        self.config_file = config
        self.url = url
        self.tenant = default_tenant(tenant)
        self.tenant_was_named = bool(tenant or os.environ.get("COUNTERFOIL_TENANT", "").strip())
        self._config: Config | None = None

    def config(self, *, required: bool = False) -> Config:
        if self._config is None:
            self._config = load_config(self.config_file, required=required)
        return self._config

    @asynccontextmanager
    async def ledger(self) -> AsyncIterator[Ledger]:
        ledger = await NotifyingLedger.open(self.config(), self.url)
        try:
            yield ledger
        finally:
            await ledger.close()

    @asynccontextmanager
    async def tenant_ledger(self) -> AsyncIterator[TenantLedger]:
        async with self.ledger() as ledger:
            yield ledger.tenant(self.tenant)

    async def tenants(self, ledger: Ledger, every: bool) -> list[TenantLedger]:
        names = await ledger.store.tenants(rescan=True) if every else [self.tenant]
        return [ledger.tenant(name) for name in names]


def on_stop_signal(stop: Callable[[], None]) -> None:
    """The first SIGTERM or Ctrl-C calls `stop`. A second Ctrl-C ends the process at once."""
    asked = False

    def handle(number: signal.Signals) -> None:
        nonlocal asked
        if asked and number == signal.SIGINT:
            os._exit(128 + number)
        asked = True
        stop()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, handle, number)


async def until_stopped(*work: Coroutine[Any, Any, object]) -> None:
    """Runs endless work until a stop signal comes, or a part of it ends."""
    stopping = asyncio.Event()
    on_stop_signal(stopping.set)
    tasks = [asyncio.create_task(part) for part in (*work, stopping.wait())]
    done, rest = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in rest:
        task.cancel()
    await asyncio.gather(*rest, return_exceptions=True)
    for task in done:
        task.result()
