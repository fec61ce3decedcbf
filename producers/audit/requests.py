"""Checks what a caller asks of `export`, `erase`, `archive` or `recover`, and does it."""

from datetime import datetime, timedelta
from pathlib import Path

from ...ledger.audit.export_writer import export as export_whole
from ...ledger.audit.findings import Findings
from ...ledger.audit.seals import Progress
from ...ledger.errors import InputError, suggest
from ...ledger.formats.units import format_time, parse_since
from ...projections.ledger import TenantLedger
from ..actions.decisions import login_name
from ..requests import as_id, checked_id
from . import recovery
from .archive import archive as archive_bodies
from .erasure import erase as erase_found
from .extract import export_period
from .person_export import export_person
from .records import Archival, Erasure, Export, Recovery
from .search import Scope
from .tenant_erasure import count_bodies, erase_tenant

Time = str | datetime | timedelta | None

_SCOPES: dict[str, Scope] = {"action": "action", "call": "call", "person": "person", "run": "run"}


def require_only_about(since: Time, until: Time, bodies: bool) -> None:
    if since is not None or until is not None or not bodies:
        raise InputError(
            "An export about a person holds all that there is. "
            "Leave out `since`, `until` and `no-bodies`, or leave out `about`."
        )


async def export_log(
    tenant: TenantLedger,
    folder: Path,
    since: Time,
    until: Time,
    *,
    bodies: bool,
    progress: Progress | None = None,
) -> Findings:
    """With no limit on what it holds, it is the whole export, which can be imported."""
    if since is None and until is None and bodies:
        return await export_whole(tenant.log, folder, tenant.ledger.store.seal_key, progress)
    now_us = (await tenant.read()).now_us
    start, end = (None if time is None else parse_since(time, now_us) for time in (since, until))
    if start is not None and end is not None and start >= end:
        raise InputError(
            f"The period would begin at {format_time(start)} and end at {format_time(end)}. "
            "Give an `until` that is later than `since`."
        )
    return await export_period(tenant, folder, start, end, bodies=bodies, progress=progress)


async def export(
    tenant: TenantLedger, folder: Path, since: Time, until: Time, bodies: bool, about: str | None
) -> Export:
    if about is not None:
        require_only_about(since, until, bodies)
        _, events, withheld = await export_person(tenant, folder, as_id(about, "about"))
        return Export(tenant=tenant.name, folder=str(folder), events=events, withheld=withheld)
    findings = await export_log(tenant, folder, since, until, bodies=bodies)
    return Export(
        tenant=tenant.name,
        folder=str(folder),
        events=findings.events,
        ok=not findings.problems,
        key=str(findings.last.key) if findings.last else None,
        problems=[text for _, text in findings.problems],
        warnings=findings.warnings,
    )


async def erase(
    tenant: TenantLedger, scope: str, id_: str, by: str | None, *, dry_run: bool, yes: bool
) -> Erasure:
    by, id_ = login_name() if by is None else checked_id(by, "by"), as_id(id_, "id")
    if (scope := as_id(scope, "scope")) in _SCOPES:
        results = await erase_found(tenant, _SCOPES[scope], id_, by, dry_run=dry_run)
        bodies = sum(result.bodies for result in results)
    elif scope != "tenant":
        raise InputError(f"{scope!r} cannot be erased. {suggest(scope, [*_SCOPES, 'tenant'])}")
    elif id_ != tenant.name:
        raise InputError(
            f"This client is for tenant {tenant.name!r}. To erase {id_!r}, make one for it."
        )
    elif yes and not dry_run:
        bodies, results = await erase_tenant(tenant, by)
    else:
        bodies, results = await count_bodies(tenant)
        if not dry_run:
            raise InputError(
                f"This would erase {bodies:,} bodies of tenant {id_!r} for good. "
                "Nothing was changed. To go on, pass yes=True."
            )
    left = [result.subject.removeprefix("action:") for result in results if result.unfinished]
    return Erasure(tenant=tenant.name, bodies=bodies, unfinished=left)


async def archive(
    tenant: TenantLedger, before: str | datetime | timedelta, progress: Progress | None = None
) -> Archival:
    store = tenant.ledger.store
    before_us, subjects = parse_since(before, await store.now_us(tenant.name)), 0
    if store.history:
        subjects, bodies, size = await tenant.copy_and_evict(before_us, progress)
    else:
        bodies, size = await archive_bodies(tenant, before_us, progress)
    return Archival(tenant=tenant.name, subjects=subjects, bodies=bodies, bytes=size)


async def recover(
    tenant: TenantLedger, *, yes: bool, restored: bool, new_history: bool
) -> Recovery:
    store = tenant.ledger.store
    log = recovery.log_to_recover(store, tenant.name)
    if not (loss := await recovery.assess(log, restored=restored, new_history=new_history)):
        return Recovery(tenant=tenant.name, recovered=False, kept=await log.head())
    if yes is not True:
        raise InputError(f"{recovery.told(loss)} Nothing was changed. To go on, pass yes=True.")
    forgotten = [] if loss.kept else await recovery.open_work(log)
    held, set_aside = await recovery.recover(store, tenant.config, log, loss, login_name())
    return Recovery(
        tenant=tenant.name,
        recovered=True,
        kept=loss.kept,
        set_aside=set_aside,
        unknown=list(held.unknown),
        awaiting_approval=list(held.awaiting_approval),
        forgotten=forgotten,
    )
