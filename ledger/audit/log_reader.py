"""Reads and verifies the log in the store, while traffic goes on."""

from collections.abc import AsyncIterator

from ..errors import LogDamaged
from ..events.bodies import Body, body_key
from ..runtime.garbage_collector import rare_collections
from ..store.log import Log, seq_of
from .checker import Checker, LogPage
from .findings import Expected, Findings
from .lines import Row, stored_row
from .notes import origin_of
from .seals import STEP, Progress, SealStatus

_SEALS_AT_ONCE = 200


class LogReader:
    def __init__(self, log: Log, status: SealStatus) -> None:
        self.log, self.status = log, status
        self.people_key = status.people_key or b""
        self.origin = origin_of(log.tenant, self.people_key)

    async def seal_lines(self) -> AsyncIterator[bytes]:
        log, count = self.log, self.status.seal_count
        for first in range(0, count, _SEALS_AT_ONCE):
            for line in await log.seal_lines(first, min(first + _SEALS_AT_ONCE, count)):
                yield line

    async def _rows(self, after: int, until: int) -> AsyncIterator[list[Row]]:
        """Yields whatever the stream holds there. Gaps are left for the checker to report."""
        log, start = self.log, b"%d" % (after + 1 if after else 0)
        while True:
            entries = await log.connection.call("XRANGE", log.keys.log, start, until, "COUNT", STEP)
            if not (entries := await log.with_older(after, until, STEP, entries)):
                return
            yield [stored_row(entry, self.people_key) for entry in entries]
            after, start = seq_of(entries[-1]), b"(" + entries[-1][0]

    async def erasures_after(self, seq: int) -> list[Row]:
        pages = self._rows(seq, await self.log.head())
        return [row async for rows in pages for row in rows if row.erases]

    async def pages(self, after: int, until: int) -> AsyncIterator[LogPage]:
        async for rows in self._rows(after, until):
            while rows:
                yield (page := await self._first_page(rows))
                rows = rows[len(page.rows) :]

    async def _first_page(self, rows: list[Row]) -> LogPage:
        """Takes as many of the rows as one reply from the store holds the bodies of."""
        places = [place for place, row in enumerate(rows) if row.body_digest]
        keys = [body_key(rows[place].body_digest) for place in places]
        packed = await self.log.first_bodies(keys) if keys else []
        found = await self.log.unpack(keys[: len(packed)], packed)
        bodies: dict[int, Body | str] = {}
        for place, key in zip(places[: len(packed)], keys, strict=False):
            if body := found.get(key):
                bodies[rows[place].seq] = body
            elif fault := found.faults.get(key):
                if not isinstance(fault, LogDamaged):
                    raise fault
                bodies[rows[place].seq] = str(fault)
        return LogPage(rows[: places[len(packed)]] if len(packed) < len(places) else rows, bodies)

    def conclude(self, checker: Checker, known_length: int) -> None:
        findings, sealed = checker.findings, self.status.tree.size
        checker.finish(max(known_length, sealed))
        if not findings.problems and sealed > checker.covered:
            text = f"The log was sealed up to event {sealed}, and checkpoints were removed."
            findings.fault(checker.covered + 1, text)
        if not findings.problems and not findings.events:
            findings.fault(None, no_events(self.log))


def no_events(log: Log) -> str:
    return f"Tenant {log.tenant!r} has no events. Check the tenant and the store."


async def verify_log(log: Log, expected: Expected, progress: Progress | None = None) -> Findings:
    await log.require_both_tiers()
    reader = LogReader(log, status := await SealStatus.of(log))
    checker = Checker(Findings(log.tenant), reader.origin, expected, reader.seal_lines())
    with rare_collections():
        async for page in reader.pages(0, status.head):
            await checker.check(page)
            if checker.out_of_order:
                break
            if progress:
                progress(checker.position, status.head)
    if checker.absent:  # These bodies may have been erased since the check began.
        for row in await reader.erasures_after(status.head):
            for seq in row.erases:
                checker.absent.discard(seq)
    await checker.check(LogPage([], {}))  # An empty log has no page, and may still have seals.
    reader.conclude(checker, status.position)
    return checker.findings
