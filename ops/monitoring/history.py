"""The metrics of a tenant's two tiers."""

from ...ledger.errors import LogDamaged
from ...ledger.formats.units import SECOND
from ...ledger.history.log import LogWithHistory
from ...ledger.store.log import seq_of
from ...projections.queries.history import lag_of, unless_down
from .figures import Figure


async def history_figures(log: LogWithHistory, history_up: bool) -> tuple[bool, list[Figure]]:
    """Also says whether the tenant is stopped. What Redis knows is given even then."""
    figures, lost = [], False
    try:
        if history_up and (lag := await unless_down(lag_of(log))):
            figures.append(Figure("history_lag_events", {}, lag.events))
            figures.append(Figure("history_lag_seconds", {}, lag.age_us / SECOND))
    except LogDamaged:  # One of the tiers has lost events.
        lost = True
    call, keys = log.connection.call, log.keys
    evicted_through, mark = await call("HMGET", keys.attachment, "evicted_through", "stopped")
    first = await call("XRANGE", keys.log, "-", "+", "COUNT", 1)
    stopped = lost or mark is not None
    return stopped, [
        *figures,
        Figure("tenant_stopped", {}, stopped),
        Figure("evicted_through", {}, int(evicted_through or 0)),
        Figure("store_events", {}, await log.head() - seq_of(first[0]) + 1 if first else 0),
        Figure("store_records", {}, await call("HLEN", keys.state)),
    ]
