"""The regular expressions of a JSON Schema.

The standard gives them JavaScript's meaning (ECMA-262), which is not Python's: `$` does not match
before a last newline, and `\\d` matches only 0 to 9. But pydantic copies a field's pattern into its
schema as it was written, so a pattern that is not JavaScript is read as pydantic would read it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import regress
from pydantic_core import SchemaError, SchemaValidator, core_schema

from ...errors import InputError

Matcher = Callable[[str], object]  # The result is truthy if the pattern occurs in the text.

# regress overflows the stack, and so ends the process, on some tens of thousands of alternatives.
_MAX_JAVASCRIPT_CHARS = 10_000
# Syntax of Rust or Python, such as `\A` or `[[:alpha:]]`. Without its `u` flag, JavaScript would
# take these for ordinary letters and punctuation, and so change the meaning in silence.
_FOREIGN = re.compile(r"\\[AZzNUapP]|\\[ux]\{|\[:\^?[a-z]+:\]|\{,\d|\[\^?\]")


@lru_cache(maxsize=4096)
def matcher(pattern: str) -> Matcher:
    if len(pattern) > _MAX_JAVASCRIPT_CHARS:
        readers = [_rust, _python]
    elif _FOREIGN.search(pattern.replace("\\\\", "")):
        readers = [_javascript, _rust, _python, _lenient_javascript]
    else:
        readers = [_javascript, _lenient_javascript, _rust, _python]
    for read in readers:
        with suppress(regress.RegressError, SchemaError, re.error, OverflowError, ValueError):
            return read(pattern)
    raise InputError(
        f"pattern {pattern[:200]!r} is not a regular expression. Check its brackets and escapes."
    )


def _javascript(pattern: str) -> Matcher:
    return regress.Regex(pattern, "u").find


def _lenient_javascript(pattern: str) -> Matcher:
    """Without the `u` flag, JavaScript allows a needless escape such as `\\-`, or `[\\w-.]`."""
    return regress.Regex(pattern).find


def _rust(pattern: str) -> Matcher:
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


def _python(pattern: str) -> Matcher:
    return re.compile(pattern).search
