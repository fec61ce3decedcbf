"""The file of private seal keys. They are Ed25519 keys in PEM, and the last one is in use."""

import re
from functools import lru_cache
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ..errors import InputError, StoreError
from ..formats import files
from ..runtime import disk
from .notes import PublicKey

Keyring = dict[PublicKey, Ed25519PrivateKey]

_PEM = re.compile(rb"-----BEGIN .*?-----END [A-Z ]+-----", re.DOTALL)
_NOT_PEM = (ValueError, TypeError, UnsupportedAlgorithm)


def read_keyring(path: Path) -> Keyring:
    """Returns an empty keyring if there is no such file."""
    try:
        return dict(_parsed(path, path.read_bytes()))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise StoreError(f"Cannot read the seal key {path}: {error.strerror}.") from None


@lru_cache(maxsize=1)
def _parsed(path: Path, content: bytes) -> Keyring:
    try:
        keys = [serialization.load_pem_private_key(block, None) for block in _PEM.findall(content)]
    except _NOT_PEM:
        keys = []
    usable = [key for key in keys if isinstance(key, Ed25519PrivateKey)]
    if not usable or len(usable) < len(keys):
        raise StoreError(
            f"The seal key {path} is not an unencrypted Ed25519 private key in PEM. "
            "Restore it, or name a file that does not exist yet and one will be made."
        )
    return {PublicKey.of(key): key for key in usable}


async def add_key(path: Path, *, only_if_none: bool = False) -> Keyring:
    try:
        async with disk.locked(path.parent):
            keys = list(read_keyring(path).values())
            if not (keys and only_if_none):
                disk.replace(path, b"".join(map(_pem, [*keys, Ed25519PrivateKey.generate()])))
    except OSError as error:
        raise StoreError(f"Cannot write the seal key {path}: {error.strerror}.") from None
    return read_keyring(path)


def _pem(key: Ed25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def public_keys(given: str) -> list[PublicKey]:
    """Reads a key as `verify` prints it, or a file of such keys, or PEM."""
    try:
        content = files.read_text(given).encode()
    except ValueError:
        content = given.encode(errors="replace")
    try:
        keys = [_public_half(block) for block in _PEM.findall(content)]
        keys = keys or [PublicKey.parse(word) for word in content.decode().split()]
    except _NOT_PEM:
        keys = []
    if not keys:
        raise InputError(
            f"{given[:100]!r} is not a public key, nor a file with one. "
            "`counterfoil seal` prints the key, which starts with `counterfoil+`."
        )
    return keys


def _public_half(block: bytes) -> PublicKey:
    if b"PRIVATE KEY-----" in block:
        key: object = serialization.load_pem_private_key(block, None).public_key()
    else:
        key = serialization.load_pem_public_key(block)
    if not isinstance(key, Ed25519PublicKey):
        raise ValueError("it is not Ed25519")
    return PublicKey(key.public_bytes_raw())
