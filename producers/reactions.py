"""The registry of reactions, and the ledger that commits them along with their causes."""

from collections.abc import Callable, Sequence
from typing import Final

from ..projections.engine.reactions import Reaction
from ..projections.ledger import Ledger, TenantLedger
from .actions.notifications import notifications

# Each is called once for a command. It gives None if the config has no use for the reaction.
REACTIONS: Final[list[Callable[[TenantLedger], Reaction | None]]] = [notifications]


class ReactingLedger(Ledger):
    """Every process that writes events opens this ledger."""

    def reactions(self, tenant: TenantLedger) -> Sequence[Reaction]:
        return [reaction for make in REACTIONS if (reaction := make(tenant))]
