"""Imports an export, and holds every action that may have run since the export was made.

The import is built under keys of its own. So workers first see the ledger with its holds in place,
and a crash before that leaves the tenant empty.
"""

from contextlib import aclosing
from pathlib import Path
from typing import NamedTuple

from ...ledger.audit.export_reader import Manifest, verify_export
from ...ledger.audit.findings import Expected, Findings
from ...ledger.audit.pending_import import Staging
from ...ledger.audit.seals import Progress, seal
from ...ledger.errors import StoreError, StoreUnavailable
from ...ledger.history.log import LogWithHistory
from ...ledger.storage import Store
from ...projections import attachment
from ...projections.attachment import Attach
from ...projections.engine.rebuild import rebuild
from ...projections.engine.writer import Writer
from .holds import Held, hold_all


class Restored(NamedTuple):
    findings: Findings
    held: Held = Held()


async def restore(
    store: Store,
    folder: Path,
    manifest: Manifest,
    expected: Expected,
    *,
    by: str,
    hold: bool = True,
    progress: Progress | None = None,
) -> Restored:
    """An export with any problem leaves the store as it was."""

    def stage(number: int) -> Progress | None:
        return progress and (lambda done, total: progress((number * total + done) // 3, total))

    log = store.log(manifest.tenant)
    if isinstance(log, LogWithHistory):
        await log.attachment()  # If history has this tenant already, `recover` is what is needed.
    async with Staging(log, manifest.people_key) as staging:
        findings = await verify_export(folder, expected, stage(0), staging.keep)
        if findings.problems:
            return Restored(findings)
        await rebuild(staging.log, progress=stage(1))
        await staging.renew()
        async with aclosing(Writer(staging.log)) as writer:
            # The export may name the history of the store that it came from.
            if await staging.log.connection.call(
                "HEXISTS", staging.log.keys.state, attachment.SUBJECT
            ):
                await staging.detach()
                await writer.run(Attach(attachment.SUBJECT, ""))
            held = await hold_all(staging.log, writer, by, "an export") if hold else Held()
        await staging.publish()
    await store.add_tenant(log.tenant)
    try:
        await seal(log, store.seal_key, take_over=True, progress=stage(2))
    except StoreUnavailable:
        raise
    except StoreError as error:
        findings.warnings.append(str(error))
    return Restored(findings, held)
