"""A capability's circuit: it opens on consecutive failures, then lets one probe through."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from ...ledger.config.capabilities import Capability
from ...ledger.events.envelope import Draft, Fact, Type

if TYPE_CHECKING:
    from ..commands import View

Position = Literal["CLOSED", "OPEN", "HALF_OPEN"]


class CircuitState(NamedTuple):
    position: Position = "CLOSED"
    failures: int = 0
    until_us: int = 0  # Open: the cool-down's end. Half open: when the probe's slot expires.
    probe: str = ""  # The probing action.

    def holds_back(self, now_us: int) -> bool:
        return self.position != "CLOSED" and now_us < self.until_us


def subject(capability: str) -> str:
    return f"circuit:{capability}"


def evolve(circuit: CircuitState | None, fact: Fact) -> CircuitState:
    data = fact.data
    if fact.type == Type.CIRCUIT_FAILURE_COUNTED:
        return CircuitState("CLOSED", data["failures"])
    if fact.type == Type.CIRCUIT_OPENED:
        return CircuitState("OPEN", data["failures"], data["until"])
    if fact.type == Type.CIRCUIT_PROBED:
        failures = circuit.failures if circuit else 0
        return CircuitState("HALF_OPEN", failures, data["until"], data["action_id"])
    return CircuitState()


def load(view: "View", capability: str) -> CircuitState:
    return view.state(subject(capability)) or CircuitState()


def after_attempt(
    view: "View", capability: Capability, action_id: str, actor: str, *, healthy: bool
) -> list[Draft]:
    """A healthy answer on a healthy circuit writes nothing, so the circuit is no hot key."""
    if capability.circuit is None:
        return []
    name, circuit = subject(capability.id), load(view, capability.id)
    if circuit.position != "CLOSED" and circuit.probe != action_id:
        return []  # From before it opened: only the probe speaks for the receiver now.
    if healthy:
        return [Draft(Type.CIRCUIT_CLOSED, name, actor, {})] if circuit.failures else []
    failures = circuit.failures + 1
    if circuit.position == "CLOSED" and failures < capability.circuit.failures:
        return [Draft(Type.CIRCUIT_FAILURE_COUNTED, name, actor, {"failures": failures})]
    until_us = view.now_us + capability.circuit.cooldown_us
    return [Draft(Type.CIRCUIT_OPENED, name, actor, {"failures": failures, "until": until_us})]


def after_lost_attempt(view: "View", capability: str, action_id: str, actor: str) -> list[Draft]:
    """A lost attempt says nothing about the receiver. If it was the probe, another may go."""
    circuit = load(view, capability)
    if circuit.probe != action_id:
        return []
    data = {"failures": circuit.failures, "until": view.now_us}
    return [Draft(Type.CIRCUIT_OPENED, subject(capability), actor, data)]
