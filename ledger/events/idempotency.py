"""The key by which a receiver recognises a request that it has seen before."""

import hashlib


def idempotency_key(tenant: str, action_id: str, key_number: int) -> str:
    """`key_number` counts the retries that asked for a new key.

    The key is worked out and not drawn at random, so a restored store gives the same one again.
    No tenant's name has a slash, so a later key is never another action's first.
    """
    return "cf-" + key_digest(tenant, action_id, key_number).hex()


def key_digest(tenant: str, action_id: str, key_number: int) -> bytes:
    prefix = f"{key_number}/" if key_number else ""
    return hashlib.sha256(f"{prefix}{tenant}:{action_id}".encode()).digest()[:20]
