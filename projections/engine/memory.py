"""Projections held in this process: for a log up to some position, or for one that never was."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ...ledger.events.envelope import Fact
from ...ledger.store.indexes import Item, Range, parse_member
from ...ledger.store.log import counter_field, format_count
from .. import kinds


class Memory:
    def __init__(self) -> None:
        self._states: dict[str, bytes] = {}  # As the store holds them, which is compact.
        self._counts: Counter[str] = Counter()
        self._indexes: defaultdict[str, list[str]] = defaultdict(list)

    def state(self, subject: str) -> Any:
        stored = self._states.get(subject)
        return stored and kinds.decode(subject, stored.partition(b" ")[2])

    def count(self, fact: Fact) -> None:
        for name, delta in fact.data.get("counts", {}).items():
            self._counts[counter_field(name)] += delta

    def apply(self, seq: int, fact: Fact) -> None:
        before = self.state(fact.subject)
        after = kinds.evolve(before, fact)
        self._states[fact.subject] = f"{seq} {kinds.encode(after)}".encode()
        self.count(fact)
        removed: list[str] = []
        added: list[str] = []
        kinds.reindex(fact.subject, before, after, removed, added)
        for member in removed:
            members = self._indexes[member.partition(" ")[0]]
            del members[bisect_left(members, member)]
        for member in added:
            insort(self._indexes[member.partition(" ")[0]], member)

    def fields(self, names: Iterable[str]) -> dict[str, bytes | None]:
        return {
            name: format_count(self._counts[name]).encode()
            if name in self._counts
            else self._states.get(name)
            for name in names
        }

    def _span(self, range_: Range) -> tuple[Sequence[str], int, int]:
        members = self._indexes.get(range_.name, [])
        low, high, _, _ = range_.encoded()
        return members, bisect_right(members, low[1:]), bisect_left(members, high[1:])

    def size(self, range_: Range) -> int:
        _, start, stop = self._span(range_)
        return max(0, stop - start)

    def items(self, range_: Range) -> list[Item]:
        members, start, stop = self._span(range_)
        if range_.reverse:
            found = members[max(start, stop - range_.limit) : stop][::-1]
        else:
            found = members[start : min(stop, start + range_.limit)]
        return [parse_member(member.encode()) for member in found]
