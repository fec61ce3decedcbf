"""Checks events against their seals and bodies, in one pass, wherever they are read from."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ..events.bodies import Body
from .findings import ALTERED, GONE, MAX_PROBLEMS, Expected, Findings, Trust, span
from .lines import Row
from .merkle import Tree, leaf_hash
from .notes import MARK_BYTES, Checkpoint, Seal


class LogPage(NamedTuple):
    rows: Sequence[Row]
    bodies: Mapping[int, Body | str]  # For each seq, the body or the reason why it is unreadable.


class Seqs:
    """A set of seqs that takes one bit for each, since a log can have millions of them."""

    def __init__(self) -> None:
        self._words: dict[int, int] = {}

    def __bool__(self) -> bool:
        return bool(self._words)

    def __contains__(self, seq: int) -> bool:
        return bool(self._words.get(seq >> 12, 0) >> (seq & 4095) & 1)

    def __iter__(self) -> Iterator[int]:
        for number, word in sorted(self._words.items()):
            yield from ((number << 12) + bit for bit in range(4096) if word >> bit & 1)

    def add(self, seq: int) -> None:
        self._words[seq >> 12] = self._words.get(seq >> 12, 0) | 1 << (seq & 4095)

    def discard(self, seq: int) -> None:
        if word := self._words.pop(seq >> 12, 0) & ~(1 << (seq & 4095)):
            self._words[seq >> 12] = word


class Checker:
    """Call `check` with every page in order, and then `finish`."""

    def __init__(
        self,
        findings: Findings,
        origin: str,
        expected: Expected,
        seals: AsyncIterator[bytes],
        on_seal: Callable[[Seal], None] = lambda _seal: None,
    ) -> None:
        self.findings = findings
        self.position = 0
        self.tree = Tree()
        self.seal_count = 0
        self.covered = 0  # The number of events that the seals reached so far cover.
        self.published: Checkpoint | None = None  # The last signed one, or else the last of all.
        self.next_seal: Seal | None = None  # Its last event has not been read yet.
        self.absent = Seqs()  # These bodies are gone, and no erasure has accounted for them yet.
        self.reappeared = Seqs()  # These bodies are there, although an erasure names them.
        self.out_of_order = False  # Once events are out of order, no more can be checked.
        self._origin = origin
        self._since = expected.since
        self._trust = Trust(findings, expected.keys)
        self._seals = seals
        self._on_seal = on_seal
        self._tree_is_sound = True
        self._time = b""
        self._went_back = 0  # The first event that is older than the one before it.
        self._mismatched: list[int] = []  # These events do not match the next seal's marks.

    async def check(self, page: LogPage) -> None:
        if self.position == 0 and self.next_seal is None:
            await self._take_seal()
        since_size = self._since.size if self._since else 0
        for seq, line, digest, erases in page.rows:
            if seq != self.position + 1 and not await self._find_place(seq):
                return
            self.position += 1
            self.findings.events += 1
            self.tree.add(leaf := leaf_hash(line))
            if not line:
                self._break(self.position, f"Position {self.position} holds no readable event.")
            elif seal := self.next_seal:
                at = (seq - self.covered - 1) * MARK_BYTES
                if not seal.marks.startswith(leaf[:MARK_BYTES], at):
                    self._mismatched.append(seq)
            # The time follows the seq, and its fixed form sorts as text.
            start = line.find(b",") + 7
            if (time := line[start : start + 27]) < self._time and line:
                self._went_back = self._went_back or seq
            self._time = time
            if digest:
                self._check_body(seq, digest, page.bodies.get(seq))
            for erased in erases:
                self._note_erasure(erased)
            if seq == since_size:
                self._check_since()
            if self.next_seal and self.next_seal.checkpoint.size <= self.position:
                await self._reach_seals()

    def _break(self, seq: int, text: str) -> None:
        self._tree_is_sound = False
        self.findings.fault(seq, text)

    async def _find_place(self, seq: int) -> bool:
        """Reports an event that is not the next one, and returns whether the check can go on.

        It can after a gap, so that every gap is named.
        """
        due = self.position + 1
        if seq > due:
            self._break(due, f"{span(due, seq - 1)} missing or out of place.")
            self.position = seq - 1
            await self._reach_seals()
        elif seq:
            self._break(due, f"Event {seq} stands at position {due}: it was moved or inserted.")
            self.out_of_order = True
        return not self.out_of_order

    def _check_body(self, seq: int, digest: str, body: Body | str | None) -> None:
        if body is None:
            self.absent.add(seq)
        elif isinstance(body, str):
            self.findings.body_fault(seq, f"cannot be read. {body}")
        elif body.digest() != digest:
            self.findings.body_fault(seq, ALTERED)

    def _note_erasure(self, seq: int) -> None:
        self.findings.erased += 1
        if seq in self.absent:
            self.absent.discard(seq)
        elif 0 < seq < self.position:
            self.reappeared.add(seq)

    def _check_since(self) -> None:
        since = self._since
        if since and since.origin == self._origin and since.root != self.tree.root():
            text = f"History was rewritten: events 1 to {since.size} differ from --since."
            self.findings.fault(None, text)

    async def _take_seal(self) -> None:
        self.next_seal = None
        async for line in self._seals:
            self.seal_count += 1
            try:
                seal = Seal.parse(line)
            except ValueError:
                self.findings.fault(None, f"Checkpoint {self.seal_count} cannot be read.")
                continue
            if not self._follows_on(seal):
                text = f"Checkpoint {self.seal_count} does not follow on from the one before it."
                self.findings.fault(None, text)
            self.next_seal = seal
            return

    def _follows_on(self, seal: Seal) -> bool:
        return len(seal.marks) == (seal.checkpoint.size - self.covered) * MARK_BYTES

    async def _reach_seals(self) -> None:
        while (seal := self.next_seal) and seal.checkpoint.size <= self.position:
            self._judge(seal)
            self._on_seal(seal)
            if seal.key or not (self.published and self.published.signatures):
                self.published = seal.checkpoint
            self.covered = max(self.covered, seal.checkpoint.size)
            await self._take_seal()

    def _judge(self, seal: Seal) -> None:
        checkpoint, size = seal.checkpoint, seal.checkpoint.size
        signed = self._trust.follow(seal)
        # A seal with the wrong number of marks cannot say which events changed.
        mismatched, self._mismatched = self._mismatched if self._follows_on(seal) else [], []
        if checkpoint.origin != self._origin:
            self._tree_is_sound = False
            self.findings.fault(
                None,
                f"Checkpoints name the log {checkpoint.origin}, but its tenant and people key "
                f"make it {self._origin}. One or the other was changed.",
            )
        elif self._tree_is_sound and size == self.tree.size and checkpoint.root == self.tree.root():
            if signed:
                self.findings.last = seal
            if mismatched:
                self.findings.fault(None, f"The marks of the checkpoint at {size} were altered.")
        elif mismatched:
            self._report_changed(mismatched)
        elif self._tree_is_sound:
            first = min(self.covered + 1, size)
            self._break(first, f"{span(first, size)} at odds with the checkpoint at {size}.")

    def _report_changed(self, seqs: list[int]) -> None:
        more = f", and {len(seqs) - 1} more up to event {seqs[-1]}" if len(seqs) > 1 else ""
        self._break(seqs[0], f"Event {seqs[0]} was changed{more}.")

    def finish(self, reached: int) -> None:
        """`reached` is the length that the log is known to have had, from evidence outside it."""
        if self.out_of_order:
            return
        if self._mismatched and self.next_seal:
            self._report_changed(self._mismatched)
        since = self._since
        if since and since.origin != self._origin:
            self.findings.fault(None, f"--since is a checkpoint of another log, {since.origin}.")
        elif since:
            reached = max(reached, since.size)
        reached = max(reached, self.next_seal.checkpoint.size if self.next_seal else 0)
        if reached > self.position:
            text = f"The log was cut short. {span(self.position + 1, reached)} missing."
            self.findings.fault(self.position + 1, text)
        else:
            self._trust.conclude(self.position)
        for seq in islice(self.absent, MAX_PROBLEMS):
            self.findings.body_fault(seq, GONE)
        for seq in islice(self.reappeared, MAX_PROBLEMS):
            self.findings.body_fault(seq, "was erased, and is there again.")
        if self._went_back and not self.findings.problems:
            self.findings.warnings.append(
                f"The time goes back at event {self._went_back}, which no store does by itself. "
                "An export of a period may leave out events of this log."
            )
