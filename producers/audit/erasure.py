"""Finds what belongs to an action, call, person or run, and deletes its bodies."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Final, Literal, NamedTuple, cast

from ...ledger.audit import body_files
from ...ledger.errors import Conflict, NotFound, StoreUnavailable
from ...ledger.events.bodies import body_key
from ...ledger.events.catalogue import BodiesErased, Evidenced, Type
from ...ledger.events.envelope import Draft, Entry
from ...ledger.formats.values import id_problem
from ...ledger.store.indexes import Range
from ...projections import people
from ...projections.actions.indexes import Indexes
from ...projections.actions.state import FINAL, ActionState, action_subject
from ...projections.commands import View, Wants
from ...projections.history.upkeep import finish_erasure
from ...projections.ledger import TenantLedger
from ...projections.queries.pages import MAX_PAGE, find, load_revisions
from ...projections.webhooks import calls

Scope = Literal["action", "call", "person", "run"]

_AT_ONCE: Final = 200
_TRIES = 20


class Erased(NamedTuple):
    subject: str
    bodies: int  # How many were deleted or, in a dry run, would be.
    unfinished: str = ""  # If an action was left alone because it is not final, this is its status.


class _Overtaken(Conflict):
    """The subject got a new event after its history was read, so it must be read again."""


class _Erase(NamedTuple):
    subject: str
    version: int  # The seq of the last event in the history that was read.
    events: list[int]
    bodies: list[str]  # Their keys, which the commit and the copy need if there is a history.
    scope: Scope
    by: str

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(self.subject)

    def decide(self, view: View) -> Sequence[Draft]:
        if view.revision(self.subject) != self.version:
            raise _Overtaken
        # The commit itself deletes the bodies of the events named here.
        data: BodiesErased = {"events": self.events, "scope": self.scope, "bodies": self.bodies}
        return [Type.ERASED.draft(self.subject, self.by, data)]


async def erase(
    tenant: TenantLedger, scope: Scope, id_: str, by: str, *, dry_run: bool = False
) -> list[Erased]:
    """It is safe to repeat, and a repeat finishes whatever a crash left undone."""
    results: list[Erased] = []
    waiting = await _starting_points(tenant, scope, id_)
    seen = set(waiting)
    while waiting:
        step, waiting = waiting[:_AT_ONCE], waiting[_AT_ONCE:]
        visits = (_visit(tenant, subject, scope, by, dry_run) for subject in step)
        for visit in await asyncio.gather(*visits, return_exceptions=True):
            if isinstance(visit, BaseException):
                raise visit
            erased, related = visit
            results += [erased] if erased else []
            waiting += [subject for subject in dict.fromkeys(related) if subject not in seen]
            seen.update(related)
    if not dry_run:
        await finish_erasure(tenant.log)
        await body_files.finish(tenant.log, embedded=tenant.ledger.store.embedded)
    return results


async def _starting_points(tenant: TenantLedger, scope: Scope, id_: str) -> list[str]:
    if scope != "person":
        await find(tenant, scope, id_)
        return [f"{scope}:{id_}"]
    if id_problem(id_, "id") is None and await tenant.log.head():
        (person,) = people.hashed(await tenant.log.people_key(), [id_])
        if subjects := await _whole_index(tenant, people.index_name(person)):
            return subjects
    raise NotFound("Nothing is about that person. Check the tenant, and the exact spelling.")


async def _whole_index(tenant: TenantLedger, index: str) -> list[str]:
    found: list[str] = []
    page = Range(index, MAX_PAGE)
    while True:
        (items,) = (await tenant.read(ranges=[page])).ranges
        found += [item.rest for item in items]
        if len(items) < MAX_PAGE:
            return found
        page = page._replace(after=items[-1].cursor)


def _with_bodies(entries: Sequence[Entry]) -> list[int]:
    """Returns the seqs of the events whose bodies have not been erased yet."""
    seqs: list[int] = []
    for entry in entries:
        if entry.fact.type == Type.ERASED:
            seqs.clear()
        elif entry.fact.body_digest:
            seqs.append(entry.seq)
    return seqs


async def _visit(
    tenant: TenantLedger, subject: str, scope: Scope, by: str, dry_run: bool
) -> tuple[Erased | None, list[str]]:
    """Erases one subject, and names those that must go with it."""
    for _ in range(_TRIES):
        if (found := (await load_revisions(tenant, [subject])).get(subject)) is None:
            return None, []
        entries, state = await tenant.log.chain(found.seq), found.state
        is_open = isinstance(state, ActionState) and state.status not in FINAL
        seqs = [] if is_open else _with_bodies(entries)
        try:
            if seqs and not dry_run:
                named = set(seqs) if tenant.ledger.store.history else ()
                keys = [body_key(entry.fact.body_digest) for entry in entries if entry.seq in named]
                await tenant.run(_Erase(subject, entries[-1].seq, seqs, keys, scope, by))
        except _Overtaken:
            continue
        kind, _, id_ = subject.partition(":")
        related = list(_related(entries, scope))
        # Other actions may hold copies of this one's data. They are listed after the erasure, since
        # no new copy can be made from then on.
        if kind == "action":
            related += map(action_subject, await _whole_index(tenant, Indexes.derived(id_)))
        if kind == "run":
            related += map(action_subject, await _whole_index(tenant, Indexes.run(id_)))
        erased = Erased(subject, len(seqs), state.status if is_open else "")
        return erased if any(entry.fact.body_digest for entry in entries) else None, related
    raise StoreUnavailable(f"{subject} keeps changing. Erase it again in a moment.")


def _related(entries: Sequence[Entry], scope: Scope) -> Iterator[str]:
    for _, _, _, fact in entries:
        if received := Type.WEBHOOK_RECEIVED.read(fact):
            yield from map(action_subject, received.get("triggered", ()))
            if scope == "person" and "call" in received:  # Not every payload says who is calling.
                yield calls.subject(received["call"])
        elif report := Type.CALL_REPORTED.read(fact):
            yield report["webhook"]
        elif scope == "person" and (webhook := cast(Evidenced, fact.data).get("webhook")):
            yield webhook
