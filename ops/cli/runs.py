"""The `admit`, `limit` and `invalidate` commands, which govern what runs may spend and reuse."""

from typing import Annotated

from ...ledger.errors import InputError
from ...ledger.formats import files
from ...producers.actions import cache
from ...producers.actions.decisions import login_name
from ...producers.runs import capsule_admission, capsules, reports
from .inputs import argument, option
from .invocation import Invocation


async def admit(
    invocation: Invocation,
    file: Annotated[str, argument("A capsule, in YAML or JSON; - for standard input.")],
    run: Annotated[
        str | None, option("Weigh this run's budget and the cache, and log the verdict.")
    ] = None,
) -> bool:
    """Judge a context capsule: may this much go to a model, and to which one?"""
    capsule = files.read_document(file).value
    if run is None:
        verdict = capsules.admit_alone(capsule)
    else:
        async with invocation.tenant_ledger() as tenant:
            verdict = await capsule_admission.admit(tenant, capsule, run, "client")
    invocation.out.one(verdict)
    return verdict.admitted


async def limit(
    invocation: Invocation,
    run: Annotated[str, argument("The run's id.")],
    limits: Annotated[list[str], argument("Such as turns=40.", "NAME=N...")],
) -> None:
    """Give a run limits of its own, higher or lower than the config's."""
    parsed = {}
    for pair in limits:
        name, _, number = pair.partition("=")
        try:
            parsed[name] = float(number)
        except ValueError:
            raise InputError(f"{pair[:60]!r} is not a limit. Write it like turns=40.") from None
    async with invocation.tenant_ledger() as tenant:
        invocation.out.records([await reports.limit_run(tenant, run, parsed, login_name())])


async def invalidate(
    invocation: Invocation, capability: Annotated[str, argument("Its id.")]
) -> None:
    """Forget every cached result of a capability."""
    invocation.config(required=True)
    async with invocation.tenant_ledger() as tenant:
        await cache.invalidate(tenant, capability, None, None, login_name())
    invocation.out.result({"invalidated": capability}, f"The cache of {capability} is empty.")
