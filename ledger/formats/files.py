"""The one place that reads users' files: JSON, JSON Lines or YAML, however they were saved."""

import codecs
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from . import strict_json, strict_yaml
from .strict_json import ParseError, syntax_cause
from .strict_yaml import Located
from .values import Location

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Records may be separated by white space, a BOM left by joining files, or a DOS end-of-file mark.
_GAP = re.compile(r"[\s\ufeff\x1a]*")
_LOOKS_LIKE_JSON = re.compile(r'[\s\[]*(?:\{\s*["}]|\]|$)')


class FileRecord(NamedTuple):
    value: Any
    where: str  # It reads like "actions.jsonl, line 3".


def display_name(file: str | Path) -> str:
    return "standard input" if str(file) == "-" else str(file)


@contextmanager
def _naming(file: str | Path) -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        raise InputError(f"{display_name(file)}, {error}") from None


def read_text(file: str | Path) -> str:
    try:
        data = sys.stdin.buffer.read() if str(file) == "-" else Path(file).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    with _naming(file):
        return _decode(data).replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    encoding = next((name for bom, name in _BOMS if data.startswith(bom)), "utf-8")
    if encoding == "utf-8" and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding).lstrip("\ufeff").rstrip("\x1a")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ParseError(line, f"not valid {encoding.upper()}. Save the file as UTF-8.") from None


def _is_json(file: str | Path, text: str) -> bool:
    suffix = Path(file).suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson"):
        return True
    return suffix not in (".yaml", ".yml") and bool(_LOOKS_LIKE_JSON.match(text))


def read_records(file: str | Path) -> list[FileRecord]:
    """Every record of a file: its lines, its documents, or the items of its top-level list."""
    text = read_text(file)
    with _naming(file):
        found = list(_JsonReader(text).records() if _is_json(file, text) else _yaml_records(text))
    name = display_name(file)
    return [FileRecord(value, f"{name}, line {line}") for value, line in found]


def read_document(file: str | Path) -> Located:
    """Reads a file that holds one value, such as a config. An empty file holds None."""
    text = read_text(file)
    with _naming(file):
        if text.strip() and _is_json(file, text):
            return Located(strict_json.parse(text), _lines_of_json(text))
        documents = strict_yaml.parse(text)
        if len(documents) > 1:
            raise ParseError(documents[1].line_of(()), "a second document starts here. Keep one.")
    return documents[0] if documents else Located(None, {})


def _lines_of_json(text: str) -> dict[Location, int]:
    """The JSON parser reports no lines, but JSON is nearly always valid YAML, whose parser does."""
    try:
        return next((found.lines for found in strict_yaml.parse(text.expandtabs())), {})
    except ParseError:
        return {}


def _yaml_records(text: str) -> Iterator[tuple[Any, int]]:
    for document in strict_yaml.parse(text):
        if isinstance(document.value, list):
            for index, value in enumerate(document.value):
                yield value, document.line_of((index,))
        else:
            yield document.value, document.line_of(())


class _JsonReader:
    """Walks through JSON text one record at a time, and counts the lines that it passes."""

    def __init__(self, text: str) -> None:
        self._text = text.rstrip()
        self._offset = 0
        self.line = 1

    def records(self) -> Iterator[tuple[Any, int]]:
        while self.peek():
            if not self.accept("["):
                yield self.value()
            elif not self.accept("]"):
                yield self.value()
                while not self.accept("]"):
                    if not self.accept(","):
                        cause = syntax_cause(self._text, self._offset, "Expecting ',' or ']'")
                        raise ParseError(self.line, cause)
                    yield self.value()

    def _move(self, offset: int) -> None:
        self.line += self._text.count("\n", self._offset, offset)
        self._offset = offset

    def peek(self) -> str:
        if gap := _GAP.match(self._text, self._offset):
            self._move(gap.end())
        return self._text[self._offset : self._offset + 1]

    def accept(self, mark: str) -> bool:
        if found := self.peek() == mark:
            self._offset += 1
        return found

    def value(self) -> tuple[Any, int]:
        self.peek()
        line = self.line
        try:
            value, end = strict_json.parse_at(self._text, self._offset)
        except ParseError as error:
            raise self._blame(error) from None
        self._move(end)
        return value, line

    def _blame(self, error: ParseError) -> ParseError:
        """The parser notices an unclosed record only on the next line, so name the line before."""
        first, _, rest = self._text[self._offset :].partition("\n")
        if error.line > self.line and len(first.strip()) > 1 and rest.lstrip("\n")[:1] == "{":
            return ParseError(self.line, "not valid JSON (the record is not closed on its line).")
        return error
