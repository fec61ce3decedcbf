"""Lets a tenant go on after its store has lost events.

The tenant stays stopped until the last step, and every step can be repeated. So a recovery that is
interrupted is simply run again.
"""

from contextlib import aclosing, suppress
from typing import NamedTuple

from ...ledger.config.schema import Config
from ...ledger.errors import InputError, LogDamaged
from ...ledger.history import restart
from ...ledger.history.log import LogWithHistory
from ...ledger.history.restart import Loss
from ...ledger.storage import Store
from ...projections import attachment
from ...projections.engine.writer import Writer
from ...projections.history.copier import copy
from ...projections.history.rebuild import heal
from .holds import Held, hold_all


class Recovered(NamedTuple):
    held: Held
    set_aside: str | None  # The key under which the events that history lacks have been kept.


def log_to_recover(store: Store, tenant: str) -> LogWithHistory:
    log = store.log(tenant)
    if not isinstance(log, LogWithHistory):
        raise InputError(
            "`recover` refills the store from its history, and there is none. "
            "Set `store.history` or COUNTERFOIL_HISTORY."
        )
    log.recovering = True
    return log


async def recover(
    store: Store, config: Config, log: LogWithHistory, loss: Loss, by: str
) -> Recovered:
    await restart.stop(log, loss)
    set_aside = await restart.from_history(log) if loss.needs_history else None
    kept = await log.head()
    await heal(log)
    async with aclosing(Writer(log)) as writer:
        held = await hold_all(log, writer, by, "a copy", config)
        await writer.run(attachment.NoteRecovery(attachment.SUBJECT, by, kept, loss.known))
    # A copier may still be about to write lost events. Once history has moved on, it cannot.
    with suppress(LogDamaged):
        await copy(log)
    if (again := await restart.loss_of(log)) and again.needs_history:  # It got there first.
        held, also_set_aside = await recover(store, config, log, again, by)
        return Recovered(held, set_aside or also_set_aside)
    await store.add_tenant(log.tenant)
    await restart.resume(log)
    return Recovered(held, set_aside)
