"""Reads the actions that a comparison needs, and gives its findings a page at a time."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any

import orjson

from ...ledger.errors import InputError
from ...ledger.events.envelope import id_of
from ...ledger.formats.paths import look_up
from ...ledger.formats.units import parse_period
from ...ledger.history.log import LogWithHistory
from ...ledger.store.indexes import Range
from ...ledger.store.log import parse_state
from ..actions.indexes import Indexes
from ..actions.state import ActionState, action_subject
from ..ledger import TenantLedger
from ..queries.action_list import unknown_capability
from ..queries.actions import content
from ..queries.pages import MAX_PAGE, load_revisions
from ..queries.sources import with_receipts
from .findings import Comparison, Entry, Matcher, Period
from .statement import Statement, plain


async def compare(
    tenant: TenantLedger, statement: Statement, capability: str, since: Any, until: Any
) -> AsyncGenerator[list[Comparison]]:
    """Gives the actions that no row names as it comes to them, and then every row."""
    if problem := await unknown_capability(tenant, capability):
        raise InputError(problem)
    period = await _period(tenant, since, until)
    matcher, path = Matcher(statement, period, tenant.name), statement.amount_path
    async for page in _relevant(tenant, capability, period, matcher):
        named = [entry for entry in page if matcher.names(entry.state)]
        others = [entry for entry in page if not matcher.names(entry.state)]
        entries = await _with_amounts(tenant, named, path) + others
        if found := list(filter(None, map(matcher.see, entries))):
            yield found
    async for page in _pages(tenant, Indexes.status("unknown"), Period()):
        own = [entry for entry in page if entry.state.capability == capability]
        for entry in await _with_amounts(tenant, own, path):
            matcher.suspect(entry)
    rows = matcher.rows()
    while found := list(islice(rows, MAX_PAGE)):
        yield found


async def _period(tenant: TenantLedger, since: Any, until: Any) -> Period:
    return Period(*parse_period(since, until, (await tenant.read()).now_us))


async def _relevant(
    tenant: TenantLedger, capability: str, period: Period, matcher: Matcher
) -> AsyncIterator[list[Entry]]:
    """Gives the period's actions, and then looks outside it for the ids that are still open."""
    index = Indexes.capability(capability)
    async for page in _pages(tenant, index, period):
        yield page
    if not (wanted := matcher.unconfirmed) or period == Period():
        return
    if history := await tenant.history():
        receipts = iter(sorted(wanted))
        while some := list(islice(receipts, MAX_PAGE)):
            page = await _with_receipts(tenant, history, some)
            yield [entry for entry in page if entry.state.capability == capability]
        return
    outside = [_pages(tenant, index, Period(0, period.since_us), wanted, newest_first=True)]
    if period.until_us is not None:
        outside.append(_pages(tenant, index, Period(period.until_us), wanted))
    # Redis has no index of receipts. The two sides of the period take turns, since a row's action
    # is likeliest to be near an edge.
    while outside and wanted:
        side = outside.pop(0)
        if (found := await anext(side, None)) is not None:
            outside.append(side)
            yield found


async def _with_receipts(
    tenant: TenantLedger, history: LogWithHistory, receipts: Sequence[str]
) -> list[Entry]:
    items = await with_receipts(history, receipts)
    found = await load_revisions(tenant, [action_subject(item.rest) for item in sorted(items)])
    return [Entry(id_of(subject), *revision) for subject, revision in found.items()]


async def _pages(
    tenant: TenantLedger,
    index: str,
    period: Period,
    receipts: set[str] | None = None,
    *,
    newest_first: bool = False,
) -> AsyncIterator[list[Entry]]:
    """With `receipts`, it gives only the actions that have one of them."""
    last_us = None if period.until_us is None else period.until_us - 1
    range_ = Range(index, MAX_PAGE, period.since_us, last_us, reverse=newest_first)
    (items,) = (await tenant.read(ranges=[range_])).ranges
    while items:
        ids = {action_subject(item.rest): item.rest for item in items}
        snapshot = await tenant.read(list(ids), ranges=[range_._replace(after=items[-1].cursor)])
        (items,), page = snapshot.ranges, []
        for subject, stored in snapshot.fields.items():
            if stored is not None:
                revision, payload = parse_state(stored)
                action = ActionState(*orjson.loads(payload))
                if receipts is None or action.receipt_or_pending_id in receipts:
                    page.append(Entry(ids[subject], revision, action))
        yield page


async def _with_amounts(
    tenant: TenantLedger, entries: Sequence[Entry], path: str | None
) -> list[Entry]:
    if path is None:
        return list(entries)
    keys = [one.state.request if path.startswith("args") else one.state.outcome for one in entries]
    bodies = await tenant.log.bodies(list(filter(None, keys)))
    amounts = [look_up(path, content(bodies.get(key))) for key in keys]
    return [
        Entry(*entry[:3], _exact(amount)) for entry, amount in zip(entries, amounts, strict=True)
    ]


def _exact(value: object) -> Decimal | None:
    """A float counts as the digits that JSON shows. Some providers send a number as text."""
    if type(value) in (int, float, str):
        with suppress(InvalidOperation):
            if (number := Decimal(str(value))).is_finite() and abs(number.adjusted()) < 100:
                return plain(number)
    return None
