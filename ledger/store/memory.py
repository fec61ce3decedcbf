"""`memory://`: a Redis inside this process, with a clock that a sandbox can move."""

from weakref import WeakValueDictionary

from fakeredis import FakeServer

# Shadows `redis` for the script that follows. No script minds microseconds above a million.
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
        """Lua that makes a script's TIME read this server's clock."""
        return _AHEAD % divmod(self.ahead_us, 1_000_000)

    def shifted(self, time: list[bytes]) -> list[bytes]:
        """The reply to TIME, by this server's clock."""
        now_us = int(time[0]) * 1_000_000 + int(time[1]) + self.ahead_us
        return [b"%d" % part for part in divmod(now_us, 1_000_000)]


_named: WeakValueDictionary[str, MemoryServer] = WeakValueDictionary()


def memory_server(url: str) -> MemoryServer:
    """`memory://` is a store of its own; all users of `memory://name` in a process share one."""
    return MemoryServer() if url == "memory://" else _named.setdefault(url, MemoryServer())
