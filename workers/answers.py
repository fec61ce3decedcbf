"""What a handler is told, and the ways in which it can answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..ledger.events.idempotency import idempotency_key


@dataclass(frozen=True, slots=True)
class Context:
    """What a handler is told about the attempt, beside its args."""

    action_id: str
    tenant: str
    capability: str
    attempt: int
    run: str | None = None
    pending_id: str | None = None  # A look-up gets the id that came with `Pending` here.
    key_number: int = 0  # How many times it has been retried under a new key.

    @property
    def idempotency_key(self) -> str:
        """It is ASCII, differs between tenants, and stays until a retry asks for a new key."""
        return idempotency_key(self.tenant, self.action_id, self.key_number)


@dataclass(frozen=True, slots=True)
class Receipt:
    """It happened. `usage` corrects the cost that was held, dimension by dimension."""

    id: str | int | None = None
    output: Any = None
    usage: Mapping[str, float] | None = None


@dataclass(frozen=True, slots=True)
class Pending:
    """It was accepted, and is not yet done. A webhook, `reconcile` or an operator settles it."""

    id: str | int | None = None


class Failed(Exception):
    """It did not happen, and will not."""


class Retry(Exception):
    """It did not happen, and may be tried again: in `after` seconds, or else after the backoff."""

    def __init__(self, message: str = "", after: float | None = None) -> None:
        super().__init__(message)
        self.after = after
