"""The `memory://` store: a fake Redis inside this process, whose clock a sandbox can move."""

from typing import Any
from weakref import WeakValueDictionary

from fakeredis import FakeAsyncRedis, FakeRedis, FakeServer

# This replaces `redis` for the script that follows it, so that TIME reads the moved clock. The
# microseconds may then pass a million, which does no harm since scripts only add the two parts.
_AHEAD = """\
local server = redis
local redis = setmetatable({call = function(command, ...)
  local reply = server.call(command, ...)
  if command == 'TIME' then return {reply[1] + %d, reply[2] + %d} end
  return reply
end}, {__index = server})
"""


class MemoryServer(FakeServer):
    ahead_us = 0

    def prelude(self) -> str:
        return _AHEAD % divmod(self.ahead_us, 1_000_000)

    def async_pool(self) -> Any:
        return FakeAsyncRedis(server=self, protocol=2, max_connections=2**16).connection_pool

    def blocking_client(self) -> FakeRedis:
        return FakeRedis(server=self)


_named: WeakValueDictionary[str, MemoryServer] = WeakValueDictionary()


def memory_server(url: str) -> MemoryServer:
    """Each `memory://` is a new store. All users of `memory://name` in a process share one."""
    return MemoryServer() if url == "memory://" else _named.setdefault(url, MemoryServer())
