"""Finds what is wrong with history, and with each tenant's two tiers."""

import socket
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...ledger.errors import StoreError, StoreUnavailable
from ...ledger.formats.units import SECOND
from ...ledger.history.database import Database
from ...ledger.history.log import LogWithHistory
from ...ledger.history.restart import loss_of
from ...ledger.history.sql import HistoryUnavailable
from ...ledger.history.tables import tenant_names
from ...ledger.storage import Store
from ...ledger.store.embedded.supervisor import is_nearly_full
from ...ledger.store.server_checks import Finding, inspect_eviction_rights
from ...projections.ledger import Ledger
from ...projections.queries.history import Lag, lag_of
from ..monitoring.presence import live_workers
from .store import weighed

_OVERDUE_US = 30 * SECOND


class HistoryReport(NamedTuple):
    findings: list[Finding]
    usable: list[str]  # The other checks are for these tenants, so a fault is reported once.


async def history_report(ledger: Ledger) -> HistoryReport:
    store = ledger.store
    names = await store.tenants(rescan=True)
    if store.history is None:
        return await _without_history(store, names)
    try:
        found = [finding async for finding in _database_findings(ledger, store.history)]
        names = sorted({*names, *await tenant_names(store.history)})  # A flushed store lists none.
    except StoreError as error:
        return HistoryReport([Finding("error", str(error))], [])
    found += await inspect_eviction_rights(store.connection)
    lags: dict[str, Lag] = {}
    for name in names:
        try:
            lags[name] = await _lag_if_sound(ledger, name)
        except HistoryUnavailable as error:
            return HistoryReport([*found, Finding("error", str(error))], [])
        except StoreUnavailable:
            raise
        except StoreError as error:
            found.append(Finding("error", str(error)))
    found += filter(None, (_overdue(name, lag) for name, lag in lags.items()))
    if lags:
        found.append(_summary(list(lags.values())))
    return HistoryReport(found, list(lags))


async def _without_history(store: Store, names: Sequence[str]) -> HistoryReport:
    if store.connection.in_memory:
        return HistoryReport([], list(names))
    call = store.connection.call
    attached = [name for name in names if await call("HGET", store.log(name).keys.attachment, "id")]
    setting = "Set `store.history` or COUNTERFOIL_HISTORY"
    found = [
        Finding(
            "error",
            f"Tenant {name} keeps its history in a SQL database, and none is configured here, so "
            f"nothing can be written to it. {setting} to the one that its workers have.",
        )
        for name in attached
    ]
    unneeded = (
        "None is configured, and no tenant needs one. Redis keeps the whole past, and a flush "
        f"would go unnoticed. {setting} to change that."
    )
    return HistoryReport(
        found or [Finding("ok", unneeded)], [name for name in names if name not in attached]
    )


async def _database_findings(ledger: Ledger, history: Database) -> AsyncIterator[Finding]:
    product, size, syncs = await history.read(lambda sql: (sql.product(), sql.size(), sql.syncs()))
    where = f"History at {history.name}"
    yield Finding("ok", f"{where} is {product}, and takes {size / 1e6:,.1f} MB.")
    if not syncs:
        text = (
            f"{where} has fsync off, so a crash can lose what has left Redis, and repeat effects. "
            "Set fsync to on, or accept the risk with `store: {durability: relaxed}`."
        )
        yield weighed(Finding("warning", text), ledger.config)
    if history.is_a_file and not ledger.store.embedded:
        if is_nearly_full(Path(history.name).parent):
            text = f"{where} is on a disk that is nearly full. Free some space, or the copy stops."
            yield Finding("warning", text)
        workers = await live_workers(ledger.store) or ()
        hosts = sorted({socket.gethostname(), *(worker.host for worker in workers)} - {""})
        if len(hosts) > 1:
            yield Finding(
                "warning",
                f"{where} is a SQLite file, and this store is used from {', '.join(hosts[:5])}. "
                "Machines cannot share the file, and a network disk can corrupt it. Use "
                "PostgreSQL, unless those are containers that share one local disk.",
            )


async def _lag_if_sound(ledger: Ledger, name: str) -> Lag:
    log = ledger.tenant(name).log
    assert isinstance(log, LogWithHistory)
    await log.attachment()  # It raises for another ledger's history, and for one that is behind.
    if loss := await loss_of(log):
        raise StoreError(
            f"Tenant {name} is stopped: the store has lost a part of it, as after a flush, a "
            f"failover or a restored backup. Redis ends at event {loss.head}, and history at event "
            f"{loss.position}. If this is the right store, "
            f"run `counterfoil recover --tenant {name}`."
        )
    await log.read()  # It raises if the projections are lost.
    return await lag_of(log)


def _overdue(name: str, lag: Lag) -> Finding | None:
    if lag.events and not lag.attached:
        cause = f"Tenant {name} is not attached yet, so history has none of its events."
    elif lag.age_us > _OVERDUE_US:
        cause = (
            f"History lacks the last {lag.events:,} of the events of tenant {name}, and is "
            f"{lag.age_us // SECOND:,}s behind. A flush would lose them."
        )
    else:
        return None
    remedy = "Start `counterfoil work`, or look in the log of a worker that is running."
    return Finding("warning", f"{cause} {remedy}")


def _summary(lags: Sequence[Lag]) -> Finding:
    events, behind = sum(lag.head for lag in lags), sum(lag.events for lag in lags)
    evicted = sum(lag.evicted_through for lag in lags)
    return Finding(
        "ok",
        f"Of {events:,} events, {events - behind:,} are copied and {evicted:,} are evicted. "
        f"The copy is {max(lag.age_us for lag in lags) / SECOND:,.1f}s behind.",
    )
