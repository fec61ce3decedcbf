"""Three-valued conditions: true, false, or None when the context cannot decide.

    expr    = conj { "or" conj }
    conj    = cond { "and" cond }
    cond    = "(" expr ")" | operand [ cmp operand | "in" operand | "not" "in" operand ]
    operand = string | number | "true" | "false" | "null" | "none" | name | "[" operands "]"

A condition is parsed once, into closures.
"""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from .errors import InputError
from .paths import MISSING, look_up

MAX_CHARS = 4_000
MAX_DEPTH = 32

Truth = bool | None
_Test = Callable[[object], Truth]
_Operand = Callable[[object], Any]

_TOKEN = re.compile(
    r"""("[^"]*"|'[^']*'|[=!<>]=|[<>\[\](),]|-?[0-9]+(?:\.[0-9]+)?|[A-Za-z_][\w.-]*)\s*"""
)
_LITERALS = {"true": True, "false": False, "null": None, "none": None}
_KEYWORDS = {"and", "or", "not", "in"}


class Condition:
    def __init__(self, source: str) -> None:
        self.source = source.strip()
        parser = _Parser(self.source)
        self.test: _Test = parser.parse()
        self._names = parser.names

    def __repr__(self) -> str:
        return f"Condition({self.source!r})"

    def resolved(self, context: object) -> dict[str, Any]:
        """Each name in order of appearance, with its value or MISSING."""
        return {name: operand(context) for name, operand in self._names.items()}

    def missing(self, context: object) -> list[str]:
        return [name for name, value in self.resolved(context).items() if value is MISSING]


def _equal(left: Any, right: Any) -> Truth:
    if left is MISSING or right is MISSING:
        return None
    if isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        return _all(map(_equal, left, right))
    if {type(left), type(right)} == {bool, str}:
        return None  # A flag sent as the text "true" must not pass for "not true".
    return bool(left == right)


def _member(item: Any, items: Any) -> Truth:
    if item is MISSING or not isinstance(items, list):
        return None
    return _any(_equal(item, other) for other in items)


def _ordering(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Truth]:
    def ordered(left: Any, right: Any) -> Truth:
        if isinstance(left, list) and isinstance(right, list) and MISSING in (*left, *right):
            return None
        try:
            return bool(compare(left, right))
        except TypeError:
            return None

    return ordered


def _negate(truth: Truth) -> Truth:
    return None if truth is None else not truth


def _any(truths: Iterable[Truth]) -> Truth:
    result: Truth = False
    for truth in truths:
        if truth:
            return True
        if truth is None:
            result = None
    return result


def _all(truths: Iterable[Truth]) -> Truth:
    return _negate(_any(map(_negate, truths)))


_COMPARISONS: dict[str, Callable[[Any, Any], Truth]] = {
    "==": _equal,
    "!=": lambda left, right: _negate(_equal(left, right)),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "in": _member,
    "not": lambda item, items: _negate(_member(item, items)),
}


def _tokenize(source: str) -> list[str]:
    if not source:
        raise InputError("Empty when expression")
    if len(source) > MAX_CHARS:
        raise InputError(f"A condition may have at most {MAX_CHARS} characters")
    tokens, offset = [], 0
    while offset < len(source):
        if (match := _TOKEN.match(source, offset)) is None:
            raise InputError(f"Cannot tokenize at {offset}: {source[offset : offset + 20]!r}")
        tokens.append(match[1])
        offset = match.end()
    return tokens


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._tokens = _tokenize(source)[::-1]
        self.names: dict[str, _Operand] = {}

    def parse(self) -> _Test:
        test = self._either(0)
        if self._tokens:
            raise InputError(f"Trailing tokens after expression: {self._source!r}")
        return test

    def _peek(self) -> str:
        return self._tokens[-1].lower() if self._tokens else ""

    def _take(self) -> str:
        if not self._tokens:
            raise InputError(f"Unexpected end of expression: {self._source!r}")
        return self._tokens.pop()

    def _accept(self, word: str) -> bool:
        return self._peek() == word and bool(self._take())

    def _expect(self, word: str) -> None:
        if (token := self._take()).lower() != word:
            raise InputError(f"Expected {word}, got {token!r} in {self._source!r}")

    def _either(self, depth: int) -> _Test:
        return self._joined("or", _any, lambda: self._both(depth))

    def _both(self, depth: int) -> _Test:
        return self._joined("and", _all, lambda: self._comparison(depth))

    def _joined(
        self, word: str, join: Callable[[Iterable[Truth]], Truth], part: Callable[[], _Test]
    ) -> _Test:
        parts = [part()]
        while self._accept(word):
            parts.append(part())
        if len(parts) == 1:
            return parts[0]
        return lambda context: join(test(context) for test in parts)

    def _comparison(self, depth: int) -> _Test:
        if self._accept("("):
            inner = self._either(_deeper(depth))
            self._expect(")")
            return inner
        left = self._operand(depth, word_is_text=False)
        if self._peek() not in _COMPARISONS:
            return lambda context: None if (value := left(context)) is MISSING else bool(value)
        symbol = self._take().lower()
        if symbol == "not":
            self._expect("in")
        right = self._operand(depth, word_is_text=True)
        compare = _COMPARISONS[symbol]
        return lambda context: compare(left(context), right(context))

    def _operand(self, depth: int, *, word_is_text: bool) -> _Operand:
        token = self._take()
        if token == "[":
            items = self._items(_deeper(depth))
            return lambda context: [item(context) for item in items]
        if token[0] in "\"'":
            return _constant(token[1:-1])
        if token[0] == "-" or token[0].isdigit():
            return _constant(float(token) if "." in token else int(token))
        if token.lower() in _LITERALS:
            return _constant(_LITERALS[token.lower()])
        if token.lower() in _KEYWORDS:
            raise InputError(f"Keyword {token!r} is not an operand")
        if not (token[0].isalpha() or token[0] == "_"):
            raise InputError(f"Unexpected token {token!r} in {self._source!r}")
        return self._name(token, word_is_text=word_is_text and "." not in token)

    def _items(self, depth: int) -> list[_Operand]:
        items: list[_Operand] = []
        if self._accept("]"):
            return items
        while True:
            items.append(self._operand(depth, word_is_text=True))
            if (token := self._take()) == "]":
                return items
            if token != ",":
                raise InputError(f"Expected , or ] in list, got {token!r}")

    def _name(self, name: str, *, word_is_text: bool) -> _Operand:
        def value_of(context: object) -> Any:
            value = look_up(name, context)
            return name if word_is_text and value is MISSING else value

        if name not in self.names or not word_is_text:
            self.names[name] = value_of
        return value_of


def _constant(value: object) -> _Operand:
    return lambda _context: value


def _deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise InputError(f"A condition may be nested at most {MAX_DEPTH} levels deep")
    return depth + 1
