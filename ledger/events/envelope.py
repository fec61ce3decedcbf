"""The event envelope and the catalogue of event types.

Times in `data` are Unix microseconds and amounts are millionths. `data["counts"]` holds the
event's changes to counters.
"""

from typing import Any, Final, NamedTuple

import orjson

from ..errors import LogDamaged, StoreError
from .bodies import Body

VERSION: Final = 1


class Type:
    """Plain strings and not an enum: they are compared several times for each event replayed."""

    ADMITTED: Final = "action.admitted"
    REFUSED: Final = "action.refused"
    APPROVED: Final = "action.approved"
    CANCELLED: Final = "action.cancelled"
    DISPATCHED: Final = "action.dispatched"
    PENDING: Final = "action.pending"
    REQUEUED: Final = "action.requeued"
    UNKNOWN: Final = "action.unknown"
    SUCCEEDED: Final = "action.succeeded"
    FAILED: Final = "action.failed"
    RETRIED: Final = "action.retried"
    REKEYED: Final = "action.rekeyed"
    HOLD_CHANGED: Final = "action.hold_changed"
    LOOKED_UP: Final = "action.looked_up"
    EVIDENCE_NOTED: Final = "action.evidence_noted"
    CONTRADICTED: Final = "action.contradicted"

    ERASED: Final = "body.erased"  # For any subject: the bodies of its earlier events are gone.

    CIRCUIT_FAILURE_COUNTED: Final = "circuit.failure_counted"
    CIRCUIT_OPENED: Final = "circuit.opened"
    CIRCUIT_PROBED: Final = "circuit.probed"
    CIRCUIT_CLOSED: Final = "circuit.closed"

    WEBHOOK_RECEIVED: Final = "webhook.received"
    CALL_REPORTED: Final = "call.reported"

    RUN_STARTED: Final = "run.started"
    RUN_LIMITED: Final = "run.limited"
    RUN_CHECKPOINTED: Final = "run.checkpointed"
    RUN_FELL_BACK: Final = "run.fell_back"
    USAGE_REPORTED: Final = "usage.reported"
    CAPSULE_JUDGED: Final = "capsule.judged"

    CACHE_STORED: Final = "cache.stored"
    CACHE_INVALIDATED: Final = "cache.invalidated"

    KEY_CREATED: Final = "key.created"
    KEY_REVOKED: Final = "key.revoked"
    CONFIG_LOADED: Final = "config.loaded"


TYPES: Final = frozenset(value for name, value in vars(Type).items() if name.isupper())

# These events depend on a config, so each names its own as `data["config"]`. During a rolling
# deploy, that need not be the config that was logged last.
DECIDED_BY_CONFIG: Final = frozenset(
    {
        Type.ADMITTED,
        Type.REFUSED,
        Type.DISPATCHED,
        Type.RETRIED,
        Type.WEBHOOK_RECEIVED,
        Type.CAPSULE_JUDGED,
        Type.RUN_STARTED,
    }
)


class Draft(NamedTuple):
    """An event that has been decided and not yet committed."""

    type: str
    subject: str  # `<kind>:<id>`
    actor: str
    data: dict[str, Any]
    body: Body | None = None


class Fact(NamedTuple):
    """All of an event that `evolve` may see: what is known before the commit, less the body."""

    type: str
    subject: str
    actor: str
    data: dict[str, Any]
    body_digest: str


class Entry(NamedTuple):
    """A committed event."""

    seq: int
    at_us: int
    prev: int  # The subject's previous event, or 0.
    fact: Fact


def parse_entry(entry_id: bytes, fields: list[bytes]) -> Entry:
    """Reads a stream entry as `lua/commit.lua` wrote it."""
    try:
        seq = int(entry_id.removesuffix(b"-0"))
        if fields[0] == b"v" and int(fields[1]) > VERSION:
            raise _from_the_future(seq, f"version {int(fields[1])}")
        _, _, _, at, _, prev, _, type_, _, subject, _, actor, _, data, _, body = fields
        fact = Fact(
            type_.decode(), subject.decode(), actor.decode(), orjson.loads(data), body.decode()
        )
        entry = Entry(seq, int(at), int(prev), fact)
    except ValueError:
        raise LogDamaged(
            f"Entry {entry_id.decode()} of the log is not a Counterfoil event. "
            "Only Counterfoil may write to the log; restore it from a backup."
        ) from None
    if fact.type not in TYPES:
        raise _from_the_future(seq, f"type {fact.type!r}")
    return entry


def _from_the_future(seq: int, what: str) -> StoreError:
    return StoreError(
        f"Event {seq} has {what}, which this release does not know. Upgrade Counterfoil here."
    )
