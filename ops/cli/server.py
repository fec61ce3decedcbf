"""The `serve` and `up` commands, which run the API and the console. `up` adds workers."""

import asyncio
import gc
import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from ...ledger.config.schema import Config
from ...ledger.storage import Store
from ...producers.actions.decisions import login_name
from ...producers.api_keys import create_key, list_keys
from ...projections.ledger import Ledger, TenantLedger
from ...workers.loop.stand_in import StandIn
from ..api_server import ApiServer
from ..http.limits import allow_more_open_files
from ..http.server import listen
from ..output import logs
from ..output.terminal import notice
from ..processes import on_stop_signal
from .inputs import DEFAULT_HOST, Host, LogFormat, option
from .invocation import Invocation
from .supervisor import SupervisedWorker

if TYPE_CHECKING:
    from ...workers.loop.worker_loop import WorkerLoop

DEFAULT_PORT = 8450

_Worker: TypeAlias = "SupervisedWorker | WorkerLoop"
Port = Annotated[int, option("0 takes any free port.", min=0, max=65_535)]


async def serve(
    invocation: Invocation,
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    log: LogFormat = None,
) -> None:
    """Run the HTTP API and the console, with no worker, for every tenant."""
    config, log_format = invocation.config(), logs.chosen_format(log)
    allow_more_open_files()
    with listen(host, port) as listener:
        _begin_log(config, log_format)
        async with invocation.ledger() as ledger:
            await _run(invocation, ledger, ApiServer(ledger, listener), [], {})


async def up(
    invocation: Invocation,
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    workers: Annotated[int, option("Worker processes.", min=0, max=256)] = 1,
    log: LogFormat = None,
) -> None:
    """Run the store, the API, the console and workers together, until Ctrl-C."""
    config, log_format = invocation.config(), logs.chosen_format(log)
    allow_more_open_files()
    with listen(host, port) as listener:
        if config.path is None:
            await invocation.config_with_tools()  # It asks for a config unless there are tools.
            workers = 0  # Only the program that declares a tool performs it.
        _begin_log(config, log_format)
        async with invocation.ledger() as ledger:
            pool = _workers(invocation, ledger, workers, log_format)
            checks = [partial(_fault, number, w) for number, w in enumerate(pool, 1)]
            server = ApiServer(ledger, listener, checks)
            key = await _first_key(ledger.tenant(invocation.tenant))
            more = {"tenant": invocation.tenant, "workers": workers, "key": key}
            await _run(invocation, ledger, server, pool, more)


def _begin_log(config: Config, log_format: str) -> None:
    logs.begin(log_format, config.environment.redact_secrets)
    if config.path is None:
        notice(
            "There is no counterfoil.yaml here, so new actions and webhooks will be refused. "
            "What is in the store, such as a Toolbox's actions, can be read and decided."
        )


def _workers(invocation: Invocation, ledger: Ledger, count: int, log_format: str) -> list[_Worker]:
    if ledger.store.connection.in_memory:  # No other process can reach this store.
        from ...workers.loop.worker_loop import WorkerLoop

        return [WorkerLoop(ledger) for _ in range(count)]
    return [SupervisedWorker(invocation, number + 1, log_format) for number in range(count)]


async def _fault(number: int, worker: _Worker, store: Store) -> str | None:
    """Says why one of the workers makes `/healthz` fail, if it does."""
    if not worker.name:
        return f"Worker {number} is starting."
    if not await store.alive([worker.name]):
        return f"Worker {number} ({worker.name}) holds no lease: it is starting, or stalled."
    return None


async def _first_key(tenant: TenantLedger) -> str | None:
    """Makes an admin's key for a tenant that has never had a key.

    Revoked keys count, so that a restart does not hand out access that someone took away.
    """
    if await list_keys(tenant):
        return None
    return (await create_key(tenant, "admin", "first", login_name()))[0]


def _announce(invocation: Invocation, server: ApiServer, more: dict[str, Any]) -> None:
    out = invocation.out
    record = {"url": server.url, "pid": os.getpid(), **more}
    out.result(record, f"The console and the API are at {server.url}. Ctrl-C stops it.", "bold")
    if key := more.get("key"):
        out.say(f"The first key of tenant {invocation.tenant}, an admin's, shown only now:")
        out.say(f"\n  {key}\n")
        out.say("Give each agent its own: `counterfoil keys create --role agent --name NAME`.")


async def _run(
    invocation: Invocation,
    ledger: Ledger,
    server: ApiServer,
    workers: Sequence[_Worker],
    more: dict[str, Any],
) -> None:
    """Runs until a signal comes or any part ends, then stops the rest and waits for them."""

    def stop_all() -> None:
        server.stop()
        stand_in.stop()
        for worker in workers:
            worker.stop()

    stand_in = StandIn(ledger)
    on_stop_signal(stop_all)
    gc.freeze()  # The imported modules stay for good, so the collector need not search them.
    _announce(invocation, server, more)
    parts = [server.answer_until_stopped(), stand_in.run(), *(worker.run() for worker in workers)]
    tasks = [asyncio.create_task(part) for part in parts]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    stop_all()
    await asyncio.wait(tasks)
    for task in tasks:
        task.result()
