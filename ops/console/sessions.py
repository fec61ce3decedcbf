"""Sign-ins. The browser holds a random token, and the store holds the key, encrypted under it.

So neither holds a usable key alone, any server can answer, and signing out ends it everywhere.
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
    """What a form must send back. Another site can make a browser post, and cannot know this."""
    return _derived(token, b"form").hex()


def _place(token: str) -> str:
    return f"cf:session:{_derived(token, b'place').hex()}"


def _cipher(token: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(_derived(token, b"cipher")))


async def begin(store: Store, key: str) -> str:
    token = new_token()
    sealed = _cipher(token).encrypt(key.encode())
    await store.connection.call("SET", _place(token), sealed, "EX", LIFETIME_SECONDS)
    return token


async def key_of(store: Store, token: str) -> str | None:
    sealed = await store.connection.call("GET", _place(token)) if token else None
    try:
        return _cipher(token).decrypt(sealed).decode() if sealed else None
    except InvalidToken:
        return None


async def end(store: Store, token: str) -> None:
    await store.connection.call("DEL", _place(token))
