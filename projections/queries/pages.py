"""Reads states by id, or a page at a time through an index, however many there are."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from ...ledger.errors import InputError, NotFound, suggest
from ...ledger.events.envelope import id_of
from ...ledger.formats.units import parse_since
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
    since: Any = None  # A time, or a duration counted back from now.
    newest_first: bool = False


def one_of(name: str, given: str | Sequence[str] | None, known: Sequence[str]) -> list[str]:
    """Reads a filter that is given as a list or with commas. No filter means every value."""
    if not given:
        return list(known)
    parts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(part, str) for part in parts):
        raise InputError(f"`{name}` must be text, or a list of texts. Known: {', '.join(known)}.")
    chosen = list(dict.fromkeys(word.strip() for part in parts for word in part.split(",")))
    for word in chosen:
        if word not in known:
            raise InputError(f"{word[:60]!r} is not a {name}. {suggest(word, known)}")
    return chosen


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


async def ranges_for(
    tenant: TenantLedger, choices: Sequence[Sequence[str]], paging: Paging
) -> list[Range]:
    """Says where a page's items are, with one item more to tell whether there is a next page.

    Each choice is a set of indexes that together hold every match, and the smallest one is taken.
    """
    indexes = choices[0]
    if len(choices) > 1:
        sizes = [sum(await count(tenant, choice)) for choice in choices]
        indexes = choices[sizes.index(min(sizes))]
    since_us = 0
    if paging.since is not None:
        since_us = parse_since(paging.since, (await tenant.read()).now_us)
    after, reverse = _decode_cursor(paging.cursor), paging.newest_first
    return [Range(index, paging.limit + 1, since_us, None, after, reverse) for index in indexes]


async def page_of_states(
    tenant: TenantLedger, kind: str, choices: Sequence[Sequence[str]], paging: Paging
) -> Page[tuple[str, Revision[Any]]]:
    """Returns ids with their states. The caller filters them, as an index may hold others too."""
    found = (await tenant.read(ranges=await ranges_for(tenant, choices, paging))).ranges
    items = sorted((item for items in found for item in items), reverse=paging.newest_first)
    shown = items[: paging.limit]
    states = await load_revisions(tenant, [f"{kind}:{item.rest}" for item in shown])
    return Page(
        [(id_of(subject), revision) for subject, revision in states.items()],
        encode_cursor(shown[-1].cursor) if len(items) > len(shown) else None,
    )


def encode_cursor(position: str) -> str:
    return base64.urlsafe_b64encode(position.encode()).decode().rstrip("=")


def _decode_cursor(cursor: str | None) -> str:
    if not cursor:
        return ""
    try:
        position = base64.urlsafe_b64decode(cursor + "==").decode()
        int(position[:14], 16)
    except ValueError:
        raise InputError("That is not a cursor. Pass the `next` of the page before.") from None
    return position
