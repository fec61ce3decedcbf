"""Why admission turns a request down: a code for programs, and a sentence for people."""

from typing import NamedTuple


class Refusal(NamedTuple):
    reason: str
    detail: str


class Refused(Exception):
    """Ends screening. Its arguments are a refusal's."""
