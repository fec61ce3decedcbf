"""Imports an export, and holds every action that may have run since the export was made.

The import is built under keys of its own. So workers first see the ledger with its holds in place,
and a crash before that leaves the tenant empty.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Final, NamedTuple

from ...ledger.audit.export_reader import Manifest, verify_export
from ...ledger.audit.findings import Expected, Findings
from ...ledger.audit.pending_import import Staging
from ...ledger.audit.seals import Progress, seal
from ...ledger.errors import StoreError, StoreUnavailable
from ...ledger.events.bodies import Body
from ...ledger.events.catalogue import Noted, Type, Unsettled
from ...ledger.events.envelope import Draft
from ...ledger.storage import Store
from ...ledger.store.indexes import Range
from ...ledger.store.log import Log
from ...projections.actions import transitions
from ...projections.actions.indexes import Indexes
from ...projections.actions.state import ActionState, action_subject
from ...projections.commands import View, Wants
from ...projections.engine.rebuild import rebuild
from ...projections.engine.writer import Writer
from ...projections.queries.pages import MAX_PAGE

RESTORED: Final = "restored"

_MAY_HAVE_RUN = (
    "The ledger was restored from an export in which this was {status}. It may have happened "
    "since, and is not sent again until someone knows."
)


class Restored(NamedTuple):
    findings: Findings
    unknown: Sequence[str] = ()
    awaiting_approval: Sequence[str] = ()


class _Hold(NamedTuple):
    subject: str
    by: str

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(self.subject)

    def decide(self, view: View) -> Sequence[Draft]:
        action: ActionState = view.state(self.subject)
        asking = action.status == "awaiting_approval"
        if action.effect == "none" or not (asking or action.due_us or action.in_attempt):
            return []
        body = Body.of({"detail": _MAY_HAVE_RUN.format(status=action.status.replace("_", " "))})
        # It must go on waiting. If it became `unknown`, a person could resolve it as failed and
        # retry it, and it would then run without its approval.
        if asking:
            noted: Noted = {"origin": "operator", "says": "unclear", "reason": RESTORED}
            return [Type.EVIDENCE_NOTED.draft(self.subject, self.by, noted, body)]
        # The doubt is about the running attempt or, if none runs, the one that may have followed.
        doubted = action.attempts + (not action.in_attempt)
        data: Unsettled = {
            "time": view.now_us,
            "reason": RESTORED,
            "doubts": sorted({*action.doubts, doubted}),
            "counts": transitions.free_slot(action),
        }
        return [Type.UNKNOWN.draft(self.subject, self.by, data, body)]


async def restore(
    store: Store,
    folder: Path,
    manifest: Manifest,
    expected: Expected,
    *,
    by: str,
    hold: bool = True,
    progress: Progress | None = None,
) -> Restored:
    """An export with any problem leaves the store as it was."""

    def stage(number: int) -> Progress | None:
        return progress and (lambda done, total: progress((number * total + done) // 3, total))

    log = store.log(manifest.tenant)
    async with Staging(log, manifest.people_key) as staging:
        findings = await verify_export(folder, expected, stage(0), staging.keep)
        if findings.problems:
            return Restored(findings)
        await rebuild(staging.log, progress=stage(1))
        await staging.renew()
        held = await _hold_all(staging.log, by) if hold else {}
        await staging.publish()
    await store.add_tenant(log.tenant)
    try:
        await seal(log, store.seal_key, take_over=True, progress=stage(2))
    except StoreUnavailable:
        raise
    except StoreError as error:
        findings.warnings.append(str(error))
    return Restored(findings, held.get(Type.UNKNOWN, ()), held.get(Type.EVIDENCE_NOTED, ()))


async def _at_once(operation: Callable[[], Awaitable[Any]]) -> Any:
    return await operation()


async def _nothing() -> None:
    pass


async def _hold_all(log: Log, by: str) -> dict[str, list[str]]:
    """Returns the ids of the actions that it held, by the type of the event that holds them."""
    writer = Writer(
        log,
        persevere=_at_once,
        on_first_commit=_nothing,
        announce=lambda _landed: None,
        announcement_follows=lambda: False,
        preamble=lambda: None,
    )
    held: dict[str, list[str]] = {}
    try:
        for status in ("unknown", "running", "queued", "awaiting_approval"):
            page = Range(Indexes.status(status), MAX_PAGE)
            while items := (await log.read(ranges=[page])).ranges[0]:
                holds = [writer.run(_Hold(action_subject(item.rest), by)) for item in items]
                for item, decided in zip(items, await asyncio.gather(*holds), strict=True):
                    for event in decided.events:
                        held.setdefault(event.type, []).append(item.rest)
                page = page._replace(after=items[-1].cursor)
    finally:
        await writer.close()
    return held
