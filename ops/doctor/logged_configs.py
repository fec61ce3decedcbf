"""Every version of a config that a tenant's log holds, for the checks that look back."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from ...ledger.errors import NotFound, StoreError
from ...ledger.events.bodies import body_key
from ...ledger.events.catalogue import Type
from ...projections.ledger import TenantLedger
from ...projections.queries.events import history


async def versions(tenant: TenantLedger, subject: str) -> AsyncIterator[tuple[int, dict[str, Any]]]:
    """Yields each version once, newest first, with the seq at which it was last logged."""
    seen = set()
    with suppress(NotFound, StoreError):  # Other checks report a log that cannot be read.
        for entry in (await history(tenant, "config", subject.partition(":")[2]))[::-1]:
            if (loaded := Type.CONFIG_LOADED.read(entry.fact)) and loaded["digest"] not in seen:
                seen.add(loaded["digest"])
                key = body_key(entry.fact.body_digest)
                if body := await tenant.log.body(key):
                    yield entry.seq, body.content()["config"]
