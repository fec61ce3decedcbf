"""Answers a user's own SQL from history's views, once history has caught up with the log."""

import logging
from collections.abc import Sequence
from typing import Final

from ...ledger.errors import InputError, StoreError
from ...ledger.history.tables import tenant_names
from ...ledger.history.user_query import Answer
from ..ledger import TenantLedger

logger = logging.getLogger("counterfoil")

_MAX_SECONDS: Final = 24 * 86_400  # PostgreSQL takes no longer a limit.


async def answer(
    tenant: TenantLedger, query: str, parameters: Sequence[object], seconds: float | None
) -> Answer:
    """The views show every tenant. A fault of another than this one gives only a warning."""
    _check(query, parameters, seconds)
    if (database := tenant.ledger.store.history) is None:
        raise StoreError(
            "SQL needs a history, and this store has none. Set `store.history` or "
            "COUNTERFOIL_HISTORY to a SQLite file or a PostgreSQL database (see docs/history.md). "
            "`counterfoil get` filters and counts without one."
        )
    others = {*await tenant_names(database), *await tenant.ledger.store.tenants()} - {tenant.name}
    await _catch_up(tenant)
    for name in sorted(others):
        try:
            await _catch_up(tenant.ledger.tenant(name))
        except StoreError as error:
            logger.warning("The answer may lack rows of tenant %r. %s", name, error)
    return Answer(database, query, parameters, min(seconds or _MAX_SECONDS, _MAX_SECONDS))


def _check(query: object, parameters: object, seconds: float | None) -> None:
    if not isinstance(query, str) or not query.strip():
        raise InputError("The query is empty, or is not text. Try SELECT * FROM actions LIMIT 10.")
    if not isinstance(parameters, list | tuple):
        raise InputError("`parameters` must be a list, with the values of $1, $2 and so on.")
    for text in (query, *parameters):
        if isinstance(text, str) and (
            "\0" in text or text.encode(errors="replace").decode() != text
        ):
            raise InputError(
                "The query or a parameter holds a NUL, or is not valid Unicode. "
                "The views show a NUL as U+FFFD, so ask for that."
            )
    if seconds is not None and seconds <= 0:
        raise InputError("The timeout must be more than 0. Give a duration such as 5m.")


async def _catch_up(tenant: TenantLedger) -> None:
    if await tenant.history() is None and await tenant.head():
        raise StoreError(
            f"Tenant {tenant.name!r} has not been copied to history. "
            "Run `counterfoil archive --all-tenants` once (see docs/history.md)."
        )
