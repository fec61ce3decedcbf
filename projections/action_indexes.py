"""Where an action is indexed, by its state."""

from functools import lru_cache
from typing import Final

from ..ledger.indexes import member, shelf
from ..ledger.models import ROUTE
from . import people
from .actions import FINAL, STATUSES, ActionState, subject


class Shelves:
    """The indexes of actions. Each item ends with the action's id."""

    EXPIRY: Final = shelf("expiry")
    LEASES: Final = shelf("lease")  # Items start with the worker and the time it must be done by.
    CONTRADICTED: Final = shelf("contradicted")

    @staticmethod
    def status(status: str) -> str:
        return f"s:{status}"

    @staticmethod
    @lru_cache(maxsize=1024)
    def capability(capability: str) -> str:
        return shelf("c", capability)

    @staticmethod
    def run(run: str) -> str:
        return shelf("r", run)

    @staticmethod
    def routing(run: str) -> str:
        """A run's routing calls. The watchdog must take them neither for work nor for progress."""
        return shelf("routing", run)

    @staticmethod
    def proofs(run: str) -> str:
        return shelf("proof", run)

    @staticmethod
    def alike(fingerprint: str) -> str:
        return f"alike:{fingerprint}"

    @staticmethod
    def derived(action_id: str) -> str:
        """The cache hits that hold a copy of an action's output."""
        return shelf("derived", action_id)

    # The rest hold admitted actions only, whose capability ids need no escaping.

    @staticmethod
    def due(capability: str) -> str:
        """Items start with the request's body key, so that state and args load together."""
        return f"due:{capability}"

    @staticmethod
    def asking(capability: str) -> str:
        return f"asking:{capability}"

    @staticmethod
    def never_looked_up(capability: str) -> str:
        return f"unsettled:{capability}"

    @staticmethod
    def looked_up(capability: str) -> str:
        return f"looked:{capability}"


_STATUS_SHELVES: Final = {status: Shelves.status(status) for status in STATUSES}


def index(action_id: str, action: ActionState) -> list[str]:
    tail = f" {action.created_us:014x} {action_id}"
    capability = action.capability
    members = [_STATUS_SHELVES[action.status] + tail, Shelves.capability(capability) + tail]
    if action.run and capability == ROUTE:
        members.append(Shelves.routing(action.run) + tail)
    elif action.run:
        members.append(Shelves.run(action.run) + tail)
        if action.fingerprint:
            members.append(Shelves.alike(action.fingerprint) + tail)
        if action.proof_us:
            members.append(member(Shelves.proofs(action.run), action.proof_us, action_id))
    if action.cached_from:
        members.append(Shelves.derived(action.cached_from) + tail)
    if action.about:
        members += people.index(subject(action_id), action.created_us, action.about)
    if action.contradicted:
        members.append(Shelves.CONTRADICTED + tail)
    if action.status in FINAL:
        return members
    if action.due_us:
        rest = f"{action.request} {action_id}"
        members.append(member(Shelves.due(capability), action.due_us, rest))
    if action.expires_us:
        members.append(member(Shelves.EXPIRY, action.expires_us, action_id))
    if action.status == "awaiting_approval":
        members.append(Shelves.asking(capability) + tail)
    elif action.in_attempt:
        rest = f"{action.worker} {action.quiet_us} {action_id}"
        members.append(member(Shelves.LEASES, action.dispatched_us, rest))
    elif action.looked_us > 0:
        members.append(member(Shelves.looked_up(capability), action.looked_us, action_id))
    elif action.unsettled_us and not action.looked_us:
        members.append(member(Shelves.never_looked_up(capability), action.unsettled_us, action_id))
    return members
