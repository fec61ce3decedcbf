"""`admit`, `limit` and `invalidate`."""

from collections.abc import Sequence

from ...ledger.errors import InputError
from ...ledger.formats import files
from ...producers.actions import cache
from ...producers.actions.decisions import login_name
from ...producers.runs import capsule_admission, reports
from .invocation import Invocation


async def admit_file(invocation: Invocation, file: str, run: str | None) -> bool:
    capsule = files.read_document(file).value
    if run is None:
        verdict = capsule_admission.admit_alone(capsule)
    else:
        async with invocation.tenant_ledger() as tenant:
            verdict = await capsule_admission.admit(tenant, capsule, run, "client")
    invocation.out.one(verdict)
    return verdict.admitted


async def set_limits(invocation: Invocation, run: str, pairs: Sequence[str]) -> None:
    limits = {}
    for pair in pairs:
        name, _, number = pair.partition("=")
        try:
            limits[name] = float(number)
        except ValueError:
            raise InputError(f"{pair[:60]!r} is not a limit. Write it like turns=40.") from None
    async with invocation.tenant_ledger() as tenant:
        invocation.out.records([await reports.limit_run(tenant, run, limits, login_name())])


async def clear_cache(invocation: Invocation, capability: str) -> None:
    invocation.config(required=True)
    async with invocation.tenant_ledger() as tenant:
        await cache.invalidate(tenant, capability, None, None, login_name())
    invocation.out.result({"invalidated": capability}, f"The cache of {capability} is empty.")
