"""The `work` command, which runs one worker process."""

import os
from contextlib import AsyncExitStack
from typing import Annotated

from ...workers.loop.worker_loop import WorkerLoop
from ..output import logs
from ..output.terminal import notice
from ..processes import on_stop_signal
from .inputs import DEFAULT_HOST, Host, LogFormat, option
from .invocation import Invocation


async def work(
    invocation: Invocation,
    concurrency: Annotated[
        int | None, option("Actions at once. Else workers.concurrency.", min=1)
    ] = None,
    host: Host = DEFAULT_HOST,
    port: Annotated[
        int | None, option("Serve /healthz and /metrics here.", min=0, max=65_535)
    ] = None,
    log: LogFormat = None,
) -> None:
    """Run one worker, for every tenant. SIGTERM or Ctrl-C drains it."""
    config, log_format = invocation.config(required=True), logs.chosen_format(log)
    async with AsyncExitStack() as exits:
        if port is not None:  # A worker with no port need not load the web framework.
            from ..http.server import listen, url_of
            from ..monitoring.worker_port import worker_port

            listener = exits.enter_context(listen(host, port))
        logs.begin(log_format, config.environment.redact_secrets)
        ledger = await exits.enter_async_context(invocation.ledger())
        worker = WorkerLoop(ledger, concurrency)

        def stop() -> None:
            notice(f"Worker {worker.name} is finishing what it has in hand.")
            worker.stop()

        on_stop_signal(stop)
        names = list(worker.dispatchers)
        record = {"worker": worker.name, "pid": os.getpid(), "capabilities": names}
        if port is not None:
            answering = worker_port(listener, config, invocation.url, worker)
            await exits.enter_async_context(answering)
            record["url"] = url = url_of(listener)
            notice(f"Worker {worker.name} answers at {url}/healthz and {url}/metrics.")
        invocation.out.result(record)
        notice(f"Worker {worker.name} is ready for: {', '.join(names) or 'no capability'}.")
        await worker.run()
