"""Repairs a stopped server's append-only files after a crash.

The server writes each commit as MULTI, its commands, and EXEC. A crash can cut that short. With
`aof-load-truncated yes`, the server then drops only the half-written command, and leaves the open
MULTI in the file. At the restart after that, a later commit's EXEC applies the torn one too. Its
events take the numbers of acknowledged events, which are lost.

So this removes every commit that has no EXEC. No one was told that such a commit was stored.

The embedded store runs this file as a script, so it imports the standard library only:
    aof.py FOLDER    (the folder that holds `appendonlydir`)
"""

import mmap
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ACCEPT_DAMAGE = "accept-damage"

_MULTI = b"*1\r\n$5\r\nMULTI\r\n"
_EXEC = b"*1\r\n$4\r\nEXEC\r\n"
_HEADER = re.compile(rb"([*$])([0-9]{1,18})\r\n")
_PART_OF_A_HEADER = re.compile(rb"([*$][0-9]{0,18}\r?)?")
_ANNOTATION = re.compile(rb"#[^\n]*\n")
_COPY_BYTES = 1 << 20


class Unrepairable(Exception):
    """Removing the damage could remove acknowledged writes, so the file was left as it is."""


class _Garbled(Exception):
    """The bytes are not a command, nor the beginning of one."""


class _Command(NamedTuple):
    start: int
    end: int
    words: list[bytes]  # Only the name, in capitals, the key and the first argument.


def repair(folder: Path) -> list[str]:
    """Returns a sentence for each file that it changed. It is safe to kill, and to run again."""
    files = folder / "appendonlydir"
    # A rewrite that was killed leaves a copy of the data, which no erasure would ever reach.
    for abandoned in (*folder.glob("temp-rewriteaof-*.aof"), *files.glob("*.part")):
        abandoned.unlink(missing_ok=True)
    paths = [path for path in _incremental_files(files) if path.stat().st_size]
    accepted = (folder / ACCEPT_DAMAGE).exists()
    return [
        f"Removed {removed} bytes of unfinished writes from {path}."
        for path in paths
        if (removed := _repair_file(path, is_last=path == paths[-1], accepted=accepted))
    ]


def _incremental_files(files: Path) -> list[Path]:
    """Lists them oldest first. The base file is written under another name, so it is never torn."""
    manifest = files / "appendonly.aof.manifest"
    listed = manifest.read_text(errors="replace") if manifest.exists() else ""
    return [files / name for name in re.findall(r"(?m)^file (\S+) seq \d+ type i\b", listed)]


def _repair_file(path: Path, *, is_last: bool, accepted: bool) -> int:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if _looks_whole(data):
            return 0
        size = len(data)
        buried, end = _find_torn(data, path)
        relied_on = [torn for torn in buried if _was_relied_on(data, torn, end, is_last=is_last)]
        if relied_on and not accepted:
            raise Unrepairable(
                f"A crash tore a commit at byte {relied_on[0].start} of {path}. The store was then "
                "restarted and used without a repair, so it lost acknowledged events, and may have "
                "repeated effects. Nothing was changed. Restore a backup from before the crash, or "
                f"create the empty file {path.parent.with_name(ACCEPT_DAMAGE)} to open it as it "
                "is. Either way, compare the ledger with your receivers before you start a worker."
            )
        gaps = [torn for torn in buried if torn not in relied_on]
        if gaps:
            _rewrite_without(data, path, [*gaps, range(end, size)])
    if not gaps and end < size:
        os.truncate(path, end)
        _sync(path)
    return sum(map(len, gaps)) + size - end


def _looks_whole(data: mmap.mmap) -> bool:
    """Checks that MULTI and EXEC alternate to the end. It runs at every start, so it only searches.

    A stored value could hold those words. So this search alone never causes a cut, and the
    server is told to refuse a torn file that the search misses.
    """
    position, opened = 0, data.find(_MULTI)
    while opened >= 0:
        closed, opened = data.find(_EXEC, opened), data.find(_MULTI, opened + 1)
        if closed < 0 or 0 <= opened < closed:
            return False
        position = closed + len(_EXEC)
    try:
        for command in _commands(data, position):
            position = command.end
    except _Garbled:
        return False
    return position == len(data)


def _find_torn(data: mmap.mmap, path: Path) -> tuple[list[range], int]:
    """The torn commits that have later writes behind them, and where the whole writes end.

    A server's first write after a start includes a SELECT, which shows where a torn commit ends.
    Some versions put that SELECT before their first MULTI, and others just after it.
    """
    buried: list[range] = []
    opened: int | None = None
    selects: list[int] = []
    end = 0
    try:
        for command in _commands(data, 0):
            name, end = command.words[0], command.end
            if name == b"MULTI":
                if opened is not None:
                    if data[end : end + 14] == b"*2\r\n$6\r\nSELECT":
                        selects.append(command.start)
                    later = [at for at in selects if at > opened + len(_MULTI)] or selects
                    buried.append(range(opened, later[0] if later else command.start))
                opened, selects = command.start, []
            elif name == b"EXEC":
                opened = None
            elif name == b"SELECT":
                selects.append(command.start)
    except _Garbled:
        # A power cut can leave zeros at the end. Damage before a finished commit is another thing.
        if data.find(_EXEC, end) >= 0:
            raise Unrepairable(
                f"{path} is damaged at byte {end}, and finished commits follow the damage. Nothing "
                "was changed. Restore a backup. `redis-check-aof --fix` would drop those commits, "
                "and their effects could then be repeated."
            ) from None
    if opened is None:
        return buried, end
    if later := [at for at in selects if at > opened + len(_MULTI)]:
        return [*buried, range(opened, later[0])], end
    return buried, opened


def _was_relied_on(data: mmap.mmap, torn: range, end: int, *, is_last: bool) -> bool:
    """Whether a server applied this torn commit at a restart, and later writes depend on that.

    Nothing depends on it if three things hold: it wrote only events and bodies, the numbers of its
    events had all been used again before that restart, and no rebuild has read those events.
    """
    writes = [
        command.words
        for command in _commands(data, torn.start, torn.stop)
        if command.words[0] not in (b"MULTI", b"SELECT")
        and not (command.words[0] == b"HSET" and command.words[1].endswith(b":log:bodies"))
    ]
    if not writes:
        return False
    applies = restarted = False
    for command in _commands(data, torn.stop, end):
        name = command.words[0]
        if name == b"EXEC":
            applies = True
        elif name == b"SELECT":
            restarted = applies
        elif name == b"XADD" and not restarted and command.words in writes:
            writes.remove(command.words)
        if restarted and (writes or name == b"RENAME"):
            return True
    return applies and not is_last  # A later file may have been begun after a restart.


def _commands(data: mmap.mmap, position: int, end: int | None = None) -> Iterator[_Command]:
    """Yields whole commands, and stops before one that the end of the file cuts short."""
    size = len(data)
    while position < (size if end is None else end):
        if annotation := _ANNOTATION.match(data, position):
            yield _Command(position, position := annotation.end(), [b"#"])
            continue
        start, words = position, list[bytes]()
        if not (header := _header(data, position, b"*")):
            return
        count, position = header
        for _ in range(count):
            if not (header := _header(data, position, b"$")):
                return
            length, first = header
            if (position := first + length + 2) > size:
                return
            if data[position - 2 : position] != b"\r\n":
                raise _Garbled
            if len(words) < 3:
                words.append(data[first : first + length])
        if not words:
            raise _Garbled
        yield _Command(start, position, [words[0].upper(), *words[1:]])


def _header(data: mmap.mmap, position: int, kind: bytes) -> tuple[int, int] | None:
    """Returns a header's number and the position after it, or None if the file ends first."""
    if (found := _HEADER.match(data, position)) and found[1] == kind:
        return int(found[2]), found.end()
    if _PART_OF_A_HEADER.fullmatch(data, position):
        return None
    raise _Garbled


def _rewrite_without(data: mmap.mmap, path: Path, gaps: list[range]) -> None:
    """The last gap reaches the end of the file. The old file stays until the new one is whole."""
    draft, old = path.with_name(f"{path.name}.part"), path.stat()
    with draft.open("wb") as file:
        os.chmod(draft, old.st_mode)
        if os.geteuid() == 0:  # An operator's repair must leave the file to the server's user.
            os.chown(draft, old.st_uid, old.st_gid)
        position = 0
        for gap in gaps:
            for first in range(position, gap.start, _COPY_BYTES):
                file.write(data[first : min(first + _COPY_BYTES, gap.start)])
            position = gap.stop
    _sync(draft)
    draft.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def main(arguments: list[str]) -> str | None:
    if len(arguments) != 1 or not Path(arguments[0], "appendonlydir").is_dir():
        return "Name the folder that holds the stopped server's appendonlydir."
    try:
        changes = repair(Path(arguments[0]).resolve())
    except Unrepairable as error:
        return str(error)
    except OSError as error:
        return f"Cannot check or repair {error.filename or arguments[0]}: {error.strerror}."
    print("\n".join(changes) or "The append-only files need no repair.")
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
