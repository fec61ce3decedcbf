"""The watchdog: has a run gone too long, or done too much, without a receipt?

It is worked out from the newest items of three indexes, so no action writes to its run.
"""

from collections.abc import Callable, Sequence
from typing import Final, Literal, NamedTuple

from ...ledger.config.runs import Watchdog
from ...ledger.formats.units import format_duration, from_millionths
from ...ledger.store.indexes import Item
from .state import RunState, actions_index, receipts_index, token_index

Verdict = Literal["CONTINUE", "WARN", "CHECKPOINT_AND_STOP"]
Latest = Callable[[str, int], Sequence[Item]]

FEW_REPORTS: Final = 8
MANY_REPORTS: Final = 4_096


class WatchdogFinding(NamedTuple):
    verdict: Verdict
    cause: str
    progress_us: int  # The time of the last receipt, or 0.


def indexes(run_id: str, policy: Watchdog, reports: int = FEW_REPORTS) -> dict[str, int]:
    """Says how many of each index's newest items `judge` reads."""
    return {
        receipts_index(run_id): 1,
        actions_index(run_id): policy.actions + 1,
        token_index(run_id): reports,
    }


def judge(
    latest: Latest, run_id: str, run: RunState, policy: Watchdog, now_us: int, *, asking: int = 0
) -> WatchdogFinding:
    """`asking` is 1 for an action that is being admitted, and so is not yet in the index."""
    proofs = latest(receipts_index(run_id), 1)
    progress_us = proofs[0].time_us if proofs else 0
    idle_us = now_us - (progress_us or run.started_us)
    recent = latest(actions_index(run_id), policy.actions + 1)
    if asking + sum(item.time_us > progress_us for item in recent) > policy.actions:
        cause = f"more than {policy.actions} actions"
    elif _tokens_since(latest, run_id, progress_us) > policy.tokens:
        cause = f"more than {from_millionths(policy.tokens)} tokens"
    elif idle_us >= policy.stop_after_us:
        cause = f"{format_duration(policy.stop_after_us)} or more"
    elif idle_us >= policy.warn_after_us:
        cause = f"{format_duration(policy.warn_after_us)} or more"
        return WatchdogFinding("WARN", cause, progress_us)
    else:
        return WatchdogFinding("CONTINUE", "", progress_us)
    return WatchdogFinding("CHECKPOINT_AND_STOP", cause, progress_us)


def _tokens_since(latest: Latest, run_id: str, since_us: int) -> int:
    reports = latest(token_index(run_id), FEW_REPORTS)
    if len(reports) == FEW_REPORTS and reports[-1].time_us > since_us:
        reports = latest(token_index(run_id), MANY_REPORTS)
    return sum(int(item.rest.partition(" ")[0]) for item in reports if item.time_us > since_us)


def advice(finding: WatchdogFinding) -> str:
    what_now = (
        "Check that it is getting somewhere"
        if finding.verdict == "WARN"
        else "Write a checkpoint and stop"
    )
    return f"{finding.verdict}: the run has gone {finding.cause} without a receipt. {what_now}."
