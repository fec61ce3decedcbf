"""API keys: making, revoking and recognising them.

A key reads `cf_<tenant>_<id>_<secret>`. It names its tenant, so that each tenant's log holds its
own keys. The secret is 192 random bits, which is why a fast hash is enough.
"""

import hashlib
import hmac
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Final, NamedTuple

from ..ledger.errors import Conflict, CounterfoilError, InputError, NotFound, suggest
from ..ledger.events.catalogue import KeyCreated, Role, Type
from ..ledger.events.envelope import Draft, id_of
from ..ledger.formats.names import TENANT_PATTERN
from ..ledger.formats.units import to_datetime
from ..ledger.store.log import ProjectionsBehind, parse_state
from ..projections import api_keys, kinds
from ..projections.api_keys import ROLES, KeyState
from ..projections.commands import SubjectCommand, View, Wants
from ..projections.ledger import Ledger, TenantLedger
from ..projections.queries import sources
from ..projections.queries.pages import load_states
from ..projections.queries.records import Record

_KEY: Final = re.compile(rf"cf_(?P<tenant>{TENANT_PATTERN})_(?P<id>[0-9a-f]{{12}})_[0-9a-f]{{48}}")
_MAX_NAME_CHARS = 64


class BadKey(CounterfoilError):
    """The key is missing, malformed, unknown or revoked."""


class ApiKey(Record):
    """A key, without its secret. `actor` is the name under which its requests are logged."""

    id: str
    tenant: str
    name: str
    role: Role
    actor: str
    created_at: datetime
    revoked_at: datetime | None


def _record(tenant: str, key_id: str, key: KeyState) -> ApiKey:
    return ApiKey(
        id=key_id,
        tenant=tenant,
        name=key.name,
        role=key.role,
        actor=f"key:{key_id}:{key.name}",  # The id comes first, so no name can pose as another key.
        created_at=to_datetime(key.created_us),
        revoked_at=to_datetime(key.revoked_us) if key.revoked_us else None,
    )


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


class _Create(NamedTuple):
    subject: str
    by: str
    name: str
    role: Role
    sha256: str

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.likely_new(self.subject)

    def decide(self, view: View) -> Sequence[Draft]:
        if view.state(self.subject) is not None:
            raise Conflict("The new key's random id is taken. Create it again.")
        data: KeyCreated = {
            "name": self.name,
            "role": self.role,
            "sha256": self.sha256,
            "time": view.now_us,
        }
        return [Type.KEY_CREATED.draft(self.subject, self.by, data)]


@dataclass(slots=True)
class _Revoke(SubjectCommand):
    by: str

    def decide(self, view: View) -> Sequence[Draft]:
        if view.state(self.subject).revoked_us:
            return []
        return [Type.KEY_REVOKED.draft(self.subject, self.by, {"time": view.now_us})]


async def create_key(tenant: TenantLedger, role: str, name: str, by: str) -> tuple[str, ApiKey]:
    """Returns the key itself, which can never be read again, and its record."""
    if role not in ROLES:
        raise InputError(f"{role[:60]!r} is not a role. {suggest(role, ROLES)}")
    if not (name.strip() and name.isprintable() and len(name) <= _MAX_NAME_CHARS):
        raise InputError(f"A key's name is 1 to {_MAX_NAME_CHARS} printable characters.")
    key_id = secrets.token_hex(6)
    key = f"cf_{tenant.name}_{key_id}_{secrets.token_hex(24)}"
    command = _Create(api_keys.subject(key_id), by, name, role, _hash(key))
    decided = await tenant.run(command)
    return key, _record(tenant.name, key_id, decided.view.states[command.subject])


async def list_keys(tenant: TenantLedger) -> list[ApiKey]:
    """Lists the keys from the oldest on, including those that are revoked."""
    items = await sources.whole(sources.indexes(tenant, [api_keys.INDEX]))
    keys = await load_states(tenant, [api_keys.subject(item.rest) for item in items])
    return [_record(tenant.name, id_of(subject), key) for subject, key in keys.items()]


async def revoke_key(ledger: Ledger, tenant_name: str, which: str, by: str) -> ApiKey:
    """`which` is an id, a name, or the key itself, which brings its own tenant."""
    if whole := _KEY.fullmatch(which := which.strip()):
        tenant_name, which = whole["tenant"], whole["id"]
    tenant = ledger.tenant(tenant_name)
    key_id = _choose(await list_keys(tenant), which, tenant_name).id
    decided = await tenant.run(_Revoke(api_keys.subject(key_id), by))
    return _record(tenant_name, key_id, decided.view.states[api_keys.subject(key_id)])


def _choose(known: list[ApiKey], which: str, tenant: str) -> ApiKey:
    found = [key for key in known if which in (key.id, key.actor)]
    found = found or [key for key in known if key.name.strip() == which]
    if not found:  # What was given is not repeated: it may be most of a secret.
        raise NotFound(f"Tenant {tenant!r} has no such key. `counterfoil keys list` shows the ids.")
    live = [key for key in found if key.revoked_at is None]
    if len(live) > 1:
        ids = ", ".join(key.id for key in live)
        raise InputError(f"Several keys are named {which!r}. Give one of their ids: {ids}.")
    return (live or found)[-1]


async def authenticate(ledger: Ledger, key: str) -> ApiKey:
    """Asks the store every time, so that a revocation holds at once in every process."""
    if (match := _KEY.fullmatch(key)) is None:
        raise BadKey("That is not a Counterfoil key. Make one with `counterfoil keys create`.")
    name, subject = match["tenant"], api_keys.subject(match["id"])
    try:
        snapshot = await ledger.log_of(name).read([subject])
    except ProjectionsBehind:
        snapshot = await ledger.tenant(name).read([subject])
    stored = snapshot.fields[subject]
    state: KeyState | None = kinds.decode(subject, parse_state(stored)[1]) if stored else None
    if state is None or not hmac.compare_digest(state.sha256, _hash(key)):
        raise BadKey("This key is not known. Check it, or make one with `counterfoil keys create`.")
    if state.revoked_us:
        raise BadKey("This key has been revoked. Make a new one with `counterfoil keys create`.")
    return _record(name, match["id"], state)
