"""How quickly an operator can stop a backlog."""

import subprocess
from contextlib import ExitStack

from ..processes import command_line
from .measurements import BenchReport, milliseconds
from .systems import TENANT, Ours


def run(report: BenchReport, exits: ExitStack) -> None:
    count, ours = report.size(10_000), Ours(exits)
    store = ("--config", str(ours.config), "--url", ours.server.url, "--tenant", TENANT)
    command = command_line("cancel", "--capability", "nothing", "--yes", *store)

    def cancel() -> float:
        ours.submit(count, "nothing")
        taken = milliseconds(lambda: subprocess.run(command, check=True, capture_output=True))
        if left := ours.count("queued"):
            raise RuntimeError(f"{left} actions were not cancelled.")
        return taken / 1_000

    title = f"`cancel` of {count:,} queued actions by a filter, from start to exit"
    (seconds,) = report.measure(title, "s", {"cancel": cancel})
    report.target("s", seconds, at_most=10)
