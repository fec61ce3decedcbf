"""Reads and verifies the log in the store, while traffic goes on."""

from collections.abc import AsyncIterator, Sequence

import orjson

from ..errors import LogDamaged
from ..events.bodies import Body, body_key
from ..runtime.garbage_collector import rare_collections
from ..store.connection import script
from ..store.log import Log
from .checker import Checker, LogPage
from .findings import Expected, Findings
from .lines import Row, stored_row
from .notes import origin_of
from .seals import STEP, Progress, SealStatus

_SEALS_AT_ONCE = 200


async def seal_lines(log: Log, count: int, start: int = 0) -> AsyncIterator[bytes]:
    for first in range(start, count, _SEALS_AT_ONCE):
        last = min(first + _SEALS_AT_ONCE, count) - 1
        for line in await log.connection.call("LRANGE", log.keys.seals, first, last):
            yield line


async def rows_between(
    log: Log, people_key: bytes, after: int, until: int
) -> AsyncIterator[list[Row]]:
    """Whatever the stream holds there, gaps and all."""
    start = b"%d" % (after + 1 if after else 0)
    while entries := await log.connection.call("XRANGE", log.keys.log, start, until, "COUNT", STEP):
        yield [stored_row(entry, people_key) for entry in entries]
        start = b"(" + entries[-1][0]


async def packed_bodies(log: Log, keys: Sequence[str]) -> list[bytes | None]:
    """The first of them: at least one, and no more than is sensible to hold in memory."""
    found: list[bytes | None] = await log.connection.run(
        script("bodies"), [log.keys.bodies], orjson.dumps(keys)
    )
    return found


async def pages(log: Log, people_key: bytes, after: int, until: int) -> AsyncIterator[LogPage]:
    async for rows in rows_between(log, people_key, after, until):
        while rows:
            places = [place for place, row in enumerate(rows) if row.body_digest]
            keys = [body_key(rows[place].body_digest) for place in places]
            packed = await packed_bodies(log, keys) if keys else []
            found = await log.unpack(keys[: len(packed)], packed)
            bodies: dict[int, Body | str] = {}
            for place, key in zip(places[: len(packed)], keys, strict=False):
                if body := found.get(key):
                    bodies[rows[place].seq] = body
                elif fault := found.faults.get(key):
                    if not isinstance(fault, LogDamaged):
                        raise fault
                    bodies[rows[place].seq] = str(fault)
            end = places[len(packed)] if len(packed) < len(places) else len(rows)
            yield LogPage(rows[:end], bodies)
            rows = rows[end:]


def conclude(log: Log, standing: SealStatus, checker: Checker, findings: Findings) -> None:
    checker.finish(max(standing.position, standing.tree.size))
    if not findings.problems and standing.tree.size > checker.covered:
        findings.fault(
            checker.covered + 1,
            f"The log was sealed up to event {standing.tree.size}, and checkpoints were removed.",
        )
    if not findings.problems and not findings.events:
        findings.fault(
            None, f"Tenant {log.tenant!r} has no events. Check the tenant and the store."
        )


async def verify_log(log: Log, expected: Expected, progress: Progress | None = None) -> Findings:
    standing, findings = await SealStatus.of(log), Findings(log.tenant)
    people_key = standing.people_key or b""
    origin = origin_of(log.tenant, people_key)
    checker = Checker(findings, origin, expected, seal_lines(log, standing.seal_count))
    with rare_collections():
        async for page in pages(log, people_key, 0, standing.head):
            await checker.check(page)
            if checker.lost_the_thread:
                break
            if progress:
                progress(checker.position, standing.head)
    if checker.absent:  # They may have been erased since the check began.
        async for rows in rows_between(log, people_key, standing.head, await log.head()):
            for seq in (seq for row in rows for seq in row.erases):
                checker.absent.discard(seq)
    await checker.check(LogPage([], {}))
    conclude(log, standing, checker, findings)
    return findings
