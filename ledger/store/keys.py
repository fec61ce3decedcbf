"""The name of every Redis key."""

import re
from typing import Final, NamedTuple, Self

from ..formats.names import TENANT_PATTERN, checked_tenant

TENANTS: Final = "cf:tenants"
LOG_PATTERN: Final = "cf:{*}:log"


def tenant_of(log_key: str) -> str | None:
    match = re.fullmatch(rf"cf:\{{({TENANT_PATTERN})\}}:log", log_key)
    return match[1] if match else None


def liveness(worker: str) -> str:
    return f"cf:alive:{worker}"


def mark_beside(key: str) -> str:
    """A key in the same slot of a cluster."""
    tag = re.search(r"\{([^}]+)\}", key)
    return f"cf:{{{tag[1] if tag else key}}}:mark"


class Keys(NamedTuple):
    """One tenant's keys. Those that start with `log` are the record; the rest can be lost."""

    prefix: str
    log: str
    bodies: str
    state: str  # A hash: every state and counter, and the position in the log that they reflect.
    ordered: str  # A sorted set: every index, ordered by its members' bytes.
    pause: str  # While it exists, commits wait, so that a rebuild can catch up.
    rebuilding: str

    @classmethod
    def of(cls, tenant: str) -> Self:
        return cls.under(f"cf:{{{checked_tenant(tenant)}}}:")

    @classmethod
    def under(cls, prefix: str) -> Self:
        names = ("log", "log:bodies", "state", "index", "pause", "rebuilding")
        return cls(prefix, *(prefix + name for name in names))

    @property
    def people_key(self) -> str:
        return f"{self.log}:people-key"

    @property
    def seals(self) -> str:
        """A list of signed checkpoints, oldest first."""
        return f"{self.log}:seals"

    @property
    def leftovers(self) -> str:
        """A hash of the files that may still hold bodies which the store has let go."""
        return f"{self.log}:leftovers"

    @property
    def tree(self) -> str:
        """A hash: enough of the sealed Merkle tree to extend it and to make proofs."""
        return f"{self.prefix}tree"

    @property
    def sealing(self) -> str:
        return f"{self.prefix}sealing"

    def last_commit(self, writer: str) -> str:
        return f"{self.prefix}commit:{writer}"

    def sole_asker(self, action_id: str) -> str:
        """While it exists, only one caller has asked for the action, and may take it back."""
        return f"{self.prefix}asker:{action_id}"

    def tool_name(self, name: str) -> str:
        """The id of the capability that was first listed under this name over MCP."""
        return f"{self.prefix}tool:{name}"

    def generation(self, name: str) -> Self:
        return self._replace(
            state=f"{self.prefix}next:{name}:state", ordered=f"{self.prefix}next:{name}:index"
        )
