"""Chooses the bodies to archive: those of finished actions and of webhooks, once they are old."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...ledger.audit import body_files
from ...ledger.events.bodies import Body, body_key
from ...ledger.events.envelope import Entry
from ...ledger.store.archive import POINTER
from ...projections.actions.state import FINAL, ActionState
from ...projections.ledger import TenantLedger
from ...projections.queries.pages import last_seq_by, load_revisions

_FILE_BYTES = 2 * 1024 * 1024  # Reading one body unpacks its whole file.


class Archived(NamedTuple):
    bodies: int
    size: int  # The bytes that they took in the store.


async def archive(
    tenant: TenantLedger, before_us: int, progress: Callable[[int, int], None] | None = None
) -> Archived:
    log, embedded = tenant.log, tenant.ledger.store.embedded
    log.archive.require()
    await body_files.finish(log, embedded=embedded)
    end, count, size = await last_seq_by(tenant, before_us), 0, 0
    async for entries in log.pages(0, end):
        keys = await _finished_keys(tenant, entries, end)
        while keys:
            packed = await log.first_bodies(keys)
            held = {k: p for k, p in zip(keys, packed, strict=False) if p and p[:1] != POINTER}
            for bodies in _in_files(held):
                count += await body_files.move(log, entries[0].seq, bodies)
            size += sum(map(len, held.values()))
            keys = keys[len(packed) :]
        if progress:
            progress(entries[-1].seq, end)
    await body_files.finish(log, embedded=embedded)
    return Archived(count, size)


async def _finished_keys(tenant: TenantLedger, entries: Sequence[Entry], end: int) -> list[str]:
    """Returns the keys of the bodies whose subjects were finished by event `end`."""
    facts = [
        fact
        for _, _, _, fact in entries
        if fact.body_digest and fact.subject.startswith(("action:", "webhook:"))
    ]
    found = await load_revisions(tenant, [fact.subject for fact in facts])
    finished = {
        subject
        for subject, (seq, state) in found.items()
        if seq <= end and (not isinstance(state, ActionState) or state.status in FINAL)
    }
    return [body_key(fact.body_digest) for fact in facts if fact.subject in finished]


def _in_files(packed: dict[str, bytes]) -> Iterator[dict[str, Body]]:
    bodies: dict[str, Body] = {}
    size = 0
    for key, stored in packed.items():
        bodies[key] = Body.unpack(stored)
        if (size := size + len(bodies[key].data)) >= _FILE_BYTES:
            yield bodies
            bodies, size = {}, 0
    if bodies:
        yield bodies
