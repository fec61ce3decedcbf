"""What the clients' `export` and `erase` return."""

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
