"""Sessions. The browser holds a random token, and the store holds the key, encrypted with it.

So neither holds a usable key alone, any server can answer, and signing out works on all of them.
"""

import base64
import hashlib
import hmac
import secrets
from typing import Final

from cryptography.fernet import Fernet, InvalidToken

from ...ledger.storage import Store

LIFETIME_SECONDS: Final = 12 * 3_600


def new_token() -> str:
    return secrets.token_urlsafe(32)


def _derived(token: str, purpose: bytes) -> bytes:
    return hmac.digest(token.encode(errors="replace"), purpose, hashlib.sha256)


def form_token(token: str) -> str:
    """A form must send this back. Another site can make a browser post, but cannot know it."""
    return _derived(token, b"form").hex()


def _redis_key(token: str) -> str:
    return f"cf:session:{_derived(token, b'place').hex()}"


def _cipher(token: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(_derived(token, b"cipher")))


async def begin(store: Store, key: str) -> str:
    token = new_token()
    sealed = _cipher(token).encrypt(key.encode())
    await store.connection.call("SET", _redis_key(token), sealed, "EX", LIFETIME_SECONDS)
    return token


async def key_of(store: Store, token: str) -> str | None:
    sealed = await store.connection.call("GET", _redis_key(token)) if token else None
    try:
        return _cipher(token).decrypt(sealed).decode() if sealed else None
    except InvalidToken:
        return None


async def end(store: Store, token: str) -> None:
    await store.connection.call("DEL", _redis_key(token))
