"""The rule for a tenant's name, and patterns over names, such as `refund.*` for capabilities."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Final

from ..errors import InputError

# The name becomes part of Redis keys, queue names and file paths, so it holds no separator.
TENANT_PATTERN: Final = r"[a-z0-9_-]{1,64}"
TENANT_ADVICE: Final = "Use 1 to 64 of a-z, 0-9, _ and -"
NAME_PATTERN: Final = r"[\w./-]{1,255}"  # For a capability, a budget or a dimension of cost.


def checked_tenant(tenant: object) -> str:
    if not isinstance(tenant, str) or not re.fullmatch(TENANT_PATTERN, tenant):
        raise InputError(f"{str(tenant)[:80]!r} is not a tenant. {TENANT_ADVICE}.")
    return tenant


def default_tenant(tenant: str | None) -> str:
    return checked_tenant(tenant or os.environ.get("COUNTERFOIL_TENANT", "").strip() or "default")


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """`*` stands for any text, `?` for one character, and `[ab]` for one of those listed.

    Brackets also stand for themselves, so a name that is written exactly always matches. Vapi, for
    example, has an event named `transcript[transcriptType="final"]`.
    """
    return any(
        fnmatchcase(name, pattern)
        or ("[" in pattern and fnmatchcase(name, pattern.replace("[", "[[]")))
        for pattern in patterns
    )
