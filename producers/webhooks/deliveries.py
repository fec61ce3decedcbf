"""What arrives from a provider, and what a provider's module makes of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ...ledger.errors import InputError

Phase = Literal["pending", "started", "ended", "analyzed"]
TransferState = Literal["started", "cancelled", "bridged"]
Transfers = tuple[tuple[str, TransferState], ...]


class Delivery(NamedTuple):
    """One request: the URL that the provider called, lower-case header names, the raw body."""

    url: str
    headers: Mapping[str, str]
    body: bytes

    @classmethod
    def of(
        cls, url: object, headers: Mapping[Any, Any], body: bytes | bytearray | memoryview | str
    ) -> "Delivery":
        """A delivery from whatever types a web framework uses for these parts."""
        if not isinstance(body, bytes | bytearray | memoryview | str):
            raise InputError(
                f"The body is a {type(body).__name__}, but a signature covers bytes. "
                "Pass the request's raw body, before any parsing."
            )
        if not hasattr(headers, "items"):
            raise InputError(f"The headers are a {type(headers).__name__}. Pass a mapping.")
        return cls(
            _text(url),
            {_text(name).lower(): _text(value).strip(" \t") for name, value in headers.items()},
            body.encode(errors="surrogatepass") if isinstance(body, str) else bytes(body),
        )


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return "" if value is None else str(value)


class CallFacts(NamedTuple):
    """What one delivery proves about a call. It goes in the log, so it holds nothing personal.

    `pending` says nothing about the phase. A transfer's attempt id is "" where the provider does
    not tell attempts apart.
    """

    call_id: str
    phase: Phase
    transfers: Transfers = ()


class Answer(NamedTuple):
    """A harmless reply to a message whose sender waits for one."""

    content_type: str
    body: bytes


class Notice(NamedTuple):
    """A delivery, understood.

    Repeats share an `identity`, and only the first is kept, so deliveries with one identity must
    have the same `call`. `known` is False for a genuine event of an unfamiliar type or shape.
    """

    event: str
    identity: str
    payload: Any
    known: bool
    call: CallFacts | None = None
    answer: Answer | None = None


class Provider(NamedTuple):
    """`verify` takes the secrets and Unix seconds; `backfill` takes one record of a file."""

    verify: Callable[[Delivery, Sequence[str], float], None]
    read: Callable[[Delivery], Notice]
    backfill: Callable[[Any], Delivery]
    time_path: str = ""  # Where a payload says when its event occurred.
    records_in: Callable[[Any], Sequence[Any]] = lambda item: [item]  # An item may be a page.
    # Given an `event` from the config that no webhook can match, it says what to write instead.
    correction: Callable[[str], str | None] = lambda written: None
