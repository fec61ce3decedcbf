"""Checks events against their seals and bodies, in one pass, wherever they are read from."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..events.bodies import Body
from .findings import Expected, Findings, Trust, span
from .lines import Row
from .merkle import Tree, leaf_hash
from .notes import MARK_BYTES, Seal


class LogPage(NamedTuple):
    rows: Sequence[Row]
    bodies: Mapping[int, Body | str]  # By seq: the body, or why it cannot be read.


class Seqs:
    """A set of positions, at one bit each."""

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
    """Give it every page in order with `check`, then `finish`."""

    def __init__(
        self,
        findings: Findings,
        origin: str,
        expected: Expected,
        seals: AsyncIterator[bytes],
        on_seal: Callable[[Seal], None] = lambda _seal: None,
    ) -> None:
        self.position = 0
        self.seal_count = 0
        self.absent = Seqs()  # Bodies that are gone, and that no erasure has accounted for yet.
        self.lingering = Seqs()  # Bodies that were there, and that an erasure names.
        self.lost_the_thread = False
        self._findings = findings
        self._origin = origin
        self._since = expected.since
        self._trust = Trust(findings, expected.keys)
        self._seals = seals
        self._on_seal = on_seal
        self.tree = Tree()
        self._tree_is_sound = True
        self._seal: Seal | None = None  # The next one to reach.
        self.covered = 0  # The size of the one before it.
        self._unlike_marks: list[int] = []

    @property
    def awaits_a_seal(self) -> bool:
        return self._seal is not None

    async def check(self, page: LogPage) -> None:
        if self.position == 0 and self._seal is None:
            await self._take_seal()
        since_size = self._since.size if self._since else 0
        for seq, line, digest, erases in page.rows:
            if seq != self.position + 1 and not await self._find_place(seq):
                return
            self.position += 1
            self._findings.events += 1
            self.tree.add(leaf := leaf_hash(line))
            if not line:
                self._break(self.position, f"Position {self.position} holds no readable event.")
            elif seal := self._seal:
                at = (seq - self.covered - 1) * MARK_BYTES
                if not seal.marks.startswith(leaf[:MARK_BYTES], at):
                    self._unlike_marks.append(seq)
            if digest:
                self._check_body(seq, digest, page.bodies.get(seq))
            for erased in erases:
                self._note_erasure(erased)
            if seq == since_size:
                self._check_since()
            if self._seal and self._seal.checkpoint.size <= self.position:
                await self._reach_seals()

    def _break(self, seq: int, text: str) -> None:
        self._tree_is_sound = False
        self._findings.fault(seq, text)

    async def _find_place(self, seq: int) -> bool:
        """For an event that is not the next. After a gap the check goes on, to name them all."""
        due = self.position + 1
        if seq > due:
            self._break(due, f"{span(due, seq - 1)} missing or out of place.")
            self.position = seq - 1
            await self._reach_seals()
        elif seq:
            self._break(due, f"Event {seq} stands at position {due}: it was moved or inserted.")
            self.lost_the_thread = True
        return not self.lost_the_thread

    def _check_body(self, seq: int, digest: str, body: Body | str | None) -> None:
        if body is None:
            self.absent.add(seq)
        elif isinstance(body, str):
            self._findings.fault(seq, f"The body of event {seq} cannot be read. {body}")
        elif body.digest() != digest:
            self._findings.fault(seq, f"The body of event {seq} was altered.")

    def _note_erasure(self, seq: int) -> None:
        self._findings.erased += 1
        if seq in self.absent:
            self.absent.discard(seq)
        elif 0 < seq < self.position:
            self.lingering.add(seq)

    def _check_since(self) -> None:
        if (
            (since := self._since)
            and since.origin == self._origin
            and since.root != self.tree.root()
        ):
            self._findings.fault(
                None, f"History was rewritten: events 1 to {since.size} differ from --since."
            )

    async def _take_seal(self) -> None:
        self._seal = None
        async for line in self._seals:
            self.seal_count += 1
            try:
                seal = Seal.parse(line)
            except ValueError:
                self._findings.fault(None, f"Checkpoint {self.seal_count} cannot be read.")
                continue
            extra = len(seal.marks) - (seal.checkpoint.size - self.covered) * MARK_BYTES
            if extra:
                text = f"Checkpoint {self.seal_count} does not follow on from the one before it."
                self._findings.fault(None, text)
            self._seal = seal
            return

    async def _reach_seals(self) -> None:
        while (seal := self._seal) and seal.checkpoint.size <= self.position:
            self._judge(seal)
            self._on_seal(seal)
            self.covered = max(self.covered, seal.checkpoint.size)
            await self._take_seal()

    def _judge(self, seal: Seal) -> None:
        checkpoint, size = seal.checkpoint, seal.checkpoint.size
        signed = self._trust.follow(seal)
        unlike, self._unlike_marks = self._unlike_marks, []
        marks_fit = len(seal.marks) == (size - self.covered) * MARK_BYTES
        if checkpoint.origin != self._origin:
            self._tree_is_sound = False
            self._findings.fault(
                None,
                f"Checkpoints name the log {checkpoint.origin}, but its tenant and people key "
                f"make it {self._origin}. One or the other was changed.",
            )
        elif self._tree_is_sound and (size, checkpoint.root) == (
            self.tree.size,
            self.tree.root(),
        ):
            if signed:
                self._findings.last = seal
            if unlike and marks_fit:
                self._findings.fault(None, f"The marks of the checkpoint at {size} were altered.")
        elif unlike and marks_fit:
            self._report_changed(unlike)
        elif self._tree_is_sound:
            first = min(self.covered + 1, size)
            self._break(first, f"{span(first, size)} at odds with the checkpoint at {size}.")

    def _report_changed(self, seqs: list[int]) -> None:
        more = f", and {len(seqs) - 1} more up to event {seqs[-1]}" if len(seqs) > 1 else ""
        self._break(seqs[0], f"Event {seqs[0]} was changed{more}.")

    def finish(self, reached: int) -> None:
        """`reached` is how long the log is otherwise known to have been."""
        if self.lost_the_thread:
            return
        if self._unlike_marks and self._seal:
            self._report_changed(self._unlike_marks)
        since = self._since
        if since and since.origin != self._origin:
            self._findings.fault(None, f"--since is a checkpoint of another log, {since.origin}.")
        elif since:
            reached = max(reached, since.size)
        reached = max(reached, self._seal.checkpoint.size if self._seal else 0)
        if reached > self.position:
            text = f"The log was cut short. {span(self.position + 1, reached)} missing."
            self._findings.fault(self.position + 1, text)
        else:
            self._trust.conclude(self.position)
        for _, seq in zip(range(20), self.absent, strict=False):
            self._findings.fault(seq, f"The body of event {seq} is gone, and no erasure is logged.")
        for _, seq in zip(range(20), self.lingering, strict=False):
            self._findings.fault(seq, f"The body of event {seq} was erased, and is there again.")
