"""GitHub: the event's name and id come in headers, which the signature does not cover."""

from collections.abc import Sequence

from .. import signatures
from ..notices import Delivery, Notice, Provider
from .identities import content, notice
from .payloads import from_payload_or_request, parse_form, parse_json, text

_HEADER = "X-Hub-Signature-256"


def verify(delivery: Delivery, secrets: Sequence[str], now: float) -> None:
    keys = signatures.keys(secrets)
    algorithm, _, offered = signatures.header(delivery, _HEADER).partition("=")
    if algorithm != "sha256":
        raise signatures.malformed(_HEADER, "sha256=<hex>")
    signatures.check_hex(_HEADER, [offered], keys, delivery.body)


def read(delivery: Delivery) -> Notice:
    body = delivery.body
    payload = parse_json(parse_form(body)[0][1] if body.startswith(b"payload=") else body)
    kind, action = delivery.headers.get("x-github-event", ""), text(payload, "action")
    event = f"{kind}.{action}" if kind and action else kind
    delivery_id = delivery.headers.get("x-github-delivery")
    key = (delivery_id,) if delivery_id else (*content(payload), kind)
    return notice(event, key, payload, known=bool(kind) and isinstance(payload, dict))


PROVIDER = Provider(verify, read, from_payload_or_request)
