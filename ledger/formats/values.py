"""JSON values from outside: what may be stored, and their exact and canonical bytes."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from ..errors import InputError

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
MAX_ID_CHARS = 255

# The keys and indexes that lead to one part of a value, such as ("capabilities", 0, "id").
Location = tuple[str | int, ...]

_EXACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_CANONICAL = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True)
_SORTED = orjson.OPT_SORT_KEYS | orjson.OPT_PASSTHROUGH_SUBCLASS
# This finds every float in orjson's output except a short plain decimal, such as 19.99. The others
# may be spelt differently in canonical bytes: 1.0 becomes 1, and 0.00001 becomes 1e-05.
_UNUSUAL_FLOAT = re.compile(
    rb"\d(?=[.e])"  # A fraction or an exponent starts here,
    rb"(?!(?<!\d{12})\.\d{0,3}[1-9][],}])"  # the number is not a short plain decimal,
    rb"[\d.e+-]{1,40}(?:[],}]|$)"  # and it ends as a value does, unlike the 7e4 in "id_7e4".
)
_SHORT_BYTES = 2_000  # A shorter value cannot be nested past orjson's limit of 1,024 levels.
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19


def encode(value: object) -> bytes:
    """Compact JSON that keeps key order and integers of any size."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return _EXACT.encode(value).encode()


def decode(data: bytes) -> Any:
    # orjson is several times quicker, but reads an integer past 64 bits as a rounded float.
    if len(data) < _SHORT_BYTES and _LONG_NUMBER not in data.translate(_DIGITS_AS_ZEROS):
        return orjson.loads(data)
    return json.loads(data.decode())


def canonical(value: object) -> bytes:
    """The same bytes for values that differ only in key order, or in `1` against `1.0`."""
    try:  # orjson is several times quicker than the standard library, which defines these bytes.
        quick = orjson.dumps(value, option=_SORTED)
        if _UNUSUAL_FLOAT.search(quick) is None:
            return quick
    except orjson.JSONEncodeError:  # It refuses an integer past 64 bits, for example.
        pass
    return _CANONICAL.encode(_whole_floats_as_integers(value)).encode()


def _whole_floats_as_integers(value: object) -> object:
    if isinstance(value, dict):
        return {key: _whole_floats_as_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_floats_as_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def strings_in(value: object) -> Iterator[str]:
    """Every string in a value, at any depth. Keys are left out."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def checked(value: object, name: str) -> Any:
    """Copies a value into plain JSON types, and raises InputError if it breaks a limit."""
    copier = _Copier(name)
    copy = copier.copy(value, name, 1)
    try:
        size = len(encode(copy))
    except UnicodeEncodeError:
        raise InputError(f"{name} holds half of a surrogate pair. Send valid Unicode.") from None
    except ValueError:
        raise InputError(f"{name} holds a number with too many digits. Send it as text.") from None
    if size > MAX_BYTES:
        raise copier.too_large()
    return copy


class _Copier:
    """Counts as it copies, so that a huge or endlessly shared value is refused early."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._bytes_left = MAX_BYTES

    def too_large(self) -> InputError:
        return InputError(
            f"{self._name} is larger than the limit of 1 MiB. Pass a reference to the data instead."
        )

    def copy(self, value: object, field: object, depth: int) -> Any:
        self._bytes_left -= len(value) if isinstance(value, str) else 1
        if self._bytes_left < 0:
            raise self.too_large()
        if value is None or type(value) in (str, int, bool):
            return value
        if isinstance(value, float):
            if not math.isfinite(value):
                raise InputError(f"{self._where(field)} is NaN or infinite. Send a finite number.")
            return float(value)
        if isinstance(value, str | int):  # It is a subclass, such as an enum.
            return str.__str__(value) if isinstance(value, str) else int(value)
        if depth > MAX_DEPTH:
            raise InputError(
                f"{self._name} is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."
            )
        if isinstance(value, dict | Mapping):
            return {
                self._key(key, field): self.copy(item, key, depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.copy(item, field, depth + 1) for item in value]
        raise InputError(
            f"{self._where(field)} is a {type(value).__name__}, which JSON cannot hold. "
            "Convert it to text, a number, a list or a dict."
        )

    def _key(self, key: object, field: object) -> str:
        if not isinstance(key, str):
            raise InputError(f"{self._where(field)} has a key that is not text. Use text keys.")
        self._bytes_left -= len(key)
        return str.__str__(key)

    def _where(self, field: object) -> str:
        return self._name if field is self._name else f"Field {str(field)[:60]!r} of {self._name}"


def id_problem(value: str, name: str) -> str | None:
    """Says why this text cannot be an id, or returns None if it can."""
    if not value.strip():
        return f"{name} is empty. Give one, or leave it out."
    if len(value) > MAX_ID_CHARS:
        return f"{name} is longer than the limit of {MAX_ID_CHARS} characters. Shorten it."
    if not value.isascii() and storable(value) != value:
        return f"{name} holds half of a surrogate pair. Send valid Unicode."
    return None


def storable(text: str, limit: int = 4_000) -> str:
    """Cuts text to the limit, and replaces whatever is not valid Unicode."""
    if len(text) > limit:
        text = text[: limit - 3] + "..."
    return text.encode(errors="replace").decode()
