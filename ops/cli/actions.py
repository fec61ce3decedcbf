"""The `submit` and `execute` commands, which take a user's file of actions."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from ...ledger.errors import InputError, StoreError
from ...ledger.formats.units import SECOND, parse_duration
from ...producers.actions import admission, gate_terms
from ...producers.actions.sheets import requests_in_sheet
from ...producers.actions.validation import validate
from ...producers.refusals import Refused
from ...producers.requests import Request, parse_request
from ...producers.runs.packets import Packet, is_packet, read_packet, request_for, result_packet
from ...projections.ledger import TenantLedger
from ...projections.queries.actions import await_states, get_actions
from ...projections.queries.records import Action
from ..output.terminal import Output, notice
from ..processes import on_stop_signal
from .inputs import argument, option, require_records
from .invocation import Invocation

_BATCH_SIZE = 2_000
_MAX_ROWS = 200
_NEXT_STEPS = {
    "awaiting_approval": "Decide with `counterfoil approve ID` or `counterfoil deny ID`.",
    "unknown": "Find out what happened, then `counterfoil resolve ID succeeded|failed --note ...`.",
}

File = Annotated[str, argument("JSON, JSON Lines, YAML or CSV; - for standard input.")]
SheetOf = Annotated[str | None, option("Read FILE as CSV, each row an action of this.", "C")]
NotBefore = Annotated[
    str | None, option("A time or a duration, for each action that gives none.", "WHEN")
]
After = Annotated[list[str] | None, option("Each action also follows this one. Repeatable.", "ID")]


def _with_flags(
    requests: list[Request], not_before: str | None, after: list[str] | None
) -> list[Request]:
    if not_before is None and not after:
        return requests
    try:  # A mistake in a flag would otherwise be logged as a refusal of every action.
        gate_terms.asked_in(Request("", {}, not_before=not_before, after=tuple(after or ())))
    except Refused as refusal:
        raise InputError(f"{refusal.args[1]} Nothing was submitted.") from None
    return [
        one._replace(
            not_before=not_before if one.not_before is None else one.not_before,
            after=(*one.after, *(id_ for id_ in after or () if id_ != one.action_id)),
        )
        for one in requests
    ]


def _read_requests(
    invocation: Invocation, file: str, capability: str | None
) -> tuple[list[Request], dict[int, Packet]]:
    """Returns the file's requests, and the task packets among them by their place in the file."""
    config, suffix = invocation.config(required=True), Path(file).suffix.lower()
    if capability is not None:
        if suffix in (".json", ".jsonl", ".ndjson", ".yaml", ".yml"):
            raise InputError(f"--capability is for CSV. In {file}, each action names its own.")
        return requests_in_sheet(file, capability, invocation.tenant, config), {}
    try:
        return _read_records(file)
    except InputError:
        if suffix not in (".csv", ".tsv", ".xlsx", ".xls", ".ods"):
            raise
        raise InputError(
            f"{file} is a spreadsheet. Save it as CSV, if it is not, and say with --capability "
            "what its rows ask for."
        ) from None


def _read_records(file: str) -> tuple[list[Request], dict[int, Packet]]:
    example = '{"action_id": "...", "capability": "...", "args": {}}'
    records = require_records(file, f"there is no action in it. Write one a line, like {example}.")
    packets = {n: read_packet(value) for n, (value, _) in enumerate(records) if is_packet(value)}
    requests = [
        request_for(packets[n]) if n in packets else parse_request(value, where)
        for n, (value, where) in enumerate(records)
    ]
    return requests, packets


async def _submit(out: Output, tenant: TenantLedger, requests: Sequence[Request]) -> list[Action]:
    answers: list[Action] = []
    config, builds = tenant.config, tenant.ledger.builds
    with out.progress("Submitting") as progress:
        for start in range(0, len(requests), _BATCH_SIZE):
            batch = requests[start : start + _BATCH_SIZE]
            validated = [validate(request, tenant.name, config, builds) for request in batch]
            answers += await admission.submit(tenant, validated, "client")
            progress(len(answers), len(requests))
    return answers


async def submit(
    invocation: Invocation,
    file: File,
    capability: SheetOf = None,
    not_before: NotBefore = None,
    after: After = None,
) -> bool:
    """Submit a file of actions, for workers to perform."""
    requests, _ = _read_requests(invocation, file, capability)
    requests = _with_flags(requests, not_before, after)
    async with invocation.tenant_ledger() as tenant:
        answers = await _submit(invocation.out, tenant, requests)
        _show(invocation.out, answers)
        await _suggest_a_worker(invocation.out, tenant, answers)
    return all(action.status != "refused" for action in answers)


async def execute(
    invocation: Invocation,
    file: File,
    timeout: Annotated[str | None, option("Stop waiting after this, such as 2m.")] = None,
    capability: SheetOf = None,
    not_before: NotBefore = None,
    after: After = None,
) -> bool:
    """Submit a file of actions, work, and wait until each is final or needs a person."""
    seconds = None if timeout is None else parse_duration(timeout) / SECOND
    requests, packets = _read_requests(invocation, file, capability)
    requests = _with_flags(requests, not_before, after)
    async with invocation.tenant_ledger() as tenant:
        answers = await _submit(invocation.out, tenant, requests)
        if open_ids := list({action.action_id: 0 for action in answers if not action.final}):
            await _work(invocation.out, tenant, open_ids, seconds)
            latest = {action.action_id: action for action in await get_actions(tenant, open_ids)}
            answers = [_brought_up_to_date(action, latest) for action in answers]
        if packets:
            _show_with_packets(invocation.out, answers, packets)
        else:
            _show(invocation.out, answers)
            await _suggest_a_worker(invocation.out, tenant, answers)
    return all(action.status == "succeeded" for action in answers)


async def _suggest_a_worker(out: Output, tenant: TenantLedger, answers: Sequence[Action]) -> None:
    if out.json:
        return
    queued = {action.capability for action in answers if action.status == "queued"}
    workers_for = tenant.ledger.store.tokens.workers_for
    with suppress(StoreError):  # The actions are stored, even if the queue is down.
        if not all(await asyncio.gather(*(workers_for(name, tenant.name) for name in queued))):
            out.say("`counterfoil work` performs what is queued.")


def _brought_up_to_date(answer: Action, latest: dict[str, Action]) -> Action:
    if answer.final:
        return answer
    action = latest[answer.action_id]
    return action.model_copy(update={"replayed": True}) if answer.replayed else action


async def _work(out: Output, tenant: TenantLedger, ids: list[str], seconds: float | None) -> None:
    """Runs a worker until each action is final or needs a person, time is up, or Ctrl-C comes."""
    from ...workers.loop.worker_loop import WorkerLoop

    worker = WorkerLoop(tenant.ledger)
    on_stop_signal(worker.stop)
    with out.progress("Working") as progress:
        working = asyncio.create_task(worker.run(wait_for_late_results=False))
        waiting = asyncio.create_task(
            await_states(tenant, ids, seconds, stop_for_person=True, progress=progress, tell=notice)
        )
        await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
        worker.stop()
        await working
        if waiting.done() and not waiting.cancelled():
            waiting.result()


def _show_with_packets(out: Output, answers: Sequence[Action], packets: dict[int, Packet]) -> None:
    """A task packet is answered with a result packet, with or without --json."""
    for place, action in enumerate(answers):
        if place in packets:
            result = result_packet(packets[place], action)
            out.result(result, json.dumps(result, indent=2))
        else:
            out.records([action])


def _show(out: Output, answers: Sequence[Action]) -> None:
    shown = list(answers)
    if not out.json and len(shown) > _MAX_ROWS:
        shown = [a for a in answers if a.status not in ("succeeded", "queued")][:_MAX_ROWS]
    out.records(shown)
    counts = Counter(action.status for action in answers)
    summary = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    hidden = " (--json shows every one)" if len(shown) < len(answers) else ""
    out.say(f"\n{summary}{hidden}", "bold")
    held = Counter(action.held_by for action in answers if action.held_by)
    if held:
        out.say(f"Held: {', '.join(f'{count} by {gate}' for gate, count in held.most_common())}.")
    if "pause" in held:
        out.say("`counterfoil get pauses` shows the pauses, and `counterfoil resume` lifts one.")
    for status, next_step in _NEXT_STEPS.items():
        if status in counts:
            out.say(next_step)
