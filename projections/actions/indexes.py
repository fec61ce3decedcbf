"""The indexes that an action is in, which follow from its state."""

from functools import lru_cache
from typing import Final

from ...ledger.config.models import ROUTE
from ...ledger.store.indexes import index_name, member
from .. import people
from ..runs.state import actions_index, receipts_index
from .state import FINAL, STATUSES, ActionState, action_subject


class Indexes:
    """The indexes of actions. Each item ends with the action's id."""

    EXPIRY: Final = index_name("expiry")
    # It holds the attempts under way. Each item starts with the worker and its `quiet_us`.
    LEASES: Final = index_name("lease")
    CONTRADICTED: Final = index_name("contradicted")

    @staticmethod
    def status(status: str) -> str:
        return f"s:{status}"

    @staticmethod
    @lru_cache(maxsize=1024)
    def capability(capability: str) -> str:
        return index_name("c", capability)

    run = staticmethod(actions_index)

    @staticmethod
    def routing(run: str) -> str:
        """A run's routing calls are kept apart, so that the watchdog does not count them."""
        return index_name("routing", run)

    @staticmethod
    def alike(fingerprint: str) -> str:
        return f"alike:{fingerprint}"

    @staticmethod
    def derived(action_id: str) -> str:
        """It lists the cache hits that copied an action's output, so that erasure finds them."""
        return index_name("derived", action_id)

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


_STATUS_INDEXES: Final = {status: Indexes.status(status) for status in STATUSES}

# The indexes whose names begin like these tell workers what to do next.
OF_WORKERS: Final = (
    *(Indexes.EXPIRY, Indexes.LEASES, Indexes.due(""), Indexes.asking("")),
    *(Indexes.never_looked_up(""), Indexes.looked_up("")),
)
# These list no finished action.
OF_OPEN_WORK: Final = (
    *(Indexes.status(status) for status in STATUSES if status not in FINAL),
    *OF_WORKERS,
)


def members(action_id: str, action: ActionState) -> list[str]:
    tail = f" {action.created_us:014x} {action_id}"
    capability = action.capability
    found = [_STATUS_INDEXES[action.status] + tail, Indexes.capability(capability) + tail]
    if action.run and capability == ROUTE:
        found.append(Indexes.routing(action.run) + tail)
    elif action.run:
        found.append(Indexes.run(action.run) + tail)
        if action.fingerprint:
            found.append(Indexes.alike(action.fingerprint) + tail)
        if action.proof_us:
            found.append(member(receipts_index(action.run), action.proof_us, action_id))
    if action.cached_from:
        found.append(Indexes.derived(action.cached_from) + tail)
    if action.about:
        found += people.members(action_subject(action_id), action.created_us, action.about)
    if action.contradicted:
        found.append(Indexes.CONTRADICTED + tail)
    if action.status in FINAL:
        return found
    if action.due_us:
        rest = f"{action.request} {action_id}"
        found.append(member(Indexes.due(capability), action.due_us, rest))
    if action.expires_us:
        found.append(member(Indexes.EXPIRY, action.expires_us, action_id))
    if action.status == "awaiting_approval":
        found.append(Indexes.asking(capability) + tail)
    elif action.in_attempt:
        rest = f"{action.worker} {action.quiet_us} {action_id}"
        found.append(member(Indexes.LEASES, action.dispatched_us, rest))
    elif action.looked_us > 0:
        found.append(member(Indexes.looked_up(capability), action.looked_us, action_id))
    elif action.unsettled_us and not action.looked_us:
        found.append(member(Indexes.never_looked_up(capability), action.unsettled_us, action_id))
    return found
