"""The mutants of a file: made by mutmut's operators for Python, and read from a list for Lua."""

import re
import tomllib
from collections import Counter
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import libcst as cst
import libcst.matchers as m
import pytest
from mutmut.mutation.mutators import mutation_operators

from mutation.areas import COMMIT_SCRIPT

_WORD = re.compile(r"\w+|[<>=!/]+|\s+|.")
# These change a string's case. `string.wrap` changes the same strings, and asks the same question.
_REDUNDANT = {"string.lower", "string.upper"}
# A string with a space in it is a sentence for people.
_SENTENCE = (
    m.SimpleString(m.MatchRegex(r"(?s).* .*"))
    | m.FormattedString(
        [m.ZeroOrMore(), m.FormattedStringText(m.MatchRegex(r"(?s).* .*")), m.ZeroOrMore()]
    )
    | m.ConcatenatedString()
)
_SKIPPED = (
    _SENTENCE
    | m.Annotation()
    | m.Subscript(m.Name("Literal"))
    | m.Call(m.Name("TypeVar"))
    | m.Decorator()
    | m.Assign([m.AssignTarget(m.Name("__slots__"))])
    # What these omit is loaded when it is read.
    | m.FunctionDef(m.Name("wants") | m.Name("want") | m.Name("want_entry") | m.Name("want_key"))
)


class Mutant(NamedTuple):
    path: str
    name: str  # It holds no line number, so it stays the same when other code moves.
    source: str  # The whole file, with the change made.


def mutants_of(path):
    source = Path(path).read_text()
    if path == COMMIT_SCRIPT:
        return list(_listed(path, source))
    module = cst.parse_module(source)
    module.visit(finder := _Finder(path, module))
    return finder.mutants


def _listed(path, source):
    listed = tomllib.loads(Path(__file__).with_name("commit_lua.toml").read_text())
    for name, change in listed.items():
        old, new = change["old"], change["new"]
        if (found := source.count(old)) != 1:
            pytest.exit(
                f"The old text of {name!r} occurs {found} times in {path}, and must occur once. "
                "Correct it in tests/mutation/commit_lua.toml."
            )
        yield Mutant(path, name, source.replace(old, new))


def _changes(node):
    """Each change as the part of `node` to replace, and what takes its place."""
    for kind, name, operator in mutation_operators:
        if isinstance(node, kind) and name not in _REDUNDANT:
            yield from ((node, new) for new in operator(node) if not _only_crashes(node, new))
    # A forgotten check is the likeliest way to break a promise, and mutmut has no operator for it.
    if isinstance(node, cst.If):
        yield node.test, cst.Name("False")
    if isinstance(node, cst.BooleanOperation):
        for operand in (node.left, node.right):
            kept = {"lpar": operand.lpar or node.lpar, "rpar": operand.rpar or node.rpar}
            yield node, operand.with_changes(**kept)
    if m.matches(node, m.Call(m.Name("min") | m.Name("max"))):
        yield node.func, cst.Name("max" if node.func.value == "min" else "min")


def _only_crashes(old, new):
    """None for a value, or a call that lacks a positional argument: mypy already refuses those."""
    if isinstance(old, cst.Assign | cst.AnnAssign):
        return True
    if not isinstance(old, cst.Call) or old.func is not new.func:
        return False
    gone = [argument for argument in old.args if argument not in new.args]
    return len(old.args) == len(new.args) or not (gone[0].keyword or gone[0].star)


def _alike(old, new):
    """How many words two lists begin with in common."""
    return len(list(takewhile(bool, map(str.__eq__, old, new))))


def _difference(before, after):
    """The lines that differ, as one line: `if now [< => <=] deadline:`."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    start = _alike(old, new)
    same = _alike(old[start:][::-1], new[start:][::-1])
    lead = "".join(old[:start]).rpartition("\n")[2]
    rest = "".join(old[len(old) - same :]).partition("\n")[0].partition("  #")[0]
    gone, put = ("".join(words[start : len(words) - same]).strip() for words in (old, new))
    return " ".join(f"{lead}[{gone} => {put}]{rest}".split())


class _Finder(cst.CSTVisitor):
    def __init__(self, path, module):
        self.mutants = []
        self._path, self._module, self._source = path, module, module.code
        self._sources = {self._source}
        self._scope = []
        self._names = Counter()

    def on_visit(self, node):
        if isinstance(node, cst.FunctionDef | cst.ClassDef):
            self._scope.append(node.name.value)
        if m.matches(node, _SKIPPED):
            return False
        for old, new in _changes(node):
            self._add(self._module.deep_replace(old, new).code)
        return True

    def on_leave(self, node):
        if isinstance(node, cst.FunctionDef | cst.ClassDef):
            self._scope.pop()

    def _add(self, source):
        if source in self._sources:
            return
        self._sources.add(source)
        name = (
            f"{self._scope[-1] if self._scope else 'module'}: {_difference(self._source, source)}"
        )
        self._names[name] += 1
        if self._names[name] > 1:
            name += f" ({self._names[name]})"
        self.mutants.append(Mutant(self._path, name, source))
