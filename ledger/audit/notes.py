"""Checkpoints and their signatures, in the C2SP tlog-checkpoint and signed-note formats.

The cryptography is a library's. The few lines of format are ours, because metamorphic-log only
verifies, and aics-tlog does not run on Python 3.11.
"""

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import Final, NamedTuple, Self

import orjson
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

MARK_BYTES: Final = 4

_KEY_NAME = "counterfoil"
_ED25519 = b"\1"
_SIGNED_BY = f"\N{EM DASH} {_KEY_NAME} "
_NOTE = re.compile(
    r"(?P<text>(?P<origin>\S+)\n(?P<size>[1-9][0-9]{0,17})\n(?P<root>\S{44})\n"
    r"(?:successor (?P<successor>\S+)\n)?)"
    r"(?:\n(?P<signatures>(?:\N{EM DASH} \S+ \S+\n){1,100}))?"
)


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def from_base64(text: str) -> bytes:
    """Only one spelling is accepted, so that no changed byte goes unseen."""
    if to_base64(data := b64decode(text)) != text:
        raise ValueError("it is not base64")
    return data


def origin_of(tenant: str, people_key: bytes) -> str:
    """Names a log. The hash tells two ledgers apart, and makes each seal cover the people key."""
    return f"counterfoil/{tenant}/{sha256(people_key + b'origin').hexdigest()[:32]}"


class PublicKey(NamedTuple):
    raw: bytes

    @classmethod
    def of(cls, private: Ed25519PrivateKey) -> Self:
        return cls(private.public_key().public_bytes_raw())

    @classmethod
    def parse(cls, text: str) -> Self:
        key = cls(from_base64(text.split("+", 2)[-1])[1:])
        if len(key.raw) != 32 or str(key) != text:
            raise ValueError("it is not a public key")
        return key

    @property
    def id(self) -> bytes:
        return sha256(f"{_KEY_NAME}\n".encode() + _ED25519 + self.raw).digest()[:4]

    def __str__(self) -> str:
        return f"{_KEY_NAME}+{self.id.hex()}+{to_base64(_ED25519 + self.raw)}"


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes
    successor: PublicKey | None = None  # The key to which the signer hands the log over.
    signatures: str = ""

    @classmethod
    def parse(cls, note: str) -> Self:
        if (match := _NOTE.fullmatch(note)) is None:
            raise ValueError("it is not a checkpoint")
        successor = PublicKey.parse(match["successor"]) if match["successor"] else None
        root = from_base64(match["root"])
        return cls(match["origin"], int(match["size"]), root, successor, match["signatures"] or "")

    @property
    def text(self) -> str:
        extension = f"successor {self.successor}\n" if self.successor else ""
        return f"{self.origin}\n{self.size}\n{to_base64(self.root)}\n{extension}"

    @property
    def note(self) -> str:
        return f"{self.text}\n{self.signatures}" if self.signatures else self.text

    def signed(self, private: Ed25519PrivateKey) -> Self:
        signature = PublicKey.of(private).id + private.sign(self.text.encode())
        return self._replace(signatures=f"{_SIGNED_BY}{to_base64(signature)}\n")

    def is_signed_by(self, key: PublicKey) -> bool:
        """Signatures by anyone else, such as a witness, are ignored."""
        verifier = Ed25519PublicKey.from_public_bytes(key.raw)
        try:
            for line in self.signatures.splitlines():
                if line.startswith(_SIGNED_BY):
                    signature = from_base64(line.removeprefix(_SIGNED_BY))
                    if signature[:4] == key.id:
                        verifier.verify(signature[4:], self.text.encode())
                        return True
        except (ValueError, InvalidSignature):
            pass
        return False


class Seal(NamedTuple):
    """A checkpoint as it is stored and exported."""

    checkpoint: Checkpoint
    key: PublicKey | None  # An export covers its unsealed events with seals that have no key.
    marks: bytes  # The first bytes of each new leaf's hash, to tell which event was changed.

    @classmethod
    def parse(cls, line: bytes) -> Self:
        match orjson.loads(line):
            case {"note": str(note), "key": str() | None as key, "marks": str(marks), **rest}:
                checkpoint = Checkpoint.parse(note)
                if rest == {"size": checkpoint.size} and bool(key) == bool(checkpoint.signatures):
                    signer = PublicKey.parse(key) if key else None
                    return cls(checkpoint, signer, from_base64(marks))
        raise ValueError("it is not a checkpoint")

    def line(self) -> bytes:
        return orjson.dumps(
            {
                "size": self.checkpoint.size,
                "note": self.checkpoint.note,
                "key": str(self.key) if self.key else None,
                "marks": to_base64(self.marks),
            }
        )
