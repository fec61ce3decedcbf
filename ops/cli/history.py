"""The `recover` command, which lets a tenant go on after its store has lost events."""

import sys
from typing import Annotated

import typer

from ...ledger.errors import InputError
from ...ledger.history.restart import Loss, loss_of
from ...ledger.history.tables import tenant_names
from ...producers.actions.decisions import login_name
from ...producers.audit import recovery
from ..output.terminal import Output
from .audit.exports import list_held
from .inputs import ForAllTenants, flag
from .invocation import Invocation


async def recover(
    invocation: Invocation,
    yes: Annotated[bool, flag("--yes", "Do not ask.")] = False,
    all_tenants: ForAllTenants = False,
) -> bool:
    """Go on from history after the store was flushed, restored or failed over."""
    out = invocation.out
    async with invocation.ledger() as ledger:
        store, names = ledger.store, {invocation.tenant}
        if all_tenants and store.history:  # A store that was flushed knows of no tenant.
            names = {*await store.tenants(rescan=True), *await tenant_names(store.history)}
        logs = [recovery.log_to_recover(store, name) for name in sorted(names)]
        losses = {log: await loss_of(log) for log in logs}
        for log, loss in losses.items():
            if loss is None:
                out.result(
                    {"tenant": log.tenant, "recovered": False}, f"{log.tenant}: nothing is lost."
                )
            else:
                out.say(f"{log.tenant}: {_told(loss)}", "yellow")
        if any(losses.values()) and not yes and not _agreed(out):
            out.say("Nothing was changed.")
            return False
        for log, loss in losses.items():
            if loss is not None:
                held, set_aside = await recovery.recover(
                    store, ledger.config, log, loss, login_name()
                )
                kept = loss.position if loss.needs_history else loss.head
                record = {
                    "tenant": log.tenant,
                    "recovered": True,
                    "kept": kept,
                    "known": loss.known,
                }
                out.result(
                    record | {"set_aside": set_aside} | held._asdict(),
                    f"{log.tenant}: goes on from event {kept}.",
                )
                if set_aside:
                    out.say(f"The events that history lacked are kept in Redis as {set_aside}.")
                list_held(out, held, "the loss")
    return True


def _told(loss: Loss) -> str:
    kept = loss.position if loss.needs_history else loss.head
    text = f"Redis ends at event {loss.head}, and history at event {loss.position}. "
    if loss.diverged:
        text += "Their logs differ, so Redis's will be set aside. "
    return (
        f"{text}The ledger will go on from event {kept}. Whatever happened after that is lost, and "
        "an action that was admitted after it would run again if it were submitted again. Work "
        "that was open then will wait for a person."
    )


def _agreed(out: Output) -> bool:
    if out.json or not sys.stdin.isatty():
        raise InputError(
            "Nothing was changed. To go on from there, run `counterfoil recover --yes`."
        )
    return typer.confirm("Go on?")
