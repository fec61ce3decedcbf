"""The kinds of record that can be read, for callers that are told the kind by name."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Final, NamedTuple

from ...ledger.errors import InputError, suggest
from ..ledger import TenantLedger
from . import actions, calls, configs, events, limits, runs
from .pages import Page, Paging
from .records import Record


class Readable(NamedTuple):
    one: Callable[[TenantLedger, str], Awaitable[Record]]
    page: Callable[..., Awaitable[Page[Any]]]
    filters: tuple[str, ...] = ()
    subject: str | None = None  # The kind of subject whose events change these records.


def _whole(
    read: Callable[[TenantLedger], Awaitable[Sequence[Record]]],
) -> Callable[..., Awaitable[Page[Any]]]:
    """Makes a short list, which needs no paging, look like a single page."""

    async def page(tenant: TenantLedger, paging: Paging) -> Page[Any]:
        return Page(list(await read(tenant)), None)

    return page


KINDS: Final = {
    "actions": Readable(
        actions.get_action,
        actions.list_actions,
        ("status", "capability", "run", "contradicted", "since"),
        "action",
    ),
    "calls": Readable(
        calls.get_call, calls.list_calls, ("phase", "transfer", "stale", "since"), "call"
    ),
    "runs": Readable(runs.get_run, runs.list_runs, ("since",), "run"),
    "config": Readable(configs.get_config, _whole(configs.list_configs)),
    "budgets": Readable(limits.get_budget, _whole(limits.list_budgets)),
    "circuits": Readable(limits.get_circuit, _whole(limits.list_circuits)),
    "events": Readable(
        events.get_event, events.list_events, ("after", "action", "call", "bodies", "since")
    ),
}


def kind_named(name: str) -> str:
    """Accepts the singular too, so `action` gives `actions`."""
    for kind in (name, f"{name}s"):
        if kind in KINDS:
            return kind
    raise InputError(f"{name[:60]!r} is not a kind of record. {suggest(name, KINDS)}")
