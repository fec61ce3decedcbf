"""An API key's state. The log holds a key's hash, never the key."""

from typing import Final, NamedTuple, get_args

from ..ledger.events.catalogue import Role, Type
from ..ledger.events.envelope import Fact
from ..ledger.store.indexes import index_name, member

ROLES: Final[tuple[Role, ...]] = get_args(Role)
INDEX: Final = index_name("keys")


class KeyState(NamedTuple):
    name: str
    role: Role
    sha256: str
    created_us: int
    revoked_us: int = 0


def subject(key_id: str) -> str:
    return f"key:{key_id}"


def evolve(key: KeyState | None, fact: Fact) -> KeyState:
    if data := Type.KEY_CREATED.read(fact):
        return KeyState(data["name"], data["role"], data["sha256"], data["time"])
    if key is None:
        raise ValueError("the key was never created")
    return key._replace(revoked_us=Type.KEY_REVOKED.require(fact)["time"])


def members(key_id: str, key: KeyState) -> list[str]:
    return [member(INDEX, key.created_us, key_id)]
