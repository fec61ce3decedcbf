"""Why admission turns a request down: a code for programs, and a sentence for people."""

from typing import NamedTuple


class Refusal(NamedTuple):
    reason: str
    detail: str


class Refused(Exception):
    """A check raises this to turn a request down, with a `Refusal`'s reason and detail."""
