"""The `seal` and `prove` commands, which sign the log and prove what it holds."""

import json
from pathlib import Path
from typing import Annotated

from ....ledger.audit import proofs
from ....ledger.audit.keyring import add_key
from ....ledger.audit.notes import Seal
from ....ledger.audit.seals import seal as seal_log
from ....ledger.audit.seals import sealed_up_to
from ....ledger.errors import ConfigError, InputError, NotFound, StoreError, StoreUnavailable
from ....projections.queries.events import history
from ...output.terminal import Output, complain, notice
from ..inputs import ActionId, ForAllTenants, flag, option
from ..invocation import Invocation


async def seal(
    invocation: Invocation,
    all_tenants: ForAllTenants = False,
    rotate: Annotated[
        bool, flag("--rotate", "Make a new key, and hand every tenant over to it.")
    ] = False,
    take_over: Annotated[
        bool, flag("--take-over", "Go on with this key, the last one being lost.")
    ] = False,
) -> bool:
    """Seal the log now, and print its signed checkpoint."""
    out, ok = invocation.out, True
    async with invocation.ledger() as ledger:
        key_file = ledger.store.seal_key
        if rotate or take_over:
            if key_file is None:
                raise ConfigError("The config names no key. Set `store: {seal_key: FILE}`.")
            if rotate and not key_file.exists():
                raise InputError(f"There is no key at {key_file} to rotate. Run this where it is.")
            await add_key(key_file, only_if_none=not rotate)
        for tenant in await invocation.tenants(ledger, all_tenants or rotate):
            try:
                with out.progress(f"Sealing {tenant.name}") as progress:
                    last = await seal_log(
                        tenant.log, key_file, take_over=take_over, progress=progress
                    )
                _show(out, tenant.name, last, await tenant.log.head())
            except StoreUnavailable:
                raise
            except (StoreError, NotFound) as error:
                complain(str(error))
                ok = False
    return ok


def _show(out: Output, tenant: str, last: Seal | None, head: int) -> None:
    """Only the checkpoint goes to standard output, so that it can be saved for --since."""
    if last is None:
        why = "is unsealed. Set `store: {seal_key: FILE}`" if head else "has no events to seal"
        raise NotFound(f"The log of tenant {tenant!r} {why}.")
    checkpoint = last.checkpoint
    record = {"tenant": tenant, "sealed": checkpoint.size, "key": str(last.key)}
    out.result(record | {"checkpoint": checkpoint.note}, checkpoint.note.rstrip())
    out.hint(f"Tenant {tenant} is sealed up to event {checkpoint.size}. Key: {last.key}")


async def prove(
    invocation: Invocation,
    action_id: ActionId,
    output: Annotated[
        Path | None, option("A file. Else standard output.", names=["--output", "-o"])
    ] = None,
) -> None:
    """Give one action's events with proofs, which `verify` checks with no store."""
    async with invocation.tenant_ledger() as tenant:
        entries = await history(tenant, "action", action_id)
        await sealed_up_to(tenant.log, entries[-1].seq, tenant.ledger.store.seal_key, notice)
        subject, seqs = entries[0].fact.subject, [entry.seq for entry in entries]
        proof = await proofs.prove(tenant.log, subject, seqs)
    text = json.dumps(proof, indent=2)
    if output is None:
        invocation.out.result(proof, text)
        return
    try:
        output.write_text(text + "\n")
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from None
    invocation.out.result(
        {"action_id": action_id, "events": len(seqs), "file": str(output), "key": proof["key"]},
        f"Wrote a proof of {len(seqs)} events. Anyone can check it: `counterfoil verify {output}`.",
    )
