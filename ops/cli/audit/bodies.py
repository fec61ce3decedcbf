"""The `erase` and `archive` commands, which take the bodies of events out of the store."""

from typing import Annotated, Literal

from ....ledger.formats.units import parse_since
from ....producers.actions.decisions import login_name
from ....producers.audit.archive import archive as archive_bodies
from ....producers.audit.erasure import erase as erase_bodies
from ..inputs import ForAllTenants, argument, check_id, flag, option
from ..invocation import Invocation


async def erase(
    invocation: Invocation,
    scope: Annotated[Literal["action", "call", "person", "run"], argument("What ID names.")],
    id_: Annotated[str, argument("For a person: as given in `about`.", "ID")],
    dry_run: Annotated[bool, flag("--dry-run", "Only list what would go.")] = False,
    by: Annotated[str | None, option("Who erases. Else your login name.")] = None,
) -> bool:
    """Delete args, outputs, payloads and notes for good. The log still verifies."""
    check_id(by, "by")
    out = invocation.out
    async with invocation.tenant_ledger() as tenant:
        results = await erase_bodies(tenant, scope, id_, by or login_name(), dry_run=dry_run)
        embedded = tenant.ledger.store.embedded
    rows = []
    for subject, bodies, unfinished in results:
        result = "would_erase" if dry_run else "erased"
        result = "unfinished" if unfinished else result if bodies else "already_erased"
        record = {"subject": subject, "result": result, "bodies": bodies}
        out.result(record | {"status": unfinished or None})
        rows.append({name: str(value) for name, value in record.items()} | {"status": unfinished})
    out.table(rows)
    total, left = sum(r.bodies for r in results), sum(bool(r.unfinished) for r in results)
    out.say(f"\n{total} bodies {'would be' if dry_run else 'were'} erased.", "bold")
    if left:
        out.say(f"{left} unfinished action(s) must end first. Cancel or resolve, then erase again.")
    if total and not dry_run and not embedded:
        out.say(
            "The server's own files keep the bytes until it rewrites them (BGREWRITEAOF, BGSAVE)."
        )
    return not left


async def archive(
    invocation: Invocation,
    before: Annotated[str, option("An age such as 30d, or a time.")] = "30d",
    all_tenants: ForAllTenants = False,
) -> None:
    """Move finished work out of Redis: into history, or else its bodies into files."""
    out = invocation.out
    async with invocation.ledger() as ledger:
        before_us = parse_since(before, await ledger.store.now_us())
        for tenant in await invocation.tenants(ledger, all_tenants):
            record: dict[str, object] = {"tenant": tenant.name}
            with out.progress(f"Archiving {tenant.name}") as progress:
                if history := ledger.store.history:
                    subjects, bodies, size = await tenant.copy_and_evict(before_us, progress)
                    place, moved = history.name, f"{subjects} subjects and {bodies} bodies"
                    record |= {"subjects": subjects, "history": place, "folder": None}
                else:
                    bodies, size = await archive_bodies(tenant, before_us, progress)
                    place, moved = str(tenant.log.archive.folder), f"{bodies} bodies"
                    record["folder"] = place
            out.result(
                record | {"bodies": bodies, "bytes": size},
                f"{tenant.name}: moved {moved} ({size:,} bytes) to {place}.",
            )
