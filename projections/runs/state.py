"""A run's own state. It changes rarely: what changes with each action is in counters and indexes.

A run counts each dimension three times: `held` by unfinished actions, `spent` by finished ones,
and `reported` by the agent.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ...ledger.events.bodies import body_key
from ...ledger.events.envelope import Fact, Type
from ...ledger.store.indexes import index_name, member

ALL_RUNS = index_name("runs")


class RunState(NamedTuple):
    started_us: int
    limits: Mapping[str, int] = {}  # Its own, in place of the config's.
    checkpoint: str = ""  # The key of the last one's body.
    checkpoint_us: int = 0
    checkpoints: int = 0
    fallback_reason: str = ""


class UsageState(NamedTuple):
    """One report, kept so that its repeats count nothing."""

    run: str
    reported_us: int
    usage: Mapping[str, int]


class CapsuleState(NamedTuple):
    status: str


def run_subject(run: str) -> str:
    return f"run:{run}"


def run_line(run: str, dimension: str) -> str:
    """No budget's id starts with "@"."""
    return f"@{run}:{dimension}"


def run_counters(run: str, dimension: str) -> tuple[str, str, str]:
    name = run_line(run, dimension)
    return f"held:{name}", f"spent:{name}", f"reported:{name}"


def evolve(run: RunState | None, fact: Fact) -> RunState:
    data = fact.data
    if fact.type == Type.RUN_STARTED:
        return RunState(data["time"], data.get("limits", {}))
    if run is None:
        raise ValueError("the run has not started")
    if fact.type == Type.RUN_LIMITED:
        return run._replace(limits={**run.limits, **data["limits"]})
    if fact.type == Type.RUN_FELL_BACK:
        return run._replace(fallback_reason=run.fallback_reason or data["reason"])
    return run._replace(
        checkpoint=body_key(fact.body_digest),
        checkpoint_us=data["time"],
        checkpoints=run.checkpoints + 1,
    )


def members(run_id: str, run: RunState) -> list[str]:
    return [member(ALL_RUNS, run.started_us, run_id)]


def evolve_usage(_usage: UsageState | None, fact: Fact) -> UsageState:
    return UsageState(fact.data["run"], fact.data["time"], fact.data["usage"])


def token_index(run: str) -> str:
    """Items start with the tokens reported, in millionths."""
    return index_name("tokens", run)


def usage_members(report: str, usage: UsageState) -> list[str]:
    tokens = sum(usage.usage.get(name, 0) for name in ("fresh_input_tokens", "output_tokens"))
    rest = f"{tokens} {report}"
    return [member(token_index(usage.run), usage.reported_us, rest)] if tokens else []


def evolve_capsule(_capsule: CapsuleState | None, fact: Fact) -> CapsuleState:
    return CapsuleState(fact.data["status"])
