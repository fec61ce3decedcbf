"""The `erase` and `archive` commands, which take the bodies of events out of the store."""

from collections.abc import Sequence
from typing import Annotated, Literal

from ....ledger.errors import InputError
from ....ledger.formats.names import checked_tenant
from ....ledger.formats.units import parse_since
from ....ledger.storage import Store
from ....producers.actions.decisions import login_name
from ....producers.audit import requests
from ....producers.audit.erasure import Erased
from ....producers.audit.erasure import erase as erase_bodies
from ....producers.audit.tenant_erasure import count_bodies, erase_tenant
from ...output.terminal import Output
from ..confirmation import agreed
from ..inputs import ForAllTenants, argument, check_id, flag, option
from ..invocation import Invocation


async def erase(
    invocation: Invocation,
    scope: Annotated[
        Literal["action", "call", "person", "run", "tenant"], argument("What ID names.")
    ],
    id_: Annotated[str, argument("For a person: as given in `about`.", "ID")],
    dry_run: Annotated[bool, flag("--dry-run", "Only list what would go.")] = False,
    by: Annotated[str | None, option("Who erases. Else your login name.")] = None,
    yes: Annotated[bool, flag("--yes", "Do not ask before erasing a tenant.")] = False,
) -> bool:
    """Delete args, outputs, payloads and notes for good. The log still verifies."""
    check_id(by, "by")
    if scope == "tenant":
        return await _erase_tenant(invocation, id_, by or login_name(), dry_run=dry_run, yes=yes)
    out = invocation.out
    async with invocation.tenant_ledger() as tenant:
        results = await erase_bodies(tenant, scope, id_, by or login_name(), dry_run=dry_run)
    _list(out, results, dry_run=dry_run)
    total = sum(result.bodies for result in results)
    return _conclude(out, total, results, tenant.ledger.store, dry_run=dry_run)


async def _erase_tenant(
    invocation: Invocation, name: str, by: str, *, dry_run: bool, yes: bool
) -> bool:
    out = invocation.out
    if invocation.tenant_was_named and invocation.tenant != name:
        raise InputError(
            f"Two tenants are named: {name!r}, and {invocation.tenant!r} by --tenant or "
            "COUNTERFOIL_TENANT. Nothing was changed. Name only the one to erase."
        )
    async with invocation.ledger() as ledger:
        tenant = ledger.tenant(checked_tenant(name))
        if dry_run or not yes:
            with out.progress("Counting") as progress:
                bodies, unfinished = await count_bodies(tenant, progress)
        if not dry_run and not yes:
            out.say(f"This will erase {bodies:,} bodies of tenant {name}, for good.", "yellow")
            if unfinished:
                out.say(f"{len(unfinished):,} unfinished action(s) will be left alone.")
            if not agreed(out, f"To erase {bodies:,} bodies of tenant {name} for good, add --yes."):
                out.say("Nothing was changed.")
                return False
        if not dry_run:
            with out.progress("Erasing") as progress:
                bodies, unfinished = await erase_tenant(tenant, by, progress)
    _list(out, unfinished, dry_run=dry_run)
    out.result(_record(Erased(f"tenant:{name}", bodies), dry_run=dry_run))
    done = _conclude(out, bodies, unfinished, ledger.store, dry_run=dry_run)
    out.say(
        "Its events, logged configs and API keys stay, and its ids stay used. "
        "It can still take new work, so revoke its keys and remove its sources."
    )
    return done


def _record(erased: Erased, *, dry_run: bool) -> dict[str, object]:
    subject, bodies, unfinished = erased
    result = "would_erase" if dry_run else "erased"
    result = "unfinished" if unfinished else result if bodies else "already_erased"
    return {"subject": subject, "result": result, "bodies": bodies, "status": unfinished or None}


def _list(out: Output, results: Sequence[Erased], *, dry_run: bool) -> None:
    records = [_record(result, dry_run=dry_run) for result in results]
    for record in records:
        out.result(record)
    out.table([{k: "" if v is None else str(v) for k, v in record.items()} for record in records])


def _conclude(
    out: Output, total: int, results: Sequence[Erased], store: Store, *, dry_run: bool
) -> bool:
    out.say(f"\n{total} bodies {'would be' if dry_run else 'were'} erased.", "bold")
    if left := sum(bool(result.unfinished) for result in results):
        out.say(f"{left} unfinished action(s) must end first. Cancel or resolve, then erase again.")
    if total and not dry_run and not store.embedded:
        out.say(
            "The server's own files keep the bytes until it rewrites them (BGREWRITEAOF, BGSAVE)."
        )
    if total and not dry_run and store.history and not store.history.is_a_file:
        out.say("PostgreSQL keeps the bytes until a VACUUM FULL, and in its WAL and its backups.")
    return not left


async def archive(
    invocation: Invocation,
    before: Annotated[str, option("An age such as 30d, or a time.")] = "30d",
    all_tenants: ForAllTenants = False,
) -> None:
    """Move finished work out of Redis: into history, or else its bodies into files."""
    out = invocation.out
    async with invocation.ledger() as ledger:
        parse_since(before, 0)  # A mistake is reported even if there is no tenant.
        for tenant in await invocation.tenants(ledger, all_tenants):
            with out.progress(f"Archiving {tenant.name}") as progress:
                done = await requests.archive(tenant, before, progress)
            if history := ledger.store.history:
                place, moved = history.name, f"{done.subjects} subjects and {done.bodies} bodies"
                record = done.model_dump() | {"history": place, "folder": None}
            else:
                place, moved = str(tenant.log.archive.folder), f"{done.bodies} bodies"
                record = done.model_dump(exclude={"subjects"}) | {"folder": place}
            out.result(record, f"{tenant.name}: moved {moved} ({done.bytes:,} bytes) to {place}.")
