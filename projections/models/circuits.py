"""A model's own circuit, shared by all capabilities that list it. Its rules are any circuit's."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...ledger.config.capabilities import Capability
from ...ledger.config.models import Model
from ...ledger.events.envelope import Draft, Type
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
    """The ids of the models that their own circuit, or the capability's, would keep a call from."""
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
        and kinds.decode(subject, parse_state(stored)[1]).holds_back(snapshot.now_us)
        for model in behind
    }


@dataclass(slots=True)
class Approach:
    """Takes the probe's slot, if the circuit has cooled down."""

    model: Model
    action_id: str
    worker: str
    within_us: int

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(circuits.subject(_name(self.model)))

    def decide(self, view: View) -> list[Draft]:
        circuit = circuits.load(view, _name(self.model))
        if circuit.position == "CLOSED" or circuit.holds_back(view.now_us):
            return []
        probe = {"action_id": self.action_id, "until": view.now_us + self.within_us}
        return [Draft(Type.CIRCUIT_PROBED, circuits.subject(_name(self.model)), self.worker, probe)]

    async def wait_us(self, tenant: TenantLedger) -> int:
        """Zero if the call may go ahead."""
        decided = await tenant.run(self)
        circuit = circuits.load(decided.view, _name(self.model))
        if decided.events or circuit.position == "CLOSED":
            return 0
        return circuit.until_us - decided.view.now_us


@dataclass(slots=True)
class NoteHealth:
    model: Model
    action_id: str
    worker: str
    healthy: bool

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(circuits.subject(_name(self.model)))

    def decide(self, view: View) -> list[Draft]:
        guarded = Capability.model_construct(id=_name(self.model), circuit=self.model.circuit)
        return circuits.after_attempt(
            view, guarded, self.action_id, self.worker, healthy=self.healthy
        )
