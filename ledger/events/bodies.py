"""Bodies: whatever may be personal, kept beside the log and tied to it by a salted digest."""

import hashlib
import os
import zlib
from base64 import urlsafe_b64encode
from typing import Any, NamedTuple, Self

from ..errors import LogDamaged
from ..formats import values

SALT_BYTES = 16
KEY_CHARS = 16
_COMPRESS_ABOVE_BYTES = 1024
_PLAIN, _ZLIB = b"p", b"z"


class Body(NamedTuple):
    salt: bytes
    data: bytes

    @classmethod
    def of(cls, content: dict[str, Any], salt: bytes | None = None) -> Self:
        return cls(salt or os.urandom(SALT_BYTES), values.encode(content))

    @classmethod
    def if_any(cls, **content: Any) -> Self | None:
        """Leaves out the entries that are None. If they all are, the event needs no body."""
        kept = {name: value for name, value in content.items() if value is not None}
        return cls.of(kept) if kept else None

    @classmethod
    def unpack(cls, stored: bytes) -> Self:
        data = stored[1 + SALT_BYTES :]
        try:
            plain = zlib.decompress(data) if stored[:1] == _ZLIB else data
        except zlib.error as error:
            raise LogDamaged(f"A stored body is damaged ({error}). Restore a backup.") from None
        return cls(stored[1 : 1 + SALT_BYTES], plain)

    def pack(self) -> bytes:
        if len(self.data) > _COMPRESS_ABOVE_BYTES:
            return _ZLIB + self.salt + zlib.compress(self.data, 1)
        return self.pack_plainly()

    def pack_plainly(self) -> bytes:
        """History stores this form, which SQL can read."""
        return _PLAIN + self.salt + self.data

    def content(self) -> dict[str, Any]:
        content: dict[str, Any] = values.decode(self.data)
        return content

    def digest(self) -> str:
        hashed = hashlib.sha256(self.salt)
        hashed.update(self.data)  # Joining the two would copy a body of up to 25 MB.
        return urlsafe_b64encode(hashed.digest())[:43].decode()


def is_compressed(stored: bytes | None) -> bool:
    return stored is not None and stored.startswith(_ZLIB)


def body_key(digest: str) -> str:
    """Gives the key under which a body is stored. With our random salt, 96 bits never collide."""
    return digest[:KEY_CHARS]


def action_digest(salt: bytes, capability: str, args: dict[str, Any]) -> str:
    """Gives the digest to which an approval is bound.

    Erasing the request's body erases its salt, so the digest cannot confirm a guess at the args.
    """
    request = values.canonical({"args": args, "capability": capability})
    return hashlib.sha256(salt + request).hexdigest()
