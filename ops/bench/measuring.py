"""Takes measurements in alternation, and prints each against its target."""

import statistics
import time
from collections.abc import Callable

_PATIENCE_SECONDS = 300


def wait_until(done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError("The benchmark's work did not finish.")
        time.sleep(0.005)


def rate(count: int, work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return count / (time.perf_counter() - started)


def idle_p50_ms(once: Callable[[], object], times: int = 60) -> float:
    samples = []
    for _ in range(times):
        time.sleep(0.03)  # So that the workers are idle again.
        samples.append(1_000 / rate(1, once))
    return statistics.median(samples)


class Report:
    def __init__(self, rounds: int) -> None:
        self._rounds = rounds

    def measure(self, title: str, unit: str, sides: dict[str, Callable[[], float]]) -> list[float]:
        """The median of each side. They take turns, so that noise falls on all alike."""
        samples: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(self._rounds):
            for name, side in sides.items():
                samples[name].append(side())
        print(f"  {title}")
        for name, found in samples.items():
            digits = 0 if min(found) >= 100 else 1
            middle, low, high = (
                f"{figure:,.{digits}f}"
                for figure in (statistics.median(found), min(found), max(found))
            )
            print(f"    {name}: {middle} {unit} ({low} to {high})", flush=True)
        return [statistics.median(found) for found in samples.values()]

    def target(
        self,
        what: str,
        value: float,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        bound = f"at least {at_least}" if at_least is not None else f"at most {at_most}"
        print(f"    {what}: {value:,.2f}; target {bound}: {'met' if met else 'MISSED'}", flush=True)
