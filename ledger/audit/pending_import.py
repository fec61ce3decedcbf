"""An import under way, which is built under keys of its own and then renamed into place."""

import uuid
from contextlib import suppress
from itertools import chain
from typing import Self

import orjson

from ..errors import Conflict, StoreError, StoreUnavailable
from ..events.bodies import body_key
from ..store.connection import script
from ..store.keys import Keys
from ..store.log import Log
from .checker import LogPage
from .lines import to_stored
from .notes import Seal

_LIFE_SECONDS = 21_600  # `lua/load.lua` gives its keys the same lifetime.


def _moved(keys: Keys) -> list[str]:
    """Lists the keys that an import fills, in the order that `lua/publish.lua` expects."""
    record = [keys.log, keys.people_key, keys.bodies, keys.seals, keys.files_to_clean]
    return [*record, keys.state, keys.index, keys.tree, keys.attachment]


class Staging:
    def __init__(self, live: Log, people_key: bytes) -> None:
        keys = Keys(f"{live.keys.prefix}import:{uuid.uuid4().hex}:")
        self.log = Log(live.connection, live.tenant, keys=keys)
        self._live = live
        self._people_key = people_key
        self._call = live.connection.call
        self._seal_count = 0

    async def __aenter__(self) -> Self:
        if await self._live.head():
            raise self._taken()
        return self

    async def __aexit__(self, *_error: object) -> None:
        with suppress(StoreError):  # The keys expire if they cannot be deleted.
            await self._call("UNLINK", *_moved(self.log.keys))

    def _taken(self) -> Conflict:
        return Conflict(
            f"Tenant {self._live.tenant!r} already has events in this store, and an import needs "
            "it empty. Nothing was changed. Use a new store, with nothing else running on it."
        )

    async def keep(self, page: LogPage, seals: list[Seal]) -> None:
        """Stores a page of the export that has been verified."""
        if page.rows:
            events = [to_stored(row, self._people_key) for row in page.rows]
            bodies: list[str | bytes] = []
            for row in page.rows:
                if (body := page.bodies.get(row.seq)) and not isinstance(body, str):
                    bodies += (body_key(row.body_digest), body.pack())
            await self.log.run("load", self.log.keys, (), orjson.dumps(events), *bodies)
        if lines := [seal.line() for seal in seals if seal.key]:
            self._seal_count += len(lines)
            if await self._call("RPUSH", self.log.keys.seals, *lines) != self._seal_count:
                raise _interrupted()
            await self._call("EXPIRE", self.log.keys.seals, _LIFE_SECONDS)

    async def detach(self) -> None:
        """Notes that the log has no history here, although its events name one."""
        await self._call("HSET", self.log.keys.attachment, "id", "")
        await self._call("EXPIRE", self.log.keys.attachment, _LIFE_SECONDS)

    async def renew(self) -> None:
        """Puts off the keys' expiry, which is there so that a crash leaves nothing behind."""
        for key in _moved(self.log.keys):
            await self._call("EXPIRE", key, _LIFE_SECONDS)

    async def publish(self) -> None:
        keys = self.log.keys
        await self._call("SET", keys.people_key, self._people_key, "EX", _LIFE_SECONDS)
        pairs = list(chain(*zip(_moved(keys), _moved(self._live.keys), strict=True)))
        answer = await self.log.connection.run(script("publish"), pairs, self._people_key)
        if answer != b"ok":
            raise self._taken() if answer == b"taken" else _interrupted()


def _interrupted() -> StoreUnavailable:
    return StoreUnavailable("The store interrupted the import. Nothing was changed; run it again.")
