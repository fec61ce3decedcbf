"""Deletes all of a tenant's bodies, a page of the log at a time.

Logged configs stay. They are the operator's own, and readers that have no config file need them.
"""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from ...ledger.audit.log_reader import no_events
from ...ledger.audit.seals import Progress
from ...ledger.errors import NotFound
from ...ledger.events.catalogue import Type
from ...ledger.events.envelope import Entry
from ...ledger.history.log import LogWithHistory
from ...ledger.store.set_aside import logs_set_aside
from ...projections.history.copier import copy
from ...projections.ledger import TenantLedger
from ...projections.queries.pages import MAX_PAGE, load_revisions, load_states
from .erasure import Erased, erase_subject, finish, open_status
from .search import AT_ONCE, Found, Overtaken, Visit, each, visit_subject


class TenantErased(NamedTuple):
    bodies: int  # How many were deleted, or would be.
    unfinished: list[Erased]


async def count_bodies(tenant: TenantLedger, progress: Progress | None = None) -> TenantErased:
    """Says what `erase_tenant` would do. It reads only envelopes and states."""
    bodies, unfinished = 0, dict[str, str]()
    async for entries in _pages(tenant, progress):
        new = [e.fact.subject for e in entries if not e.prev and e.fact.subject[:7] == "action:"]
        states = await load_states(tenant, new)
        unfinished |= {name: status for name in states if (status := open_status(states[name]))}
        for _, _, _, fact in entries:
            if fact.subject not in unfinished:
                erased = Type.ERASED.read(fact)
                bodies += -len(erased["events"]) if erased else bool(fact.body_digest)
    bodies += await _erase_set_aside(tenant, dry_run=True)
    return TenantErased(bodies, [Erased(name, 0, status) for name, status in unfinished.items()])


async def erase_tenant(
    tenant: TenantLedger, by: str, progress: Progress | None = None
) -> TenantErased:
    """It is safe to repeat, and a repeat finishes whatever a crash left undone."""
    bodies, unfinished = 0, list[Erased]()

    async def visit(found: Found) -> None:
        nonlocal bodies
        count = await erase_subject(tenant, found, "tenant", by)
        bodies += count
        if status := open_status(found.state):
            unfinished.append(Erased(found.subject, 0, status))

    async for entries in _pages(tenant, progress):
        await _visit_new_subjects(tenant, entries, visit)
        if isinstance(tenant.log, LogWithHistory):
            await copy(tenant.log)
    bodies += await _erase_set_aside(tenant, dry_run=False)
    await finish(tenant)
    return TenantErased(bodies, sorted(unfinished))


async def _pages(tenant: TenantLedger, progress: Progress | None) -> AsyncIterator[list[Entry]]:
    if not (head := (await tenant.read()).head):
        raise NotFound(no_events(tenant.log))
    async for entries in tenant.log.pages(0, head, MAX_PAGE):
        yield [entry for entry in entries if not entry.fact.subject.startswith("config:")]
        if progress:
            progress(entries[-1].seq, head)


async def _visit_new_subjects(tenant: TenantLedger, page: Sequence[Entry], visit: Visit) -> None:
    """Each subject is visited at its first event, so nothing need be remembered between pages."""
    chains: dict[str, list[Entry]] = {e.fact.subject: [] for e in page if not e.prev}
    for entry in page:
        chains.get(entry.fact.subject, []).append(entry)
    latest = await load_revisions(tenant, list(chains))

    async def one(subject: str) -> None:
        (seq, state), chain = latest[subject], chains[subject]
        try:
            await visit(Found(subject, chain + await tenant.log.chain(seq, chain[-1].seq), state))
        except Overtaken:
            await visit_subject(tenant, subject, visit)

    subjects = list(latest)
    for start in range(0, len(subjects), AT_ONCE):
        await each(one, subjects[start : start + AT_ONCE])


async def _erase_set_aside(tenant: TenantLedger, *, dry_run: bool) -> int:
    count = 0
    for aside in await logs_set_aside(tenant.log):
        async for keys in aside.body_keys():
            count += await aside.erase(keys, dry_run=dry_run)
    return count
