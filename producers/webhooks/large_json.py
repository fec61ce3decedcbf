"""Parses large JSON a little at a time, and leaves its long lists as text until they are read.

A parser holds the interpreter's lock from start to end, so even on a thread, one call on 23 MB
stops every other request. Its result also takes five to twenty times the size of the text. Here
regular expressions only choose where to cut. The ordinary parser reads every piece, so it alone
decides what is valid and what a value means.

No library does this job. jiter and simdjson hold the lock throughout, and take six to eight times
the text's size. ijson and `msgspec.Raw` come close in time and memory, but the first refuses an
integer past 64 bits and the second half of a surrogate pair, both of which we must store.
"""

import re
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Final

import orjson

from ...ledger.errors import InputError

Parse = Callable[[bytes], Any]

LARGE_BYTES: Final = 1024 * 1024

_PIECE_BYTES: Final = 64 * 1024
# A piece is nested at most this deep, and lies at most so many levels down. A `LongList`
# therefore never holds a payload that is too deep to store.
_PIECE_DEPTH: Final = 32
_SCAN_DEPTH: Final = 90

# Groups are made atomic with `(?>...)`, since `(...)*+` ends in the wrong place on Python 3.11.2.
_STRING: Final = rb'"[^"\\]*+(?>(?:\\.[^"\\]*+)*)"'
_KEY: Final = re.compile(rb"[ \t\r\n]*+%s[ \t\r\n]*+:" % _STRING)
_SPACE: Final = re.compile(rb"[ \t\r\n]*+")
_WORD: Final = re.compile(rb"[\w.+-]*+")
_PLAIN_TEXT: Final = re.compile(rb'[^"\\\x00-\x1f]*+')
_ANY_TEXT: Final = re.compile(rb'(?>(?:[^"\\]++|\\.)*)')


@cache  # Compiling them takes a while, and most processes never meet a large payload.
def _nested_patterns() -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """The first matches a whole list or object, and the second its members with their commas."""
    container = rb"(?!)"
    for _ in range(_PIECE_DEPTH):
        container = rb'[\[{](?>(?:[^"\[\]{}]++|%s|%s)*)[\]}]' % (_STRING, container)
    members = rb'(?:(?>(?:[^"\[\]{},]++|%s|%s)+),)*' % (_STRING, container)
    return re.compile(container), re.compile(members)


class _Run:
    """Neighbouring items of a list, held as their text, or one large item that is parsed."""

    __slots__ = ("_parse", "_source", "count")

    def __init__(self, source: memoryview | list[Any], count: int, parse: Parse) -> None:
        self._source, self.count, self._parse = source, count, parse

    def items(self) -> list[Any]:
        if isinstance(self._source, list):
            return self._source
        if self.count > 1:
            _let_others_run()
        items: list[Any] = self._parse(b"[%s]" % self._source)
        return items


class LongList(list[Any]):
    """A list that can be counted, indexed and iterated, and parses its items each time.

    What it really holds is runs of items. Serialise it with this module's `dumps`, and call
    `loaded` before doing anything else with it.
    """

    def runs(self) -> Iterator[_Run]:
        return super().__iter__()

    def __iter__(self) -> Iterator[Any]:
        return (item for run in self.runs() for item in run.items())

    def __len__(self) -> int:
        return sum(run.count for run in self.runs())

    def __getitem__(self, index: Any) -> Any:
        index, runs = range(len(self))[index], self.runs()
        while index >= (run := next(runs)).count:
            index -= run.count
        return run.items()[index]


def dumps(value: object, option: int | None = None) -> bytes:
    """Works like `orjson.dumps`, for a value that may hold long lists."""

    def written(run: object) -> orjson.Fragment:
        if not isinstance(run, _Run):
            raise TypeError
        return orjson.Fragment(dumps(run.items(), option)[1:-1])

    return orjson.dumps(value, written, option)


def holds_long_list(value: object) -> bool:
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), LongList):
            return True
        if isinstance(item, dict):  # An ordinary list never holds a long one.
            waiting += item.values()
    return False


def loaded(value: object) -> Any:
    """Returns the same value, with each long list parsed into an ordinary one."""
    if isinstance(value, dict):
        return {key: loaded(item) for key, item in value.items()}
    return [loaded(item) for item in value] if isinstance(value, LongList) else value


def parse(text: bytes, parse_whole: Parse) -> Any:
    """Gives the same value as `parse_whole(text)`, and the same InputError for invalid text."""
    try:
        scanner = _Scanner(text, parse_whole)
        value = scanner.value(depth=1)
        if scanner.next_byte() == b"":
            return value
    except (InputError, UnicodeDecodeError, _CannotCut):
        pass
    # The text is broken or very deep. It is parsed whole, so that an error names the right line.
    return parse_whole(text)


class _CannotCut(Exception):
    pass


def _let_others_run() -> None:
    """Without this, the event loop would wait 5 ms for the lock after each of its system calls."""
    time.sleep(0)


class _Scanner:
    def __init__(self, text: bytes, parse_piece: Parse) -> None:
        self._text, self._view, self._parse = text, memoryview(text), parse_piece
        self._whole_container, self._whole_members = _nested_patterns()
        self._at = self._next_pause = 0

    def _take(self, pattern: re.Pattern[bytes]) -> memoryview:
        """Moves past what the pattern matches here, within the length of a piece."""
        start = self._at
        if start >= self._next_pause:
            self._next_pause = start + _PIECE_BYTES // 2
            _let_others_run()
        if match := pattern.match(self._text, start, start + _PIECE_BYTES):
            self._at = match.end()
        return self._view[start : self._at]

    def next_byte(self) -> bytes:
        while self._take(_SPACE):
            pass
        self._at += 1
        return self._text[self._at - 1 : self._at]

    def value(self, depth: int) -> Any:
        first = self.next_byte()
        if first == b'"':
            return self._string()
        self._at -= 1
        if first not in (b"[", b"{"):
            return self._parse(bytes(self._take(_WORD)))
        if small := self._take(self._whole_container):
            return self._parse(bytes(small))
        if depth > _SCAN_DEPTH:
            raise _CannotCut
        self._at += 1
        return self._list(depth) if first == b"[" else self._object(depth)

    def _string(self) -> Any:
        start = self._at
        while self._take(_PLAIN_TEXT):
            pass
        plain_until = self._at
        while self._take(_ANY_TEXT):
            pass
        end = self._at
        if self.next_byte() != b'"':
            raise _CannotCut
        # A string with no escapes, such as a recording in base64, is decoded with a single copy.
        if end == plain_until:
            return str(self._view[start:end], "utf-8")
        return self._parse(self._text[start - 1 : end + 1])

    def _list(self, depth: int) -> LongList:
        found = LongList()
        while True:
            while members := self._take(self._whole_members)[:-1]:
                found.append(_Run(members, len(self._members(b"[%s]", members)), self._parse))
            start = self._at
            item = self.value(depth + 1)
            is_large = self._at - start > LARGE_BYTES
            found.append(_Run([item] if is_large else self._view[start : self._at], 1, self._parse))
            if self._ends_with(b"]"):
                return found

    def _object(self, depth: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        while True:
            while members := self._take(self._whole_members)[:-1]:
                found |= self._members(b"{%s}", members)
            if not (key := self._take(_KEY)):
                raise _CannotCut
            found[self._parse(bytes(key[:-1]))] = self.value(depth + 1)
            if self._ends_with(b"}"):
                return found

    def _members(self, brackets: bytes, members: memoryview) -> Any:
        if not (parsed := self._parse(brackets % members)):  # There was only space before a comma.
            raise _CannotCut
        return parsed

    def _ends_with(self, bracket: bytes) -> bool:
        if (found := self.next_byte()) not in (b",", bracket):
            raise _CannotCut
        return found == bracket
