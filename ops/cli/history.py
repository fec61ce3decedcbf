"""The `recover` command, which lets a tenant go on after Redis or history has lost events."""

from typing import Annotated

from ...ledger.errors import NotFound
from ...ledger.history.log import LogWithHistory
from ...ledger.history.restart import Loss
from ...producers.actions.decisions import login_name
from ...producers.audit import recovery
from ...projections.ledger import Ledger
from ..output.terminal import Output
from .audit.exports import list_held
from .confirmation import agreed
from .inputs import ForAllTenants, Yes, flag
from .invocation import Invocation


async def recover(
    invocation: Invocation,
    yes: Yes = False,
    all_tenants: ForAllTenants = False,
    restored: Annotated[
        bool, flag("--restored", "Both tiers came from backups: hold open work even if they agree.")
    ] = False,
    new_history: Annotated[
        bool, flag("--new-history", "History is lost for good: go on with this empty one.")
    ] = False,
) -> bool:
    """Go on from history after the store was flushed, restored or failed over."""
    out = invocation.out
    async with invocation.ledger() as ledger:
        names = [tenant.name for tenant in await invocation.tenants(ledger, all_tenants)]
        losses: dict[LogWithHistory, tuple[Loss, list[str]]] = {}
        for name in names or [invocation.tenant]:
            log = recovery.log_to_recover(ledger.store, name)
            if loss := await recovery.assess(log, restored=restored, new_history=new_history):
                out.say(f"{name}: {recovery.told(loss)}", "yellow")
                forgotten = [] if loss.kept else await recovery.open_work(log)
                if forgotten:
                    out.say(f"These are unfinished, and will be forgotten: {', '.join(forgotten)}")
                losses[log] = loss, forgotten
            elif await log.head() or (all_tenants and names):
                out.result({"tenant": name, "recovered": False}, f"{name}: nothing is lost.")
            else:
                others = "" if all_tenants else " For the other tenants, give --all-tenants."
                raise NotFound(
                    f"Neither Redis nor history has tenant {name!r}. Check the tenant, the store "
                    f"and `store.history`.{others}"
                )
        if losses and not yes and not agreed(out, "To go on, run the same command with --yes."):
            out.say("Nothing was changed.")
            return False
        for log, (loss, forgotten) in losses.items():
            await _go_on(out, ledger, log, loss, forgotten)
    return True


async def _go_on(
    out: Output, ledger: Ledger, log: LogWithHistory, loss: Loss, forgotten: list[str]
) -> None:
    held, set_aside = await recovery.recover(ledger.store, ledger.config, log, loss, login_name())
    record = {"tenant": log.tenant, "recovered": True, "kept": loss.kept, "known": loss.known}
    outcome = f"goes on from event {loss.kept}" if loss.kept else "starts again with an empty log"
    out.result(
        record | {"set_aside": set_aside, "forgotten": forgotten} | held._asdict(),
        f"{log.tenant}: {outcome}.",
    )
    if set_aside:
        out.say(f"What Redis still had of its log is kept as {set_aside}.")
    list_held(out, held, "the loss")
