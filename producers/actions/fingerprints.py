"""What makes two tool calls the same call.

It imports only the standard library, because the loop hook runs it before every tool call.
"""

import hashlib
import json

# These fields differ between repeats of a call. Only whole names match, since `pull_request_id`
# and `start_timestamp` are part of what is asked for.
_VOLATILE_NAMES = (
    "timestamp",
    "time stamp",
    "timestamp ms",
    "timestamp utc",
    "client timestamp",
    "request timestamp",
    "oauth timestamp",
    "request id",
    "req id",
    "client request id",
    "nonce",
    "client nonce",
    "request nonce",
    "oauth nonce",
)
_VOLATILE = frozenset(
    (prefix + name).replace(" ", joint)
    for name in _VOLATILE_NAMES
    for prefix in ("", "_", "x ")
    for joint in ("", "_", "-", " ")
)
_CANONICAL = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False)


def fingerprint(tool: str, arguments: object, task_state: str = "") -> str:
    """Hashes a call, ignoring the order of keys, `1` against `1.0`, and volatile keys."""
    call = {"arguments": _steady(arguments), "task_state": task_state, "tool": tool.strip().lower()}
    return hashlib.sha256(_CANONICAL.encode(call).encode()).hexdigest()


def _steady(value: object) -> object:
    if isinstance(value, dict):
        return {key: _steady(item) for key, item in value.items() if key.lower() not in _VOLATILE}
    if isinstance(value, list):
        return [_steady(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
