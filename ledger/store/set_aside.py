"""A log that `recover` has set aside. It has no projections, so it is searched by reading it."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from ..events.bodies import Body
from ..events.envelope import Entry
from .archive import POINTER
from .connection import script
from .log import Log, parse_entry

_PAGE = 1_000


class SetAside(NamedTuple):
    log: Log  # The tenant's log, which went on in its place.
    name: str  # The key of its stream.
    people_key: bytes = b""

    @property
    def _bodies(self) -> str:
        return f"{self.name}:bodies"

    async def pages(self) -> AsyncIterator[list[Entry]]:
        call, start = self.log.connection.call, b"-"
        while stored := await call("XRANGE", self.name, start, "+", "COUNT", _PAGE):
            yield list(map(parse_entry, stored))
            start = b"(" + stored[-1][0]

    async def body(self, key: str) -> Body | None:
        packed = await self.log.connection.call("HGET", self._bodies, key)
        return Body.unpack(packed) if packed and not packed.startswith(POINTER) else None

    async def body_keys(self) -> AsyncIterator[list[str]]:
        """Yields the keys of all its bodies, even those whose events it no longer has."""
        call, cursor = self.log.connection.call, None
        while cursor != b"0":
            cursor, found = await call("HSCAN", self._bodies, cursor or 0, "COUNT", 100)
            yield [key.decode() for key in found[::2]]

    async def erase(self, keys: Sequence[str], *, dry_run: bool = False) -> int:
        """Returns how many of these bodies it had. An empty one was erased before."""
        connection, count = self.log.connection, 0
        for start in range(0, len(keys), 100):
            some = keys[start : start + 100]
            count += sum(map(bool, await connection.call("HMGET", self._bodies, *some)))
            if not dry_run:
                places = (self._bodies, self.log.keys.files_to_clean)
                await connection.run(script("erase_set_aside"), places, *some)
        return count


async def set_aside(log: Log) -> str:
    """Moves the log and its bodies out of the way, and returns the key that the log then has."""
    keys = log.keys
    name = f"{keys.set_aside}:{await log.connection.now_us(keys.log)}"
    moved = (keys.log, keys.bodies, name, f"{name}:bodies")
    await log.connection.run(script("set_aside"), (*moved, keys.set_aside, keys.people_key))
    return name


async def logs_set_aside(log: Log) -> list[SetAside]:
    call, key = log.connection.call, log.keys.set_aside
    names = sorted(await call("HKEYS", key))
    return [SetAside(log, name.decode(), await call("HGET", key, name)) for name in names]
