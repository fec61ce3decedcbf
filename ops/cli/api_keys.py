"""Create, list and revoke the keys of the HTTP API."""

from typing import Annotated, Literal

from ...ledger.formats import values
from ...producers.actions.decisions import login_name
from ...producers.api_keys import create_key, list_keys, revoke_key
from .inputs import OfAllTenants, argument, option
from .invocation import Invocation


async def create(
    invocation: Invocation,
    role: Annotated[Literal["agent", "approver", "auditor", "admin"], option("What it may do.")],
    name: Annotated[str, option("Who holds it, for the record.")],
) -> None:
    """Make a key for this tenant, and print it once."""
    async with invocation.tenant_ledger() as tenant:
        key, record = await create_key(tenant, role, name, login_name())
    shown = {"key": key} | record.model_dump(mode="json", exclude={"revoked_at"})
    invocation.out.result(shown, values.encode(shown).decode())
    invocation.out.hint("Keep the key now: only its hash is stored, so it cannot be shown again.")


async def show(invocation: Invocation, all_tenants: OfAllTenants = False) -> None:
    """List the keys, without their secrets."""
    async with invocation.ledger() as ledger:
        tenants = await invocation.tenants(ledger, all_tenants)
        found = [key for tenant in tenants for key in await list_keys(tenant)]
    invocation.out.records(found, tenants=all_tenants)
    if not found:
        invocation.out.say("No keys. Make one with `counterfoil keys create`.")


async def revoke(
    invocation: Invocation,
    key: Annotated[str, argument("Its id, its name, or the key itself.")],
) -> None:
    """Stop a key from working, at once and for good."""
    async with invocation.ledger() as ledger:
        invocation.out.records([await revoke_key(ledger, invocation.tenant, key, login_name())])


SUBCOMMANDS = {"create": create, "list": show, "revoke": revoke}
