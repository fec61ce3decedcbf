"""Finds faults in seals and erasures. It reads only the end of each log; `verify` reads it all."""

from collections.abc import AsyncIterator, Sequence

from ...ledger.audit import body_files
from ...ledger.audit.keyring import Keyring, read_keyring
from ...ledger.audit.seals import SealStatus, require_key, require_sound
from ...ledger.errors import StoreError, StoreUnavailable
from ...ledger.formats.units import SECOND
from ...ledger.storage import Store
from ...ledger.store.log import Log
from ...ledger.store.server_checks import Finding
from ...projections.ledger import TenantLedger

UNFINISHED_ERASURE = (
    "An erasure has not finished, so files may still hold its bodies. Run that `erase` again."
)
_OVERDUE_US = 30 * SECOND


async def audit_findings(store: Store, tenants: Sequence[TenantLedger]) -> list[Finding]:
    try:
        keyring = read_keyring(store.seal_key) if store.seal_key else {}
    except StoreError as error:
        return [Finding("error", str(error))]
    found = []
    for tenant in tenants:
        try:
            found += [finding async for finding in _log_findings(store, tenant.log, keyring)]
        except StoreUnavailable:
            raise
        except StoreError as error:
            found.append(Finding("error", str(error)))
    if store.seal_key is None:
        text = (
            "The log is unsealed, so a change to it could go unseen. Set `store: {seal_key: FILE}`."
        )
        return [Finding("warning", text), *found]
    key = f"is {[*keyring][-1]}" if keyring else f"is not at {store.seal_key} yet"
    return [Finding("ok", f"The seal key {key}."), *found]


async def _log_findings(store: Store, log: Log, keyring: Keyring) -> AsyncIterator[Finding]:
    if await body_files.unfinished(log):
        yield Finding("error", f"Tenant {log.tenant}: {UNFINISHED_ERASURE}")
    standing = await SealStatus.of(log)
    require_sound(log, standing, last := standing.last(log))
    if store.seal_key is None:
        return
    require_key(log, last, keyring, store.seal_key)
    sealed = last.checkpoint.size if last else 0
    for oldest in await log.entries(sealed, 1):
        if oldest.at_us < await store.now_us(log.tenant) - _OVERDUE_US:
            yield Finding(
                "warning",
                f"Tenant {log.tenant}: events after {sealed} have been unsealed for over 30s. "
                "Start `counterfoil work`, or run `counterfoil seal`.",
            )
