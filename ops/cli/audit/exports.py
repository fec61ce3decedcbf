"""The `export` and `import` commands, which move a tenant's log between stores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from ....ledger.audit.export_reader import read_manifest
from ....ledger.audit.findings import Findings
from ....ledger.errors import InputError
from ....producers.actions.decisions import login_name
from ....producers.audit.holds import Held
from ....producers.audit.person_export import export_person
from ....producers.audit.requests import export_log, require_only_about
from ....producers.audit.restore import restore
from ...output.terminal import Output
from ..inputs import argument, flag, option
from ..invocation import Invocation
from .verification import Keys, Since, expectations, report

_SHOWN_IDS = 10


async def export(
    invocation: Invocation,
    folder: Annotated[Path, argument("A new or empty folder.", "DIR")],
    since: Annotated[str | None, option("Only from this time, or age such as 30d.", "TIME")] = None,
    until: Annotated[str | None, option("Only before this time or age.", "TIME")] = None,
    no_bodies: Annotated[bool, flag("--no-bodies", "No args, outputs, payloads or notes.")] = False,
    about: Annotated[str | None, option("Only what is held about this person.", "PERSON")] = None,
) -> bool:
    """Write the log or a period of it for an auditor, or all that is held about one person."""
    out = invocation.out
    if about is not None:
        require_only_about(since, until, not no_bodies)
        return await _export_about(invocation, folder, about)
    async with invocation.tenant_ledger() as tenant:
        with out.progress("Exporting") as progress:
            findings = await export_log(
                tenant, folder, since, until, bodies=not no_bodies, progress=progress
            )
    if not report(out, findings, "Exported", own=True, folder=str(folder)):
        out.say(f"{folder} holds the log as it is, damage included.")
    return not findings.problems


async def _export_about(invocation: Invocation, folder: Path, person: str) -> bool:
    out = invocation.out
    async with invocation.tenant_ledger() as tenant:
        done = await export_person(tenant, folder, person)
    out.result(
        {"tenant": tenant.name, "folder": str(folder), "ok": True} | done._asdict(),
        f"Wrote {done.records} record(s) to {folder}. Read report.txt before you hand it over, "
        "since a note or a payload may mention somebody whom no `about` names.",
    )
    if done.withheld:
        out.say("These also concern other people, and are withheld in whole or in part:", "yellow")
        out.say("\n".join(f"  {subject}" for subject in done.withheld))
    return True


async def import_(
    invocation: Invocation,
    folder: Annotated[Path, argument("What `export` wrote.", "DIR")],
    resume: Annotated[
        bool, flag("--resume", "Nothing has run since the export: let work go on.")
    ] = False,
    key: Keys = None,
    since: Since = None,
) -> bool:
    """Restore an export into an empty store. Work that may have run since waits for a person."""
    expected = expectations(key, since)
    out, findings = invocation.out, Findings()
    held = Held()
    if manifest := read_manifest(folder, findings):
        if invocation.tenant_was_named and invocation.tenant != manifest.tenant:
            raise InputError(
                f"This is the ledger of tenant {manifest.tenant!r}. Its seals and idempotency keys "
                f"depend on that name, so import it with --tenant {manifest.tenant}."
            )
        async with invocation.ledger() as ledger:
            with out.progress("Importing") as progress:
                findings, held = await restore(
                    ledger.store,
                    folder,
                    manifest,
                    expected,
                    by=login_name(),
                    hold=not resume,
                    progress=progress,
                )
            if not findings.problems:
                await ledger.tenant(manifest.tenant).copy_and_evict()
    if not report(out, findings, "Imported", "--key" if expected.keys else None, **held._asdict()):
        out.say("Nothing was imported.")
        return False
    list_held(out, held, "the export")
    return True


def list_held(out: Output, held: Held, since: str) -> None:
    _list(out, held.unknown, f"may have run since {since}, and are now unknown. Resolve each")
    asking = f"await approval, and may have run since {since}. Check before approving"
    _list(out, held.awaiting_approval, asking)


def _list(out: Output, ids: Sequence[str], text: str) -> None:
    if ids:
        more = ", ... (--json lists them all)" if len(ids) > _SHOWN_IDS else ""
        out.say(f"{len(ids)} action(s) {text}: {', '.join(ids[:_SHOWN_IDS])}{more}", "yellow")
