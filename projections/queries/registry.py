"""The kinds of record that can be read, for callers that are told the kind by name."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Final, NamedTuple

from ..ledger.errors import InputError, suggest
from . import (
    action_queries,
    call_queries,
    config_queries,
    event_queries,
    limit_queries,
    run_queries,
)
from .ledger import TenantLedger
from .paging import Page, Paging
from .records import Record


class Readable(NamedTuple):
    one: Callable[[TenantLedger, str], Awaitable[Record]]
    page: Callable[..., Awaitable[Page[Any]]]
    filters: tuple[str, ...] = ()
    subject: str | None = None  # The kind of subject whose events change these records.


def _whole(
    read: Callable[[TenantLedger], Awaitable[Sequence[Record]]],
) -> Callable[..., Awaitable[Page[Any]]]:
    async def page(tenant: TenantLedger, paging: Paging) -> Page[Any]:
        return Page(list(await read(tenant)), None)

    return page


KINDS: Final = {
    "actions": Readable(
        action_queries.get_action,
        action_queries.list_actions,
        ("status", "capability", "run", "contradicted", "since"),
        "action",
    ),
    "calls": Readable(
        call_queries.get_call,
        call_queries.list_calls,
        ("phase", "transfer", "stale", "since"),
        "call",
    ),
    "runs": Readable(run_queries.get_run, run_queries.list_runs, ("since",), "run"),
    "config": Readable(config_queries.get_config, _whole(config_queries.list_configs)),
    "budgets": Readable(limit_queries.get_budget, _whole(limit_queries.list_budgets)),
    "circuits": Readable(limit_queries.get_circuit, _whole(limit_queries.list_circuits)),
    "events": Readable(
        event_queries.get_event,
        event_queries.list_events,
        ("after", "action", "call", "bodies", "since"),
    ),
}


def kind_named(name: str) -> str:
    """`action` will do for `actions`."""
    for kind in (name, f"{name}s"):
        if kind in KINDS:
            return kind
    raise InputError(f"{name[:60]!r} is not a kind of record. {suggest(name, KINDS)}")
