"""Reads phone calls, and works out which of them are stale."""

from collections.abc import Sequence

from ...ledger.config.schema import Config
from ...ledger.config.sources import STALE_AFTER_US
from ...ledger.formats.units import to_datetime
from ..ledger import TenantLedger
from ..webhooks import calls
from ..webhooks.calls import OPEN, PHASES, TRANSFERS, CallState
from .configs import config_of
from .pages import Page, Paging, find, one_of, page_of_states
from .records import Call, TransferAttempt


def _record(tenant: str, call_id: str, call: CallState, config: Config, now_us: int) -> Call:
    source = config.sources_by_id.get(call.source)
    patience_us = source.stale_after_us if source else STALE_AFTER_US
    named = {attempt: state for attempt, state in call.transfers.items() if attempt}
    attempts = named or call.transfers
    return Call(
        call_id=call_id,
        tenant=tenant,
        source=call.source,
        phase=call.phase,
        transfer=call.transfer,
        transfers=[TransferAttempt(id=id_ or None, state=s) for id_, s in attempts.items()],
        stale=call.phase in OPEN and now_us > call.last_heard_us + patience_us,
        first_heard_at=to_datetime(call.first_heard_us),
        last_heard_at=to_datetime(call.last_heard_us),
    )


async def get_call(tenant: TenantLedger, call_id: str) -> Call:
    call = (await find(tenant, "call", call_id)).state
    config, now_us = await config_of(tenant), (await tenant.read()).now_us
    return _record(tenant.name, str(call_id), call, config, now_us)


async def list_calls(
    tenant: TenantLedger,
    paging: Paging,
    *,
    phase: str | Sequence[str] | None = None,
    transfer: str | Sequence[str] | None = None,
    stale: bool = False,
) -> Page[Call]:
    phases = [name for name in one_of("phase", phase, PHASES) if name in OPEN or not stale]
    transfers = one_of("transfer", transfer, TRANSFERS)
    config, now_us = await config_of(tenant), (await tenant.read()).now_us
    indexes = [calls.index_name(phase, transfer) for phase in phases for transfer in transfers]
    page = await page_of_states(tenant, "call", [indexes], paging)
    found = [
        _record(tenant.name, call_id, call, config, now_us)
        for call_id, (_, call) in page.items
        if call.phase in phases and call.transfer in transfers
    ]
    return Page([call for call in found if call.stale or not stale], page.next)
