"""Leaves a stopped server's append-only file as a crash in the middle of a write does."""

MULTI = b"*1\r\n$5\r\nMULTI\r\n"
EXEC = b"*1\r\n$4\r\nEXEC\r\n"


def newest_file(folder):
    manifest = (folder / "appendonlydir/appendonly.aof.manifest").read_text()
    return folder / "appendonlydir" / manifest.splitlines()[-1].split()[1]


def tear(folder, holding, inside=b"\r\nXADD\r\n"):
    """Ends the file in the last commit `holding` these bytes, in its last command with `inside`.

    What came after that commit goes too, since the server would not have lived to write it.
    """
    path = newest_file(folder)
    data = path.read_bytes()
    found = data.rindex(holding)
    start, end = data.rindex(MULTI, 0, found), data.index(EXEC, found)
    path.write_bytes(data[: data.rindex(inside, start, end) + len(inside) + 2])
