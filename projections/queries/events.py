"""Reads the events of the log: one, a page, a subject's history, or each as it comes."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any

from ...ledger.errors import InputError, NotFound, StoreUnavailable
from ...ledger.events.bodies import body_key
from ...ledger.events.envelope import VERSION, Entry
from ...ledger.formats.units import parse_since, to_datetime
from ..ledger import TenantLedger
from .pages import MAX_PAGE, Page, Paging, find
from .records import Event

_SEQ = re.compile(r"[0-9]{1,18}")
_FOLLOW_WAIT_MS = 1_000
_OUTAGE_PAUSE_SECONDS = 0.5


def parse_seq(text: str | int) -> int:
    if not _SEQ.fullmatch(str(text)):
        raise InputError(f"{str(text)[:60]!r} is not a position in the log. Give a seq, or 0.")
    return int(text)


async def event_records(
    tenant: TenantLedger, entries: Sequence[Entry], *, bodies: bool
) -> list[Event]:
    keys = [body_key(entry.fact.body_digest) for entry in entries]
    found = await tenant.log.bodies(list(filter(None, keys))) if bodies else {}
    return [
        Event(
            seq=seq,
            at=to_datetime(at_us),
            tenant=tenant.name,
            type=fact.type,
            subject=fact.subject,
            actor=fact.actor,
            data=dict(fact.data),
            version=VERSION,
            prev=prev,
            body_digest=fact.body_digest or None,
            body=body.content() if (body := found.get(key)) else None,
        )
        for (seq, at_us, prev, fact), key in zip(entries, keys, strict=True)
    ]


async def history(tenant: TenantLedger, kind: str, id_: str) -> list[Entry]:
    """Returns one subject's events, without reading any others."""
    return await tenant.log.chain((await find(tenant, kind, id_)).seq)


async def last_seq_by(tenant: TenantLedger, time_us: int) -> int:
    """Finds the last event at or before a time, or 0. It can bisect, since times never go back."""
    low, high = 0, await tenant.head()
    while low < high:
        middle = (low + high + 1) // 2
        (entry,) = await tenant.log.entries(middle - 1, 1)
        low, high = (middle, high) if entry.at_us <= time_us else (low, middle - 1)
    return low


async def event_pages(
    tenant: TenantLedger, after: int, *, follow: bool, bodies: bool
) -> AsyncIterator[list[Event]]:
    """When following, a page is empty after each idle second, and an outage is waited out."""
    after, wait_ms = parse_seq(after), 0
    while True:
        try:
            entries = await tenant.log.entries(after, MAX_PAGE, wait_ms=wait_ms)
            page = await event_records(tenant, entries, bodies=bodies)
        except StoreUnavailable:
            if not wait_ms:
                raise
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)
            continue
        yield page
        if not follow and len(page) < MAX_PAGE:
            return
        after = page[-1].seq if page else after
        wait_ms = _FOLLOW_WAIT_MS if follow else 0


async def get_event(tenant: TenantLedger, seq: str, *, bodies: bool = False) -> Event:
    is_seq = _SEQ.fullmatch(seq) and 0 < int(seq) <= await tenant.head()
    if not is_seq or not (entries := await tenant.log.entries(int(seq) - 1, 1)):
        raise NotFound(f"There is no event {seq[:60]!r}. Check the seq and the tenant.")
    return (await event_records(tenant, entries, bodies=bodies))[0]


async def start_of(tenant: TenantLedger, after: int | str | None, since: Any) -> int:
    """Returns the seq after which a listing begins."""
    position = parse_seq(after or 0)
    if since is None:
        return position
    since_us = parse_since(since, (await tenant.read()).now_us)
    return max(position, await last_seq_by(tenant, since_us - 1))


async def list_events(
    tenant: TenantLedger,
    paging: Paging,
    *,
    after: int | None = None,
    action: str | None = None,
    call: str | None = None,
    bodies: bool = False,
) -> Page[Event]:
    """The cursor of a page of events is simply a seq."""
    low, high = await start_of(tenant, after, paging.since), await tenant.head()
    if paging.cursor and paging.newest_first:
        high = min(high, parse_seq(paging.cursor) - 1)
    elif paging.cursor:
        low = max(low, parse_seq(paging.cursor))
    if action or call:
        own = await history(tenant, "action" if action else "call", action or call or "")
        entries = [entry for entry in own if low < entry.seq <= high]
        matches = len(entries)
    else:
        matches = max(0, high - low)
        size = min(matches, paging.limit)
        start = high - size if paging.newest_first else low
        entries = await tenant.log.entries(start, size) if size else []
    shown = (entries[::-1] if paging.newest_first else entries)[: paging.limit]
    more = shown and matches > len(shown)
    events = await event_records(tenant, shown, bodies=bodies)
    return Page(events, str(shown[-1].seq) if more else None)
