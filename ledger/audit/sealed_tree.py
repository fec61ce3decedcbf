"""Ties single events to a signed checkpoint, without reading the rest of the log."""

from collections.abc import Sequence
from typing import Any, Self

from ..errors import LogDamaged
from ..store.log import Log
from .findings import Expected, Findings, Trust
from .lines import Row, stored_rows
from .merkle import BLOCK, Levels, leaf_hash
from .notes import Checkpoint, PublicKey, Seal
from .seals import STEP


class SealedTree:
    """A path runs through the event's own block, and then through the tree of the blocks' roots."""

    _upper: Levels

    def __init__(self, log: Log, people_key: bytes, size: int) -> None:
        self._log, self._people_key, self._size = log, people_key, size
        self._latest: dict[int, tuple[list[Row], Levels]] = {}

    @classmethod
    async def of(cls, log: Log, people_key: bytes, size: int) -> Self:
        tree, roots = cls(log, people_key, size), []
        for start in range(0, size // BLOCK, STEP):
            numbers = range(start, min(start + STEP, size // BLOCK))
            for number, root in zip(numbers, await log.blocks(numbers), strict=True):
                roots.append(root or (await tree._block(number))[1].root)
        if size % BLOCK:
            roots.append((await tree._block(size // BLOCK))[1].root)
        tree._upper = Levels(roots)
        return tree

    async def _block(self, number: int) -> tuple[list[Row], Levels]:
        if number not in self._latest:
            until = min(self._size, (number + 1) * BLOCK)
            rows = await stored_rows(self._log, self._people_key, number * BLOCK, until)
            self._latest = {number: (rows, Levels([leaf_hash(row.line) for row in rows]))}
        return self._latest[number]

    async def leaf(self, seq: int) -> tuple[Row, list[bytes]]:
        """Returns an event and its path. It is quickest if the seqs are asked for in order."""
        number, place = divmod(seq - 1, BLOCK)
        rows, lower = await self._block(number)
        return rows[place], [*lower.path(place), *self._upper.path(number)]


def follow_keys(signed: Sequence[Any], expected: Expected, findings: Findings) -> Checkpoint:
    """Checks what `handovers` gave, followed by the checkpoint that they lead to."""
    *earlier, last = (
        Seal(Checkpoint.parse(item["checkpoint"]), PublicKey.parse(item["key"]), b"")
        for item in signed
    )
    trust = Trust(findings, expected.keys)
    for handover in earlier:
        trust.follow(handover)
    if trust.follow(last):
        findings.last = last
    trust.conclude(0)
    return last.checkpoint


async def handovers(log: Log, count: int, last: Seal) -> list[dict[str, str]]:
    """Returns the checkpoints in which each key named the next, up to the last seal's key.

    A key's seals stand together, so bisection finds its first, and the handover just before it.
    """

    async def seal_at(index: int) -> Seal:
        try:
            return Seal.parse(b"".join(await log.seal_lines(index, index + 1)))
        except ValueError:
            raise LogDamaged("A checkpoint cannot be read. Run `counterfoil verify`.") from None

    chain: list[dict[str, str]] = []
    key, high = last.key, count - 1
    while True:
        low = 0
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if (await seal_at(middle)).key == key else (middle + 1, high)
        if low == 0 or (before := await seal_at(low - 1)).checkpoint.successor != key:
            return chain[::-1]
        chain.append({"checkpoint": before.checkpoint.note, "key": str(before.key)})
        key, high = before.key, low - 1
