"""`seal` and `prove`."""

import json
from pathlib import Path

from ....ledger.audit import proofs
from ....ledger.audit.keyring import add_key
from ....ledger.audit.notes import Seal
from ....ledger.audit.seals import seal, sealed_up_to
from ....ledger.errors import ConfigError, InputError, NotFound, StoreError, StoreUnavailable
from ....projections.queries.events import history
from ...output.terminal import complain, notice
from ..invocation import Invocation


async def seal_tenants(
    invocation: Invocation, *, all_tenants: bool, rotate: bool, take_over: bool
) -> bool:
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
                    last = await seal(tenant.log, key_file, take_over=take_over, progress=progress)
                _show(invocation, tenant.name, last, await tenant.log.head())
            except StoreUnavailable:
                raise
            except (StoreError, NotFound) as error:
                complain(str(error))
                ok = False
    return ok


def _show(invocation: Invocation, tenant: str, last: Seal | None, head: int) -> None:
    """Only the checkpoint goes to standard output, so that it can be saved for --since."""
    if last is None:
        why = "is unsealed. Set `store: {seal_key: FILE}`" if head else "has no events to seal"
        raise NotFound(f"The log of tenant {tenant!r} {why}.")
    checkpoint = last.checkpoint
    record = {"tenant": tenant, "sealed": checkpoint.size, "key": str(last.key)}
    invocation.out.result(record | {"checkpoint": checkpoint.note}, checkpoint.note.rstrip())
    if not invocation.out.json:
        notice(f"Tenant {tenant} is sealed up to event {checkpoint.size}. Key: {last.key}")


async def prove(invocation: Invocation, action_id: str, file: Path | None) -> bool:
    async with invocation.tenant_ledger() as tenant:
        entries = await history(tenant, "action", action_id)
        await sealed_up_to(tenant.log, entries[-1].seq, tenant.ledger.store.seal_key, notice)
        subject, seqs = entries[0].fact.subject, [entry.seq for entry in entries]
        proof = await proofs.prove(tenant.log, subject, seqs)
    text = json.dumps(proof, indent=2)
    if file is None:
        invocation.out.result(proof, text)
        return True
    try:
        file.write_text(text + "\n")
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None
    invocation.out.result(
        {"action_id": action_id, "events": len(seqs), "file": str(file), "key": proof["key"]},
        f"Wrote a proof of {len(seqs)} events. Anyone can check it: `counterfoil verify {file}`.",
    )
    return True
