"""A model's own circuit, shared by all capabilities that list it. Its rules are any circuit's."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...ledger.config.capabilities import Capability
from ...ledger.config.models import Model
from ...ledger.events.envelope import Draft
from ...ledger.store.log import parse_state
from .. import kinds
from ..commands import View, Wants
from ..ledger import TenantLedger
from ..limits import circuits


def _name(model: Model) -> str:
    return f"model:{model.id}"  # No capability's id has a colon.


async def held_back(
    tenant: TenantLedger, models: Sequence[Model], capability: Capability | None = None
) -> set[str]:
    """Returns the ids of the models that are behind an open circuit, or whose capability is."""
    guarded = {circuits.subject(_name(model)): [model] for model in models if model.circuit}
    if capability and capability.circuit:
        guarded[circuits.subject(capability.id)] = list(models)
    if not guarded:
        return set()
    snapshot = await tenant.read(list(guarded))
    return {
        model.id
        for subject, behind in guarded.items()
        if (stored := snapshot.fields[subject])
        and not kinds.decode(subject, parse_state(stored)[1]).admits(1, snapshot.now_us)
        for model in behind
    }


@dataclass(slots=True)
class _ModelCommand:
    model: Model
    action_id: str
    worker: str

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(circuits.subject(_name(self.model)))


@dataclass(slots=True)
class Approach(_ModelCommand):
    """Asks whether the model may be called. After a cool-down, the call becomes the probe."""

    within_us: int

    def decide(self, view: View) -> list[Draft]:
        name, until_us = _name(self.model), view.now_us + self.within_us
        if not circuits.load(view, name).admits(1, view.now_us):
            return []
        return circuits.probe(view, name, self.action_id, self.worker, until_us)

    async def wait_us(self, tenant: TenantLedger) -> int:
        """Returns how long the circuit stays open, or zero if the call may go ahead."""
        decided = await tenant.run(self)
        circuit = circuits.load(decided.view, _name(self.model))
        if decided.events or circuit.position == "CLOSED":
            return 0
        return circuit.until_us - decided.view.now_us


@dataclass(slots=True)
class NoteHealth(_ModelCommand):
    """Tells the model's circuit how a call went."""

    healthy: bool

    def decide(self, view: View) -> list[Draft]:
        if (policy := self.model.circuit) is None:
            return []
        return circuits.after_attempt(
            view, _name(self.model), policy, self.action_id, self.worker, healthy=self.healthy
        )
