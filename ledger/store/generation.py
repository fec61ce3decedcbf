"""A second set of projections, filled beside the live one, to be compared with it or swapped in."""

import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import orjson

from ..errors import StoreError, StoreUnavailable
from .log import Log

_PAGE = 2_000
_PAUSE_MS = 2_000
_CLAIM_MS = 5_000


class Differences(NamedTuple):
    fields: set[bytes]
    members: set[bytes]


class Generation:
    def __init__(self, log: Log) -> None:
        self.position = 0
        self._log = log
        self._call = log.connection.call
        self._live = log.keys
        self._keys = log.keys.generation(uuid.uuid4().hex)
        self._states = (self._live.state, self._keys.state)
        self._indexes = (self._live.index, self._keys.index)

    async def live_position(self) -> int:
        return int(await self._call("HGET", self._live.state, "#position") or 0)

    async def claim(self, *, renew: bool = False) -> bool:
        """Announces a rebuild. This only saves work, since two rebuilds at once are still safe."""
        only_if_free = () if renew else ("NX",)
        return bool(
            await self._call("SET", self._live.rebuilding, 1, "PX", _CLAIM_MS, *only_if_free)
        )

    async def read(self, fields: Sequence[str]) -> list[bytes | None]:
        return await self._call("HMGET", self._keys.state, *fields) if fields else []

    async def write(
        self, position: int, fields: list[str], removed: list[str], added: list[str], format_: int
    ) -> None:
        step = orjson.dumps([fields, removed, added, format_])
        reply = await self._log.run("fill", self._keys, (), self.position, position, step)
        self._raise_if_lost(reply[0])
        self.position = position

    async def swap_in(self, *, partial: bool = False) -> bool:
        """Makes these projections the live ones. Returns False if the log has moved past them.

        `partial` ones leave out finished work, which from then on is looked up in history.
        """
        keys = (self._keys.state, self._keys.index, self._live.attachment)
        reply = await self._log.run("swap", self._live, keys, int(partial))
        self._raise_if_lost(reply[0])
        return bool(reply[0] == b"ok")

    def _raise_if_lost(self, answer: bytes) -> None:
        if answer == b"lost":
            raise StoreUnavailable("A rebuild lost its working keys midway. Run it again.")

    async def pause_writers(self) -> None:
        """The pause ends by itself after two seconds, so a longer one must be renewed."""
        await self._call("SET", self._live.pause, 1, "PX", _PAUSE_MS)

    @asynccontextmanager
    async def writers_paused(self, needed: bool) -> AsyncIterator[None]:
        if needed:
            await self.pause_writers()
        try:
            yield
        finally:
            if needed:
                await self._call("DEL", self._live.pause)

    async def differences(self) -> Differences:
        """Compares these with the live projections. What changes during the scan differs too."""
        found = Differences(set(), set())
        for keys in (self._live, self._keys):
            async for pairs in self._log.connection.scan("HSCAN", keys.state):
                found.fields.update(await self._unequal("HMGET", self._states, pairs[::2]))
            async for pairs in self._log.connection.scan("ZSCAN", keys.index):
                found.members.update(await self._unequal("ZMSCORE", self._indexes, pairs[::2]))
        return found

    async def still_different(self, suspects: Differences) -> Differences:
        return Differences(
            await self._unequal("HMGET", self._states, list(suspects.fields)),
            await self._unequal("ZMSCORE", self._indexes, list(suspects.members)),
        )

    async def _unequal(self, command: str, keys: tuple[str, str], names: list[bytes]) -> set[bytes]:
        unequal: set[bytes] = set()
        for start in range(0, len(names), _PAGE):
            page = names[start : start + _PAGE]
            live, rebuilt = [await self._call(command, key, *page) for key in keys]
            unequal.update(name for name, a, b in zip(page, live, rebuilt, strict=True) if a != b)
        return unequal

    async def discard(self) -> None:
        with suppress(StoreError):  # They expire in any case.
            await self._call("UNLINK", self._keys.state, self._keys.index, self._live.rebuilding)
