"""Notices an `event` in the config that no webhook of its provider can match."""

from collections.abc import Callable

from ....ledger.errors import suggest
from ....ledger.formats.names import matches_any


def only(*names: str) -> Callable[[str], str | None]:
    """For a provider that publishes the whole list of its events."""

    def correction(written: str) -> str | None:
        if any(matches_any(name, [written]) for name in names):
            return None
        return suggest(written, names)

    return correction
