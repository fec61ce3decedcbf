"""The verdict on a claim, and how it is made from the findings about the claim's parts."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from ..queries.records import Record

Word = Literal["supported", "unproven", "contradicted"]

_WORST_FIRST: tuple[Word, ...] = ("contradicted", "unproven", "supported")


class Verdict(Record):
    """`evidence` holds the seqs of the events on which it rests."""

    id: str | int
    verdict: Word
    reasons: list[str]
    evidence: list[int]


class ClaimFinding(NamedTuple):
    word: Word
    reason: str


def verdict_of(
    id_: str | int, findings: Sequence[ClaimFinding], evidence: Iterable[int]
) -> Verdict:
    """The worst finding decides. If it is against the claim, supporting reasons are left out."""
    word = min((finding.word for finding in findings), key=_WORST_FIRST.index)
    reasons = [f.reason for f in findings if (f.word == "supported") == (word == "supported")]
    return Verdict(id=id_, verdict=word, reasons=reasons, evidence=sorted(set(evidence)))
