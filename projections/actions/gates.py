"""May a capability start an attempt now? An open circuit or a full `concurrency` says no.

`Dispatch` asks this in the commit that starts the attempt. Workers also ask it beforehand, so
that they do not try what cannot start.
"""

from ...ledger.config.capabilities import Capability
from ..commands import View, Wants
from ..limits import circuits
from .transitions import slots


def want(wants: Wants, capability: Capability) -> None:
    if capability.circuit:
        wants.state(circuits.subject(capability.id))
    if capability.concurrency:
        wants.counter(slots(capability.id))


def let_through(view: View, capability: Capability, attempts: int = 1) -> bool:
    if capability.circuit and not circuits.load(view, capability.id).admits(attempts, view.now_us):
        return False
    limit = capability.concurrency
    return not limit or view.fits(attempts, limit, slots(capability.id))
