"""Chooses the bodies to archive: those of finished actions and of webhooks, once they are old."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...ledger.audit import body_files, log_reader
from ...ledger.events.bodies import Body, body_key
from ...ledger.events.envelope import Entry
from ...ledger.store.archive import POINTER
from ...ledger.store.log import parse_state
from ...projections import kinds
from ...projections.actions.state import FINAL, ActionState
from ...projections.ledger import TenantLedger
from ...projections.queries.events import last_seq_by

_STEP = 2_000
_FILE_BYTES = 2 * 1024 * 1024  # Reading one body unpacks its whole file.


class Archived(NamedTuple):
    bodies: int
    size: int  # In bytes, as they were stored.


async def archive(
    tenant: TenantLedger, before_us: int, progress: Callable[[int, int], None] | None = None
) -> Archived:
    log, embedded = tenant.log, tenant.ledger.store.embedded
    log.archive.require()
    await body_files.finish(log, embedded=embedded)
    position, end, count, size = 0, await last_seq_by(tenant, before_us), 0, 0
    while position < end:
        entries = await log.entries(position, min(_STEP, end - position))
        if not entries:
            raise log.cut_short(end, position)
        keys = await _finished_keys(tenant, entries, end)
        while keys:
            packed = await log_reader.packed_bodies(log, keys)
            held = {k: p for k, p in zip(keys, packed, strict=False) if p and p[:1] != POINTER}
            for bodies in _in_files(held):
                count += await body_files.move(log, position + 1, bodies)
            size += sum(map(len, held.values()))
            keys = keys[len(packed) :]
        position = entries[-1].seq
        if progress:
            progress(position, end)
    await body_files.finish(log, embedded=embedded)
    return Archived(count, size)


async def _finished_keys(tenant: TenantLedger, entries: Sequence[Entry], end: int) -> list[str]:
    facts = [
        fact
        for _, _, _, fact in entries
        if fact.body_digest and fact.subject.startswith(("action:", "webhook:"))
    ]
    finished = set()
    for subject, stored in (await tenant.read([fact.subject for fact in facts])).fields.items():
        version, payload = parse_state(stored or b"0 ")
        if 0 < version <= end:
            state = kinds.decode(subject, payload)
            if not isinstance(state, ActionState) or state.status in FINAL:
                finished.add(subject)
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
