"""Bugs for the checker to find, patched into the workers and the API servers as they start."""

from counterfoil.ledger import StoreUnavailable
from counterfoil.producers.api import webhooks
from counterfoil.projections.actions.outcomes import Judge
from counterfoil.projections.limits import budgets


def retry_in_doubt():
    """An ambiguous attempt is taken for one that did not happen."""
    sound = Judge.__init__

    def init(self, subject, action, evidence, *more):
        if evidence.says == "unclear":
            evidence = evidence._replace(says="retry")
        sound(self, subject, action, evidence, *more)

    Judge.__init__ = init


def ack_unstored():
    """A webhook is answered 200 although the store did not take it."""
    sound = webhooks._take

    async def take(*request):
        try:
            return await sound(*request)
        except StoreUnavailable:
            return b"application/json", b"{}"

    webhooks._take = take


def keep_holds():
    """Only a success releases what an action holds of its budgets."""
    release, spend = budgets.release, budgets.spend
    budgets.release = lambda holds: {}
    budgets.spend = lambda holds, usage: spend(holds, usage) | release(holds)


PLANTS = {bug.__name__.replace("_", "-"): bug for bug in (retry_in_doubt, ack_unstored, keep_holds)}
