"""Finds conditions on a receiver's reply that load, but would not do what their author meant."""

import re
from collections.abc import Iterator

from ...ledger.config.capabilities import Capability
from ...ledger.formats.conditions import Partial
from ...ledger.store.server_checks import Finding

_GATEWAY_STATUSES = (502, 504)
_HEADER_AGAINST_A_NUMBER = re.compile(r"(http\.headers\.[\w-]+)\s*(?:[=!<>]=|[<>])\s*-?\d")


def reply_findings(capability: Capability) -> Iterator[Finding]:
    for key in ("succeeded", "pending", "failed", "retry"):
        if (condition := getattr(capability.http, key, None)) is None:
            continue
        subject = f"`http.{key}` of {capability.id!r}"
        if compared := _HEADER_AGAINST_A_NUMBER.search(condition.source):
            yield Finding(
                "warning",
                f"{subject} compares {compared[1]} with a number, but a header is text. "
                'Put quotes around the value, as in == "0".',
            )
        asked_of_gateways = key in ("failed", "retry") and "http.status" in condition.names
        pages = (Partial(http={"status": status}) for status in _GATEWAY_STATUSES)
        may_hold = any(condition.test(page) is not False for page in pages)
        if asked_of_gateways and may_hold and capability.effect == "once":
            yield Finding(
                "warning",
                f"{subject} could hold for a gateway's 502 or 504 while the request goes on, and "
                "the action could then happen twice. Name exact statuses, and join the rest of "
                "the condition to them with `and`.",
            )
