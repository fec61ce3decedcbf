"""What every query shares: states by id, pages, and their cursors."""

import base64
import re
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from ...ledger.errors import InputError, NotFound
from ...ledger.formats.values import id_problem
from ...ledger.store.indexes import Range
from ...ledger.store.log import parse_state
from .. import kinds
from ..ledger import TenantLedger

T = TypeVar("T")

MAX_PAGE = 1_000


class Page(NamedTuple, Generic[T]):
    items: list[T]
    next: str | None  # The next page's cursor. Even an empty page can have one.


class Revision(NamedTuple, Generic[T]):
    seq: int
    state: T


class Paging(NamedTuple):
    limit: int = 100
    cursor: str | None = None
    newest_first: bool = False


async def load_revisions(tenant: TenantLedger, subjects: Sequence[str]) -> dict[str, Revision[Any]]:
    """Returns the states that exist, in the order asked for, with their latest seqs."""
    found = {}
    for subject, stored in (await tenant.read(subjects)).fields.items():
        if stored is not None:
            seq, payload = parse_state(stored)
            found[subject] = Revision(seq, kinds.decode(subject, payload))
    return found


async def load_states(tenant: TenantLedger, subjects: Sequence[str]) -> dict[str, Any]:
    found = await load_revisions(tenant, subjects)
    return {subject: revision.state for subject, revision in found.items()}


def not_found(kind: str, id_: str) -> NotFound:
    return NotFound(f"There is no {kind} {id_[:255]!r}. Check the id and the tenant.")


async def find(tenant: TenantLedger, kind: str, id_: str) -> Revision[Any]:
    """Raises NotFound if there is no such subject, or if no subject could have this id."""
    subject = f"{kind}:{id_!s}"
    if id_problem(str(id_), "id") or not (found := await load_revisions(tenant, [subject])):
        raise not_found(kind, str(id_))
    return found[subject]


async def count(tenant: TenantLedger, indexes: Sequence[str]) -> list[int]:
    return await tenant.sizes([Range(index) for index in indexes])


async def last_seq_by(tenant: TenantLedger, time_us: int) -> int:
    """Finds the last event at or before a time, or 0. It can bisect, since times never go back."""
    low, high = 0, await tenant.head()
    while low < high:
        middle = (low + high + 1) // 2
        (entry,) = await tenant.log.entries(middle - 1, 1)
        low, high = (middle, high) if entry.at_us <= time_us else (low, middle - 1)
    return low


def encode_cursor(position: str) -> str:
    return base64.urlsafe_b64encode(position.encode()).decode().rstrip("=")


def decode_cursor(cursor: str | None) -> str:
    if not cursor:
        return ""
    try:
        position = base64.urlsafe_b64decode(cursor + "==").decode()
        if not re.match("[0-9a-f]{14} ", position):
            raise ValueError
    except ValueError:
        raise InputError("That is not a cursor. Pass the `next` of the page before.") from None
    return position
