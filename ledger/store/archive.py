"""One tenant's archived bodies. They are in gzipped JSON Lines files that the store points to."""

import gzip
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Final, NamedTuple

from ..errors import LogDamaged, StoreError
from ..events.bodies import Body
from ..runtime import disk

# A stored body that starts with this byte is a pointer, and the rest of it names a file.
POINTER: Final = b"a"

_NAME = re.compile(r"[0-9]+-[0-9a-f]+")
_LINE = re.compile(rb'\{"key":"([\w-]+)","salt":"([0-9a-f]{32})","body":(.*)\}')


class Archive(NamedTuple):
    root: Path | None
    tenant: str

    @property
    def folder(self) -> Path:
        return self.require() / self.tenant

    def exists(self) -> bool:
        return self.root is not None and self.folder.exists()

    def require(self) -> Path:
        if self.root is None:
            raise StoreError(
                "This needs the archive, and the config names none. "
                "Set `store: {archive: FOLDER}`, to the same folder for every process."
            )
        return self.root

    def path(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise LogDamaged("A stored body points to no archive file. Restore a backup.")
        return self.folder / f"{name}.jsonl.gz"

    def read(self, name: str) -> dict[str, Body]:
        path = self.path(name)
        try:
            lines = gzip.decompress(path.read_bytes()).split(b"\n")
        except FileNotFoundError:
            raise LogDamaged(
                f"The archive file {path} is missing. Check `store.archive`, or restore the file."
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise LogDamaged(f"The archive file {path} is damaged ({error}). Restore it.") from None
        except OSError as error:
            raise StoreError(f"Cannot read the archive file {path}: {error.strerror}.") from None
        return {
            match[1].decode(): Body(bytes.fromhex(match[2].decode()), match[3])
            for line in lines
            if (match := _LINE.fullmatch(line))
        }

    def write(self, name: str, bodies: Mapping[str, Body]) -> None:
        lines = b"".join(
            b'{"key":"%b","salt":"%b","body":%b}\n' % (key.encode(), salt.hex().encode(), data)
            for key, (salt, data) in bodies.items()
        )
        disk.replace(self.path(name), gzip.compress(lines, 6))
