"""`${NAME}` in a config: filled from the environment, then `.env`, and kept out of the log."""

import io
import json
import os
import re
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from dotenv import dotenv_values

from . import files
from .settings import Misplaced
from .strict_yaml import Location

_VARIABLE = re.compile(r"\$(\$)?\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|AUTH|CREDENTIAL", re.IGNORECASE)
# Shorter values (a port, a region) would be found all over innocent text.
_MIN_SECRET_CHARS = 8


class Environment:
    def __init__(self, dotenv: Path | None = None) -> None:
        self._from_file: dict[str, str | None] = {}
        self._used: dict[str, str] = {}
        if dotenv is not None and dotenv.is_file():
            stream = io.StringIO(files.read_text(dotenv))
            self._from_file = dotenv_values(stream=stream, interpolate=False)

    def expand(self, value: Any, location: Location = ()) -> Any:
        """Fills strings after parsing, so that no value can change the file's structure."""
        if isinstance(value, dict):
            return {key: self.expand(item, (*location, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, (*location, index)) for index, item in enumerate(value)]
        if isinstance(value, str):
            return _VARIABLE.sub(lambda match: self._value(match, location), value)
        return value

    def _value(self, match: re.Match[str], location: Location) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        value = os.environ.get(name, self._from_file.get(name))
        if not value and default is not None:
            return default
        if value is None:
            raise Misplaced(
                location, f"${{{name}}} is not set. Export it, or put it in .env beside the config."
            )
        if len(value.strip()) >= _MIN_SECRET_CHARS:
            self._used[value.strip()] = name
        return value

    def redact(self, text: str) -> str:
        """Error text with every value from the environment put back as `${NAME}`."""
        return _without(self._used, text)

    def redact_secrets(self, text: str) -> str:
        """A receiver's reply without the credentials that it may echo; other values stay."""
        return _without({v: n for v, n in self._used.items() if _SECRET_NAME.search(n)}, text)


def _without(names: dict[str, str], text: str) -> str:
    # Longest first, or a value that holds another would keep the rest of itself.
    for value in sorted(names, key=len, reverse=True):
        for spelling in _spellings(value):
            text = text.replace(spelling, f"${{{names[value]}}}")
    return text


@cache
def _spellings(value: str) -> tuple[str, ...]:
    """As a receiver may echo it: inside JSON, from a URL or a form, or as it is."""
    in_json = json.dumps(value)[1:-1]
    return tuple(dict.fromkeys([in_json.replace("/", r"\/"), in_json, quote_plus(value), value]))
