"""The people whom actions and webhooks are about. The log holds only a keyed hash of each."""

import hmac
from collections.abc import Iterable

from ..ledger.store.indexes import member


def hashed(key: bytes, people: Iterable[str]) -> list[str]:
    return sorted({hmac.digest(key, person.encode(), "sha256").hex()[:24] for person in people})


def index_name(person_hash: str) -> str:
    """Each item of this index ends with the subject of an action or of a webhook."""
    return f"about:{person_hash}"


def members(subject: str, time_us: int, about: Iterable[str]) -> list[str]:
    return [member(index_name(person), time_us, subject) for person in about]
