"""Deletes the bodies of an action, a call, a person or a run, wherever they are kept."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...ledger.audit import body_files
from ...ledger.events.bodies import body_key
from ...ledger.events.catalogue import BodiesErased, Type
from ...ledger.events.envelope import Draft, Entry
from ...ledger.store.set_aside import logs_set_aside
from ...projections.actions.state import FINAL, ActionState
from ...projections.commands import View, Wants
from ...projections.history.upkeep import finish_erasure
from ...projections.ledger import TenantLedger
from .search import Found, Overtaken, Scope, search


class Erased(NamedTuple):
    subject: str
    bodies: int  # How many were deleted or, in a dry run, would be.
    unfinished: str = ""  # If an action was left alone because it is not final, this is its status.


class _Erase(NamedTuple):
    subject: str
    version: int  # The seq of the last event in the history that was read.
    events: list[int]
    bodies: list[str]  # Their keys, which the commit and the copy need if there is a history.
    scope: str
    by: str

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(self.subject)

    def decide(self, view: View) -> Sequence[Draft]:
        if view.revision(self.subject) != self.version:
            raise Overtaken
        # The commit itself deletes the bodies of the events named here.
        data: BodiesErased = {"events": self.events, "scope": self.scope, "bodies": self.bodies}
        return [Type.ERASED.draft(self.subject, self.by, data)]


async def erase(
    tenant: TenantLedger, scope: Scope, id_: str, by: str, *, dry_run: bool = False
) -> list[Erased]:
    """It is safe to repeat, and a repeat finishes whatever a crash left undone."""
    results: dict[str, Erased] = {}
    keys: dict[str, set[str]] = {}

    async def visit(found: Found) -> None:
        if own := {body_key(e.fact.body_digest) for e in found.entries if e.fact.body_digest}:
            if not found.set_aside:
                count = await erase_subject(tenant, found, scope, by, dry_run=dry_run)
                results[found.subject] = Erased(found.subject, count, open_status(found.state))
            keys.setdefault(found.subject, set()).update(own)

    await search(tenant, scope, id_, visit)
    # A log that was set aside can also hold copies of the live log's bodies, without their events.
    for aside in await logs_set_aside(tenant.log):
        for subject, own in keys.items():
            before = results.get(subject, Erased(subject, 0))
            count = await aside.erase(sorted(own), dry_run=dry_run)
            results[subject] = before._replace(bodies=before.bodies + count)
    if not dry_run:
        await finish(tenant)
    return list(results.values())


async def finish(tenant: TenantLedger) -> None:
    """Takes the erased bodies out of history, and out of every file that may still hold them."""
    await finish_erasure(tenant.log)
    await body_files.finish(tenant.log, embedded=tenant.ledger.store.embedded)


def open_status(state: Any) -> str:
    """Gives the status of an action that is not final, and so still needs its bodies."""
    return state.status if isinstance(state, ActionState) and state.status not in FINAL else ""


def with_bodies(entries: Sequence[Entry]) -> list[Entry]:
    """Returns those of one subject's events whose bodies have not been erased yet."""
    kept: list[Entry] = []
    for entry in entries:
        if entry.fact.type == Type.ERASED:
            kept.clear()
        elif entry.fact.body_digest:
            kept.append(entry)
    return kept


async def erase_subject(
    tenant: TenantLedger, found: Found, scope: str, by: str, *, dry_run: bool = False
) -> int:
    """Returns the number of its bodies. It raises `Overtaken` if `found` is out of date."""
    entries = [] if open_status(found.state) else with_bodies(found.entries)
    if entries and not dry_run:
        seqs, named = [entry.seq for entry in entries], bool(tenant.ledger.store.history)
        keys = [body_key(entry.fact.body_digest) for entry in entries if named]
        await tenant.run(_Erase(found.subject, found.entries[-1].seq, seqs, keys, scope, by))
    return len(entries)
