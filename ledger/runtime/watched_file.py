"""Notices that a file has changed, and waits until whoever is writing it has finished."""

import time
from pathlib import Path
from typing import Final, NamedTuple

RECHECK_SECONDS: Final = 0.5

_QUIET_SECONDS = 0.25
# `fetch-secrets > .env` empties the file first, and fills it only when the command has its answer.
_QUIET_SECONDS_IF_EMPTY = 5.0


class _Stamp(NamedTuple):
    inode: int
    size: int
    modified: float
    changed_ns: int


class WatchedFile:
    """A version of the file is `settled` once it has been left alone for a moment.

    Until then it may be half written. What it adds can be used, but what it lacks or changes
    must wait.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.settled = True
        self._stamp = _stamp(path)
        self._first_seen = self._checked = time.monotonic()

    def has_news(self, *, at_once: bool = False) -> bool:
        """True when a new version is first seen, and again when it has settled."""
        now = time.monotonic()
        if not at_once and now < self._checked + RECHECK_SECONDS:
            return False
        self._checked = now
        if (stamp := _stamp(self.path)) != self._stamp:
            self._stamp, self._first_seen = stamp, now
            self.settled = self._is_quiet()
            return True
        if self.settled or not self._is_quiet():
            return False
        self.settled = True
        return True

    def _is_quiet(self) -> bool:
        stamp = self._stamp or _stamp(self.path.parent)  # Deleting a file modifies its folder.
        # A time far in the future comes from another machine's clock, and not from a write now.
        age = abs(time.time() - stamp.modified) if stamp else 0
        empty = self._stamp is not None and self._stamp.size == 0
        needed = _QUIET_SECONDS_IF_EMPTY if empty else _QUIET_SECONDS
        return max(age, time.monotonic() - self._first_seen) >= needed


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return _Stamp(status.st_ino, status.st_size, status.st_mtime, status.st_ctime_ns)
