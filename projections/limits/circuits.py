"""A circuit opens after several failures in a row, and later lets one action through as a probe.

It is named after the capability or the model that it guards.
"""

from typing import Literal, NamedTuple

from ...ledger.config.fields import CircuitPolicy
from ...ledger.events.catalogue import Type
from ...ledger.events.envelope import Draft, Fact
from ..commands import View

Position = Literal["CLOSED", "OPEN", "HALF_OPEN"]


class CircuitState(NamedTuple):
    position: Position = "CLOSED"
    failures: int = 0
    until_us: int = 0  # The end of the cool-down or, if it is half open, of the probe's turn.
    probe: str = ""  # The id of the action that is the probe.

    def admits(self, attempts: int, now_us: int) -> bool:
        return self.position == "CLOSED" or (attempts == 1 and now_us >= self.until_us)


def subject(name: str) -> str:
    return f"circuit:{name}"


def evolve(circuit: CircuitState | None, fact: Fact) -> CircuitState:
    if counted := Type.CIRCUIT_FAILURE_COUNTED.read(fact):
        return CircuitState("CLOSED", counted["failures"])
    if opened := Type.CIRCUIT_OPENED.read(fact):
        return CircuitState("OPEN", opened["failures"], opened["until"])
    if probed := Type.CIRCUIT_PROBED.read(fact):
        failures = circuit.failures if circuit else 0
        return CircuitState("HALF_OPEN", failures, probed["until"], probed["action_id"])
    return CircuitState()


def load(view: View, name: str) -> CircuitState:
    return view.state(subject(name)) or CircuitState()


def probe(view: View, name: str, action_id: str, actor: str, until_us: int) -> list[Draft]:
    """An attempt that passes a circuit which is not closed becomes its probe."""
    if load(view, name).position == "CLOSED":
        return []
    return [
        Type.CIRCUIT_PROBED.draft(subject(name), actor, {"action_id": action_id, "until": until_us})
    ]


def after_attempt(
    view: View, name: str, policy: CircuitPolicy, action_id: str, actor: str, *, healthy: bool
) -> list[Draft]:
    """A healthy answer on a healthy circuit writes nothing, so workers do not contend for it."""
    circuit = load(view, name)
    if circuit.position != "CLOSED" and circuit.probe != action_id:
        return []  # The attempt began before the circuit opened. Only the probe counts now.
    if healthy:
        return [Type.CIRCUIT_CLOSED.draft(subject(name), actor, {})] if circuit.failures else []
    failures = circuit.failures + 1
    if circuit.position == "CLOSED" and failures < policy.failures:
        return [Type.CIRCUIT_FAILURE_COUNTED.draft(subject(name), actor, {"failures": failures})]
    return [_opened(name, actor, failures, view.now_us + policy.cooldown_us)]


def after_lost_attempt(view: View, name: str, action_id: str, actor: str) -> list[Draft]:
    """A lost attempt says nothing about the receiver. If it was the probe, another may go."""
    circuit = load(view, name)
    return (
        [_opened(name, actor, circuit.failures, view.now_us)] if circuit.probe == action_id else []
    )


def _opened(name: str, actor: str, failures: int, until_us: int) -> Draft:
    return Type.CIRCUIT_OPENED.draft(
        subject(name), actor, {"failures": failures, "until": until_us}
    )
