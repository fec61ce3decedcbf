"""Stripe: snapshot and thin events."""

from collections.abc import Sequence

from .. import signatures
from ..deliveries import Delivery, Notice, Provider
from ..identities import content, notice
from ..payloads import at, from_payload, parse_json, text, without


def verify(delivery: Delivery, secrets: Sequence[str], now: float) -> None:
    signatures.check_stamped(
        delivery, secrets, now, name="Stripe-Signature", label="v1", max_age_seconds=300
    )


def read(delivery: Delivery) -> Notice:
    payload = parse_json(delivery.body)
    event, event_id = text(payload, "type"), text(payload, "id")
    # `pending_webhooks` counts down between retries.
    key = (event_id,) if event_id else content(without(payload, "pending_webhooks"))
    return notice(event, key, payload, known=bool(event and event_id))


def _events_in(item: object) -> Sequence[object]:
    """Missed events are fetched from Stripe a page at a time."""
    events = at(item, "data")
    return events if text(item, "object") == "list" and isinstance(events, list) else [item]


PROVIDER = Provider(verify, read, from_payload, "created", _events_in)
