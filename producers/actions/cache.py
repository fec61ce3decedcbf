"""Takes results out of the cache."""

from dataclasses import dataclass
from typing import Any

from ...ledger.errors import InputError, NotFound
from ...ledger.events.catalogue import Type
from ...ledger.events.envelope import Draft
from ...ledger.formats import values
from ...projections.actions import cache
from ...projections.commands import SubjectCommand, View
from ...projections.ledger import TenantLedger
from ..refusals import Refused
from .validation import cache_key, checked_dependencies


async def invalidate(
    tenant: TenantLedger, capability_id: str, args: object, dependencies: Any, actor: str
) -> None:
    """Drops the result for these args and dependencies. With no args, it drops every result."""
    capability = tenant.config.by_id.get(capability_id)
    if capability is None:
        raise NotFound(tenant.config.undeclared(capability_id[:255]))
    if capability.cache is None:
        raise InputError(f"{capability_id!r} has no `cache`, so there is nothing to invalidate.")
    key = ""
    if args is not None:
        context = {
            "args": values.checked(args, "args"),
            "capability": capability.id,
            "tenant": tenant.name,
        }
        try:
            given = None if dependencies is None else checked_dependencies(dependencies)
        except Refused as refused:
            raise InputError(refused.args[1]) from None
        key = cache_key(capability.cache, context, given)
    await tenant.run(_Invalidate(cache.subject(capability.id, key), actor))


@dataclass(slots=True)
class _Invalidate(SubjectCommand):
    actor: str

    def decide(self, view: View) -> list[Draft]:
        return [Type.CACHE_INVALIDATED.draft(self.subject, self.actor, {"time": view.now_us})]
