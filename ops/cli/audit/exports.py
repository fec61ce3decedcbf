"""The `export` and `import` commands, which move a tenant's log between stores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from ....ledger.audit.export_reader import read_manifest
from ....ledger.audit.export_writer import export as write_export
from ....ledger.audit.findings import Findings
from ....ledger.errors import InputError
from ....producers.actions.decisions import login_name
from ....producers.audit.holds import Held
from ....producers.audit.restore import restore
from ...output.terminal import Output
from ..inputs import argument, flag
from ..invocation import Invocation
from .verification import Keys, Since, expectations, report

_SHOWN_IDS = 10


async def export(
    invocation: Invocation,
    folder: Annotated[Path, argument("A new or empty folder.", "DIR")],
) -> bool:
    """Write the log, its bodies and its checkpoints as JSON Lines. Traffic can go on meanwhile."""
    out = invocation.out
    async with invocation.tenant_ledger() as tenant:
        with out.progress("Exporting") as progress:
            key_file = tenant.ledger.store.seal_key
            findings = await write_export(tenant.log, folder, key_file, progress)
    if not report(out, findings, "Exported", own=True, folder=str(folder)):
        out.say(f"{folder} holds the log as it is, damage included.")
    return not findings.problems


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
