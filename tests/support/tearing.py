"""Tears a server's append-only file, as a crash in the middle of a write does."""

import resource

CAN_KILL_MID_WRITE = hasattr(resource, "prlimit")  # Only Linux has it.
MULTI = b"*1\r\n$5\r\nMULTI\r\n"
EXEC = b"*1\r\n$4\r\nEXEC\r\n"


def newest_file(folder):
    manifest = (folder / "appendonlydir/appendonly.aof.manifest").read_text()
    return folder / "appendonlydir" / manifest.splitlines()[-1].split()[1]


def die_at(pid, size):
    """Has the kernel kill a server in the write that takes its file past `size` bytes.

    SIGKILL leaves the same file, but only when it happens to arrive during the write.
    """
    resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, size))


def torn_events(folder):
    """How many events the file holds after its last finished commit."""
    return newest_file(folder).read_bytes().rpartition(EXEC)[2].count(b"\r\nXADD\r\n")


def tear(folder, holding, inside=b"\r\nXADD\r\n"):
    """Ends the file in the last commit `holding` these bytes, in its last command with `inside`.

    What came after that commit goes too, since the server would not have lived to write it.
    """
    path = newest_file(folder)
    data = path.read_bytes()
    found = data.rindex(holding)
    start, end = data.rindex(MULTI, 0, found), data.index(EXEC, found)
    path.write_bytes(data[: data.rindex(inside, start, end) + len(inside) + 2])
