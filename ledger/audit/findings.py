"""What a check of a log, an export or a proof found, and which keys it trusted on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .notes import Checkpoint, PublicKey, Seal

MAX_PROBLEMS = 20
ALTERED = "was altered."
GONE = "is gone, and no erasure is logged."


class AuditProblem(NamedTuple):
    seq: int | None  # The first position that it puts in doubt.
    text: str


class Expected(NamedTuple):
    """The keys and the earlier checkpoint that an auditor trusts, from outside the log."""

    keys: Sequence[PublicKey] = ()
    since: Checkpoint | None = None


class Period(NamedTuple):
    """What an export of a part of the log covers."""

    since_us: int | None
    until_us: int | None  # If it is None, the export runs to the end of the log as it then was.
    bodies: bool
    first: int  # The seq of the period's first event, if it has any.
    end: int  # The seq and the time of the export's last line.
    end_us: int
    is_sealed: bool  # Whether a signature covers every event that the check relied on.


@dataclass
class Findings:
    tenant: str | None = None
    subject: str | None = None  # Only a proof has one.
    period: Period | None = None
    events: int = 0
    erased: int = 0
    last: Seal | None = None  # The last signed checkpoint that the events match.
    problems: list[AuditProblem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def fault(self, seq: int | None, text: str) -> None:
        """Only the earliest few problems are kept, since one fault can spoil all that follows."""
        if (problem := AuditProblem(seq, text)) not in self.problems:
            self.problems.append(problem)
            self.problems.sort(key=lambda found: (found.seq is None, found.seq))
            del self.problems[MAX_PROBLEMS:]

    def body_fault(self, seq: int, what: str) -> None:
        self.fault(seq, f"The body of event {seq} {what}")


def span(first: int, last: int) -> str:
    return f"Event {first} is" if first >= last else f"Events {first} to {last} are"


class Trust:
    """Follows the keys through a log's seals. A key passes its trust on by naming a successor."""

    def __init__(self, findings: Findings, pinned: Sequence[PublicKey]) -> None:
        self._findings = findings
        self._pinned = bool(pinned)
        self._trusted = set(pinned)
        self._signer: PublicKey | None = None
        self._next: PublicKey | None = None
        self._vouched = 0
        self._last_is_trusted = False

    def follow(self, seal: Seal) -> bool:
        """Takes the next seal, and returns whether it has a good signature by its own key."""
        key, checkpoint = seal.key, seal.checkpoint
        if key is None:
            return False
        if not checkpoint.is_signed_by(key):
            text = f"The checkpoint at event {checkpoint.size} has a bad signature."
            self._findings.fault(checkpoint.size, text)
            return False
        if self._next not in (None, key):
            self._findings.warnings.append(
                f"The key changes to {key} by event {checkpoint.size}, with no handover from the "
                "key before it. That follows a restore, a lost key or a forgery."
            )
        self._last_is_trusted = key in self._trusted
        if self._last_is_trusted:
            self._vouched = checkpoint.size
            if checkpoint.successor:
                self._trusted.remove(key)
                self._trusted.add(checkpoint.successor)
        self._signer, self._next = key, checkpoint.successor or key
        return True

    def conclude(self, size: int) -> None:
        if not self._pinned or self._last_is_trusted:
            return
        if self._signer is None:
            self._findings.fault(None, "A key was expected, and nothing here is sealed.")
        else:
            self._findings.fault(
                min(self._vouched + 1, size) or None,
                f"The last checkpoint is signed by {self._signer}, which is neither an expected "
                "key nor the successor of one.",
            )
