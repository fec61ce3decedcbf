"""What the clients' `export`, `erase`, `archive` and `recover` return."""

from pydantic import Field

from ...projections.queries.records import Record


class Export(Record):
    """What was written. A damaged log is exported as it is, and `ok` is then false."""

    tenant: str
    folder: str
    events: int
    ok: bool = True
    key: str | None = None  # The public key that sealed it.
    problems: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    withheld: list[str] = Field(default_factory=list)  # Subjects that concern other people too.


class Erasure(Record):
    """What was erased or, in a dry run, would be."""

    tenant: str
    bodies: int
    unfinished: list[str]  # These actions are not final, and were left alone.


class Archival(Record):
    """What has left Redis. Without a history, only bodies can."""

    tenant: str
    subjects: int
    bodies: int
    bytes: int


class Recovery(Record):
    """How a tenant went on after a loss. The lists hold the ids of actions."""

    tenant: str
    recovered: bool  # It is false if nothing was lost.
    kept: int = 0  # The last event that survived.
    set_aside: str | None = None  # The Redis key of the events that history lacked.
    unknown: list[str] = Field(default_factory=list)
    awaiting_approval: list[str] = Field(default_factory=list)
    forgotten: list[str] = Field(default_factory=list)
