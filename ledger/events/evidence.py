"""What someone says about an action's outcome, in the one form that the rules read."""

from collections.abc import Mapping
from typing import Any, Final, Literal, NamedTuple

NOT_STARTED: Final = "not_started"


class Evidence(NamedTuple):
    says: Literal["happened", "accepted", "failed", "retry", "unclear"]
    reason: str = ""
    detail: str | None = None
    receipt_id: str = ""
    output: Any = None
    usage: Mapping[str, int] = {}
    after_us: int | None = None  # The receiver's own wish for when to try again.
    final: bool = False  # Unclear, and another attempt would not help.
    note: str | None = None
