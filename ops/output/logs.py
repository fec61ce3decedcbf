"""The log of a long-running process. Each entry is one line, with no bodies or secrets."""

import json
import logging
import os
import re
import sys
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Final

from ...ledger.errors import CounterfoilError, InputError
from .plain_text import one_line

VARIABLE: Final = "COUNTERFOIL_LOG"
# This logger takes attempts, requests and decisions. Pass details as extra={"fields": {...}}.
ACTIVITY: Final = logging.getLogger("counterfoil.activity")

_KEY_SECRET = re.compile(r"(?<=_[0-9a-f]{12}_)[0-9a-f]{8,}")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


def chosen_format(given: str | None) -> str:
    chosen = given or os.environ.get(VARIABLE, "").strip()
    if chosen not in ("", "json", "text"):
        raise InputError(f"{VARIABLE} is {chosen[:60]!r}. Set it to json or to text.")
    return chosen or ("text" if sys.stderr.isatty() else "json")


def begin(log_format: str, redact: Callable[[str], str]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(redact, as_json=log_format == "json"))
    for name in ("counterfoil", "uvicorn", "asyncio"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
    ACTIVITY.setLevel(logging.NOTSET)


def begun() -> bool:
    return any(isinstance(h.formatter, _Lines) for h in logging.getLogger("counterfoil").handlers)


class _Lines(logging.Formatter):
    def __init__(self, redact: Callable[[str], str], *, as_json: bool) -> None:
        super().__init__()
        self._redact = redact
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        time, level = time.replace("+00:00", "Z"), record.levelname.lower()
        message = self._clean(_message(record))
        fields: dict[str, Any] = {
            name: self._clean(value) if isinstance(value, str) else value
            for name, value in getattr(record, "fields", {}).items()
            if value not in (None, "")
        }
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            fields["error"] = self._clean(_named(error))
            fields["stack"] = [f"{f.filename}:{f.lineno} in {f.name}" for f in frames]
        if self._as_json:
            entry = {"time": time, "level": level, "message": message, "pid": record.process}
            return json.dumps(entry | fields)
        pairs = (f"{name}={value}" for name, value in fields.items())
        return one_line(" ".join([time, f"{level}:", message, *pairs]))

    def _clean(self, text: str) -> str:
        return _URL_LOGIN.sub("", _KEY_SECRET.sub("[hidden]", self._redact(text)))


def _named(error: BaseException) -> str:
    """An error that is not Counterfoil's own may quote a payload, so only its type is shown."""
    if isinstance(error, CounterfoilError):
        return str(error)
    name = type(error).__name__
    return f"{name}: {error}" if os.environ.get("COUNTERFOIL_DEBUG") else name


def _message(record: logging.LogRecord) -> str:
    if record.args and isinstance(record.args, tuple):
        args = tuple(_named(arg) if isinstance(arg, BaseException) else arg for arg in record.args)
        message = str(record.msg) % args
    else:
        message = record.getMessage()
    # Below its first line, asyncio prints tasks with their arguments and their errors.
    return message if record.name.startswith("counterfoil") else message.partition("\n")[0]
