"""An action's state, and how each event changes it.

    submit            -> refused | awaiting_approval | queued
    awaiting_approval -> queued | cancelled
    queued            -> running | cancelled
    running           -> succeeded | failed | unknown | queued
    unknown           -> succeeded | failed | running | queued
    failed            -> queued

A late receipt also takes `queued` to `succeeded`. Nothing here judges: the rules that choose
events are in `dispatch.py`, `outcomes.py` and the producers.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, Literal, NamedTuple, get_args

from ...ledger.config.capabilities import Effect
from ...ledger.events.bodies import body_key
from ...ledger.events.envelope import Fact, Type

Status = Literal[
    "awaiting_approval",
    "queued",
    "running",
    "unknown",
    "succeeded",
    "failed",
    "refused",
    "cancelled",
]
Origin = Literal["attempt", "reconcile", "webhook", "operator", "cache"]

STATUSES: Final[tuple[Status, ...]] = get_args(Status)
FINAL: Final = frozenset({"succeeded", "failed", "refused", "cancelled"})
WAITING: Final = frozenset({"awaiting_approval", "queued"})


class ActionState(NamedTuple):
    """Zero and "" mean none. Times are Unix microseconds."""

    capability: str
    status: Status
    digest: str
    request: str  # The key of the body with the args.
    requester: str
    created_us: int
    run: str = ""
    reason: str = ""
    outcome: str = ""  # The key of the body with the detail or the output.
    # Pinned at admission.
    effect: Effect = "once"
    key_ttl_us: int = 0
    start_within_us: int = 0
    cost: Mapping[str, int] = {}
    # Budget line to millionths. An action that was dispatched and did not succeed keeps its lines
    # at zero. They say where to count its cost, should it turn out to have happened after all.
    holds: Mapping[str, int] = {}
    # Waiting.
    decided_by: str = ""  # Who approved, denied or cancelled it.
    expires_us: int = 0  # While waiting it is then cancelled; while pending, unknown.
    due_us: int = 0  # From then a worker may dispatch it.
    # Attempts.
    attempts: int = 0
    attempts_before_retry: int = 0
    first_dispatch_us: int = 0
    dispatched_us: int = 0
    worker: str = ""  # Holds the latest attempt and has not yet seen its end.
    quiet_us: int = 0  # The latest attempt's deadline plus the grace.
    backoff_us: int = -1  # Before the next attempt; -1 when none is left.
    has_slot: int = 0
    # Not knowing.
    doubts: Sequence[int] = ()  # Attempts that may have happened.
    unsettled_us: int = 0  # Since when it has been pending or unknown.
    looked_us: int = 0  # The last look-up; -1 when look-ups are over.
    # Evidence.
    receipt_id: str = ""  # While not succeeded: the id given with `Pending`.
    origin: Origin | Literal[""] = ""
    contradicted: int = 0
    # Only some actions have these.
    about: Sequence[str] = ()
    watchdog: str = ""
    fingerprint: str = ""
    proof_us: int = 0  # When its receipt came, if it belongs to a run.
    cache_key: str = ""
    cached_from: str = ""
    # Only an action that was retried under a new idempotency key has these.
    key_number: int = 0
    rekeyed_us: int = 0

    @property
    def in_attempt(self) -> bool:
        return self.status == "running" and not self.unsettled_us

    @property
    def pending(self) -> bool:
        return self.status == "running" and bool(self.unsettled_us)

    @property
    def key_expires_us(self) -> int:
        """From this time on, the receiver may have forgotten the idempotency key."""
        return (self.rekeyed_us or self.first_dispatch_us) + self.key_ttl_us


_PLACES: Final = {name: place for place, name in enumerate(ActionState._fields)}
FIELDS_IN_FORMAT_1: Final = _PLACES["key_number"]


def action_subject(action_id: str) -> str:
    return f"action:{action_id}"


def evolve(action: ActionState | None, fact: Fact) -> ActionState:
    data = fact.data
    if fact.type == Type.ADMITTED:
        return _remembering(_admitted(fact), action)
    if fact.type == Type.REFUSED:
        refusal = _refused(fact)
        if action and action.status != "refused":
            return _remembering(action, refusal)
        return _remembering(refusal, action)
    if action is None:
        raise ValueError("no admission comes before it")
    changes = _CHANGES[fact.type](action, fact)
    if "doubts" in data:
        changes["doubts"] = data["doubts"]
    if data.get("ended") == action.attempts:
        changes["worker"] = ""
    fields = list(action)  # As `_replace`, which visits every field and takes thrice as long.
    for name, value in changes.items():
        fields[_PLACES[name]] = value
    return tuple.__new__(ActionState, fields)


def _remembering(action: ActionState, other: ActionState | None) -> ActionState:
    """Erasure must find every request made under an id, the refused ones too."""
    if other is None or not other.about:
        return action
    return action._replace(about=sorted({*action.about, *other.about}))


def _requested(fact: Fact, status: Status, **more: Any) -> ActionState:
    data = fact.data
    return ActionState(
        data["capability"],
        status,
        data["digest"],
        body_key(fact.body_digest),
        fact.actor,
        data["time"],
        data.get("run", ""),
        about=data.get("about", ()),
        watchdog=data.get("watchdog", ""),
        **more,
    )


def _refused(fact: Fact) -> ActionState:
    return _requested(fact, "refused", reason=fact.data["reason"])


def _admitted(fact: Fact) -> ActionState:
    data = fact.data
    asks = data.get("approval", False)
    counts = data.get("counts")
    return _requested(
        fact,
        "awaiting_approval" if asks else "queued",
        effect=data["effect"],
        key_ttl_us=data.get("key_ttl", 0),
        start_within_us=data.get("start_within", 0),
        cost=data.get("cost", {}),
        holds=_holds(counts) if counts else {},
        expires_us=data.get("expires", 0),
        due_us=0 if asks else data["time"],
        fingerprint=data.get("fingerprint", ""),
        cache_key=data.get("cache_key", ""),
    )


def _holds(counts: dict[str, int]) -> dict[str, int]:
    return {name[5:]: amount for name, amount in counts.items() if name.startswith("held:")}


_NOT_WAITING: Final = {"due_us": 0, "expires_us": 0}
_NOT_UNSETTLED: Final = {"unsettled_us": 0, "looked_us": 0}
_SETTLED: Final = {**_NOT_WAITING, **_NOT_UNSETTLED, "holds": {}, "has_slot": 0, "doubts": ()}


def _explained(fact: Fact) -> dict[str, Any]:
    return {"reason": fact.data.get("reason", ""), "outcome": body_key(fact.body_digest)}


def _queued(fact: Fact) -> dict[str, Any]:
    return {
        **_NOT_UNSETTLED,
        "status": "queued",
        "due_us": fact.data["due"],
        "expires_us": fact.data.get("expires", 0),
        "has_slot": 0,
        "doubts": (),
        "receipt_id": "",
    }


def _approved(_action: ActionState, fact: Fact) -> dict[str, Any]:
    return {**_queued(fact), "decided_by": fact.actor}


def _requeued(_action: ActionState, fact: Fact) -> dict[str, Any]:
    return {**_queued(fact), **_explained(fact)}


def _retried(action: ActionState, fact: Fact) -> dict[str, Any]:
    return {
        **_queued(fact),
        "reason": "",
        "outcome": "",
        "origin": "",
        "holds": _holds(fact.data.get("counts", {})),
        "attempts_before_retry": action.attempts,
    }


def _rekeyed(_action: ActionState, fact: Fact) -> dict[str, Any]:
    return {"key_number": fact.data["key_number"], "rekeyed_us": fact.data["time"]}


def _cancelled(_action: ActionState, fact: Fact) -> dict[str, Any]:
    changes = {**_SETTLED, **_explained(fact), "status": "cancelled", "decided_by": fact.actor}
    return changes | _released(fact)


def _released(fact: Fact) -> dict[str, Any]:
    return {"holds": dict.fromkeys(fact.data.get("lines", ()), 0)}


def _hold_changed(action: ActionState, fact: Fact) -> dict[str, Any]:
    holds = dict(action.holds)
    for line, change in _holds(fact.data["counts"]).items():
        holds[line] = holds.get(line, 0) + change
    return {"holds": holds}


def _noted(action: ActionState, fact: Fact) -> dict[str, Any]:
    """Only the first late receipt is counted on the lines that a settled action has kept."""
    spent = action.status in FINAL and fact.data["says"] == "happened" and "counts" in fact.data
    return {"holds": {}} if spent else {}


def _dispatched(action: ActionState, fact: Fact) -> dict[str, Any]:
    data = fact.data
    return {
        **_NOT_WAITING,
        **_NOT_UNSETTLED,
        "status": "running",
        "reason": "",
        "outcome": "",
        "effect": data.get("effect", action.effect),
        "attempts": data["attempt"],
        "first_dispatch_us": action.first_dispatch_us or data["time"],
        "dispatched_us": data["time"],
        "worker": fact.actor,
        "quiet_us": data["deadline"] + data["grace"],
        "backoff_us": data.get("backoff", -1),
        "has_slot": int("counts" in data),
    }


def _unsettled(action: ActionState, fact: Fact, status: Status) -> dict[str, Any]:
    data = fact.data
    return {
        **_explained(fact),
        "status": status,
        "due_us": data.get("due", 0),
        "expires_us": data.get("expires", 0),
        "has_slot": 0,
        "unsettled_us": action.unsettled_us or data["time"],
        "receipt_id": data.get("receipt", action.receipt_id),
    }


def _settled(fact: Fact, status: Status) -> dict[str, Any]:
    data = fact.data
    changes = {
        **_SETTLED,
        **_explained(fact),
        "status": status,
        "origin": data.get("origin", ""),
        "receipt_id": data.get("receipt", ""),
    }
    if status == "succeeded":  # Nothing follows, and most actions stay like this for good.
        changes |= {"cost": {}, "first_dispatch_us": 0, "dispatched_us": 0, "quiet_us": 0}
        changes["proof_us"] = data.get("time", 0)
        changes["cached_from"] = data.get("cached_from", "")
    return changes


_CHANGES: Final[dict[str, Callable[[ActionState, Fact], dict[str, Any]]]] = {
    Type.APPROVED: _approved,
    Type.CANCELLED: _cancelled,
    Type.DISPATCHED: _dispatched,
    Type.PENDING: lambda action, fact: _unsettled(action, fact, "running"),
    Type.REQUEUED: _requeued,
    Type.UNKNOWN: lambda action, fact: _unsettled(action, fact, "unknown"),
    Type.SUCCEEDED: lambda _, fact: _settled(fact, "succeeded"),
    Type.FAILED: lambda _, fact: _settled(fact, "failed") | _released(fact),
    Type.RETRIED: _retried,
    Type.REKEYED: _rekeyed,
    Type.LOOKED_UP: lambda _, fact: {"looked_us": -1 if fact.data["last"] else fact.data["time"]},
    Type.EVIDENCE_NOTED: _noted,
    Type.HOLD_CHANGED: _hold_changed,
    Type.CONTRADICTED: lambda action, fact: _noted(action, fact) | {"contradicted": 1},
}
