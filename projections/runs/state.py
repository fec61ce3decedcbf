"""A run's own state. It changes rarely: what changes with each action is in counters and indexes.

A run counts each dimension three times: `held` by unfinished actions, `spent` by finished ones,
and `reported` by the agent.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ...ledger.events.bodies import body_key
from ...ledger.events.catalogue import Type
from ...ledger.events.envelope import Fact
from ...ledger.store.indexes import index_name, member

ALL_RUNS = index_name("runs")


class RunState(NamedTuple):
    started_us: int
    limits: Mapping[str, int] = {}  # These override the config's limits.
    checkpoint: str = ""  # The key of the body that holds the latest checkpoint.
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
    """Names a run's limit as a budget's line is named. No budget's id can start with "@"."""
    return f"@{run}:{dimension}"


def run_counters(run: str, dimension: str) -> tuple[str, str, str]:
    name = run_line(run, dimension)
    return f"held:{name}", f"spent:{name}", f"reported:{name}"


def counter_prefixes(run: str | None = None) -> list[str]:
    """Gives the beginnings of the names of a run's counters, or of those of all runs."""
    line = "@" if run is None else run_line(run, "")
    return [f"{name}:{line}" for name in ("held", "spent", "reported", "undeclared")]


def run_of_counter(name: str) -> str:
    """A run's id can hold colons, but a dimension and a capability cannot."""
    return name.partition(":@")[2].rsplit(":", 2 if name.startswith("undeclared:") else 1)[0]


def evolve(run: RunState | None, fact: Fact) -> RunState:
    if started := Type.RUN_STARTED.read(fact):
        return RunState(started["time"], started.get("limits", {}))
    if run is None:
        raise ValueError("the run has not started")
    if limited := Type.RUN_LIMITED.read(fact):
        return run._replace(limits={**run.limits, **limited["limits"]})
    if fell_back := Type.RUN_FELL_BACK.read(fact):
        return run._replace(fallback_reason=run.fallback_reason or fell_back["reason"])
    return run._replace(
        checkpoint=body_key(fact.body_digest),
        checkpoint_us=Type.RUN_CHECKPOINTED.require(fact)["time"],
        checkpoints=run.checkpoints + 1,
    )


def members(run_id: str, run: RunState) -> list[str]:
    return [member(ALL_RUNS, run.started_us, run_id)]


def evolve_usage(_usage: UsageState | None, fact: Fact) -> UsageState:
    data = Type.USAGE_REPORTED.require(fact)
    return UsageState(data["run"], data["time"], data["usage"])


def actions_index(run: str) -> str:
    return index_name("r", run)


def receipts_index(run: str) -> str:
    """It holds the run's actions that succeeded, by the time of their receipt."""
    return index_name("proof", run)


def token_index(run: str) -> str:
    """It holds the run's usage reports. Each item starts with its tokens, in millionths."""
    return index_name("tokens", run)


def usage_members(report: str, usage: UsageState) -> list[str]:
    tokens = sum(usage.usage.get(name, 0) for name in ("fresh_input_tokens", "output_tokens"))
    rest = f"{tokens} {report}"
    return [member(token_index(usage.run), usage.reported_us, rest)] if tokens else []


def evolve_capsule(_capsule: CapsuleState | None, fact: Fact) -> CapsuleState:
    return CapsuleState(Type.CAPSULE_JUDGED.require(fact)["status"])
