"""`work`: one worker process."""

import os

from ..workers.worker import WorkerLoop
from .invocation import Invocation, on_stop_signal
from .terminal import notice


async def work_until_stopped(invocation: Invocation, concurrency: int | None) -> None:
    invocation.config(required=True)
    async with invocation.ledger() as ledger:
        worker = WorkerLoop(ledger, concurrency)

        def stop() -> None:
            notice(f"Worker {worker.name} is finishing what it has in hand.")
            worker.stop()

        on_stop_signal(stop)
        names = list(worker.drains)
        invocation.out.result({"worker": worker.name, "pid": os.getpid(), "capabilities": names})
        notice(f"Worker {worker.name} is ready for: {', '.join(names) or 'no capability'}.")
        await worker.run()
