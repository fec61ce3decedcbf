"""Notices of which tenants are being written to, so that workers need not look at all of them.

They are kept on the queue's server, and like a token a notice is only a hint. If one is lost, the
sweeper's slow round over every tenant finds the work.
"""

import asyncio
import re
import time
from contextlib import suppress
from typing import Final

from .errors import StoreError
from .formats.names import TENANT_PATTERN
from .store import keys
from .store.connection import Connection

# A notice stands for whatever its process commits to the tenant within this long of sending it.
COVERS_SECONDS: Final = 0.5
# A commit that begins later than this after the last notice might end outside of its cover.
_RENEW_SECONDS: Final = 0.3
_KEPT: Final = 5_000


class Changes:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._noticed: dict[str, float] = {}
        self._unsent: list[str] = []
        self._sending: set[asyncio.Task[None]] = set()

    def before_commit(self, tenant: str) -> None:
        """The notice goes first, so that a writer that dies just after its commit has sent it."""
        self._notice(tenant, _RENEW_SECONDS)

    def after_commit(self, tenant: str) -> None:
        self._notice(tenant, COVERS_SECONDS)

    def _notice(self, tenant: str, unless_within: float) -> None:
        now = time.monotonic()
        if tenant in self._noticed and now - self._noticed[tenant] < unless_within:
            return
        self._noticed[tenant] = now
        if not self._unsent:
            self._sending.add(task := asyncio.create_task(self._send()))
            task.add_done_callback(self._sending.discard)
        self._unsent.append(tenant)

    async def _send(self) -> None:
        names, self._unsent = " ".join(self._unsent), []
        with suppress(StoreError):
            await self._connection.call(
                "XADD", keys.CHANGES, "MAXLEN", "~", _KEPT, "*", "tenants", names
            )

    async def since(self, cursor: bytes) -> tuple[bytes, set[str]]:
        """Returns a new cursor, and the tenants that were named after this one. Begin with "0"."""
        reply = await self._connection.call("XREAD", "STREAMS", keys.CHANGES, cursor)
        notices = reply[0][1] if reply else []
        names = b" ".join(fields[-1] for _, fields in notices).decode(errors="replace")
        tenants = {name for name in set(names.split()) if re.fullmatch(TENANT_PATTERN, name)}
        return notices[-1][0] if notices else cursor, tenants

    async def close(self) -> None:
        if self._sending:
            await asyncio.wait(self._sending)
