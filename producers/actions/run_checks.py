"""What admission asks of an action's run: its limits, its loops and its watchdog."""

from collections.abc import Mapping
from typing import NamedTuple

from ...ledger.config.models import ROUTE
from ...ledger.config.runs import RunSettings
from ...ledger.events.catalogue import Type
from ...ledger.events.envelope import Draft
from ...ledger.formats.units import ONE
from ...projections.actions.indexes import Indexes
from ...projections.commands import View, Wants
from ...projections.runs import limits as run_limits
from ...projections.runs import watchdog
from ...projections.runs.limits import CALLS
from ...projections.runs.state import RunState, receipts_index, run_subject
from ..refusals import Refusal
from .repeats import sightings
from .validation import Validated


class RunFindings(NamedTuple):
    events: list[Draft]  # The run's own events, which go ahead of the action's.
    refusal: Refusal | None
    counts: dict[str, int]  # What the action adds to the run's counters if it is admitted.
    warnings: list[str]
    watchdog: str = ""
    fingerprint: str = ""
    loop: bool = False


def opened(
    view: View, run_id: str, actor: str, limits: Mapping[str, int] = {}
) -> tuple[RunState, list[Draft]]:
    """Starts the run if it is new. A request can set its limits or lower them, never raise them."""
    subject = run_subject(run_id)
    run: RunState | None = view.state(subject)
    if run is None:
        started = Type.RUN_STARTED.draft(
            subject, actor, {"time": view.now_us, "limits": dict(limits)}
        )
        return RunState(view.now_us, limits), [started]
    lower = {
        name: n for name, n in limits.items() if name not in run.limits or n < run.limits[name]
    }
    if not lower:
        return run, []
    event = Type.RUN_LIMITED.draft(subject, actor, {"limits": lower})
    return run._replace(limits={**run.limits, **lower}), [event]


def want(wants: Wants, validated: Validated, settings: RunSettings) -> None:
    if validated.fingerprint:
        wants.counter(sightings(validated.fingerprint))
    if validated.run_limits:
        run_limits.want(wants, validated.run, validated.run_limits)
    want_run(wants, validated.run, settings)


def want_run(wants: Wants, run_id: str, settings: RunSettings) -> None:
    if receipts_index(run_id) in wants.indexes:
        return  # Another action of this batch has already asked for the same loads.
    wants.state(run_subject(run_id))
    run_limits.want(wants, run_id, settings.limits)
    for index, most in watchdog.indexes(run_id, settings.watchdog).items():
        wants.latest(index, most)


def check(
    view: View, validated: Validated, cost: Mapping[str, int], settings: RunSettings, actor: str
) -> RunFindings:
    run_id = validated.run
    run, events = opened(view, run_id, actor, validated.run_limits)
    limits = run_limits.limits_of(run, settings.limits)
    finding = watchdog.judge(view.latest, run_id, run, settings.watchdog, view.now_us, asking=1)
    found = RunFindings(events, validated.refusal, {}, [], finding.verdict)
    if validated.refusal:
        return found
    # A routing call spends from its run, but the agent did not make it. So it is no tool call, and
    # neither the watchdog nor the check for loops judges it.
    by_agent = validated.capability_id != ROUTE
    asked = {**cost, CALLS: ONE} if by_agent else cost
    if shortfall := run_limits.shortfall(view, run_id, run, limits, asked, validated.capability_id):
        return found._replace(refusal=Refusal("budget_exceeded", shortfall))
    if not by_agent:
        return found._replace(counts=run_limits.hold(run_id, cost))
    if finding.verdict == "CHECKPOINT_AND_STOP" and settings.watchdog.enforce:
        return found._replace(refusal=Refusal("watchdog_stop", watchdog.advice(finding)))
    if validated.fingerprint:
        if settings.loops.then != "ignore" and (
            warning := _loop_warning(view, validated, settings)
        ):
            if settings.loops.then == "refuse":
                return found._replace(refusal=Refusal("loop_detected", warning))
            found.warnings.append(warning)
            found = found._replace(loop=True)
        found = found._replace(fingerprint=validated.fingerprint)
        found.counts[sightings(validated.fingerprint)] = 1
    if limits:
        used = run_limits.used(view, run_id, run, limits)
        used = {name: n + (ONE if name == CALLS else cost.get(name, 0)) for name, n in used.items()}
        level, advice = run_limits.standing(used, limits)
        if level != "NORMAL":
            found.warnings.append(f"The run's budget is at level {level}: {advice}.")
    found.counts.update(run_limits.hold(run_id, cost) | run_limits.one_call(run_id))
    return found


def _loop_warning(view: View, validated: Validated, settings: RunSettings) -> str | None:
    """The commit does not check the read of an index, so it checks the counter of its items."""
    loops, counter = settings.loops, sightings(validated.fingerprint)
    if view.fits(1, loops.repeats, counter):
        return None
    view.fits(0, view.count(counter), counter)
    latest = view.latest(Indexes.alike(validated.fingerprint), loops.repeats + 100)
    repeats = sum(item.time_us > view.now_us - loops.window_us for item in latest)
    if repeats < loops.repeats:
        return None
    return (
        f"Repeated tool call detected ({repeats + 1}x with identical arguments): "
        f"{validated.capability_id}. Consider a different approach instead of repeating this call."
    )
