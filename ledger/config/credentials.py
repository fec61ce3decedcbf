"""The credentials in a loaded config, which follow `.env` while the rest stays as it was loaded.

They are replaced inside the config's own sections. So whoever reads `source.secrets`,
`http.headers` or `model.api_key` when it needs one has the newest, and no executor is restarted.
"""

import logging
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from ..formats.values import Location
from .environment import Environment, variables_in
from .fields import Misplaced, Section
from .validation import explain, spelled_out

logger = logging.getLogger("counterfoil")

_CARRY_CREDENTIALS = ("secrets", "api_key", "headers", "url", "body")
_NAME_THE_RECEIVER = ("url", "base_url", "endpoint")


class _Holder(NamedTuple):
    """A section that takes a credential from a variable."""

    section: Section
    written: dict[str, Any]  # This is the section before any `${NAME}` was filled in.
    location: Location


class Credentials:
    def __init__(
        self, section: Section, written: object, environment: Environment, at: Location = ()
    ) -> None:
        self._environment = environment
        self._revision = environment.dotenv.revision
        self._at_load = dict(environment.dotenv.values)
        self._holders = list(_holders(section, written, at))

    def renew(self) -> None:
        """It reads `.env` twice a second at most, so it is cheap enough to call before each use."""
        if not self._holders:
            return
        dotenv = self._environment.dotenv
        dotenv.refresh()
        if self._revision != dotenv.revision:
            self._revision = dotenv.revision
            # Each is renewed alone, so that a fault in one cannot block a revocation in another.
            for holder in self._holders:
                self._renew(holder)

    def _renew(self, holder: _Holder) -> None:
        try:
            vars(holder.section).update(self._newest(holder))
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else str(error)
            logger.warning(
                "%s keeps its credentials from before the change to .env. %s",
                spelled_out(holder.location),
                self._environment.redact(cause.removeprefix("the file: ")),
            )

    def _newest(self, holder: _Holder) -> dict[str, Any]:
        section, written, location = holder
        filled = {
            key: self._environment.expand(written[key], (*location, key), reloading=True)
            for key in (*_CARRY_CREDENTIALS, *_NAME_THE_RECEIVER)
            if any(variables_in(written.get(key)))
        }
        for key in filled.keys() & _NAME_THE_RECEIVER:
            # Otherwise one receiver's key could go to another, or a running test could go live.
            if _origin(filled[key]) != _origin(getattr(section, key)):
                raise Misplaced((key,), f"Its {key} now names another host, which takes a restart.")
        for key in filled.keys() - {"secrets"}:  # An empty key would fail every request for good.
            for name in variables_in(written[key]):
                if self._at_load.get(name) and self._environment.look_up(name) == "":
                    raise Misplaced((key,), f"${{{name}}} is empty. Give it a value.")
        return {
            key: _adapter(type(section), key).validate_python(filled[key])
            for key in filled.keys() & _CARRY_CREDENTIALS
        }


def _holders(loaded: object, written: object, location: Location) -> Iterator[_Holder]:
    if isinstance(loaded, Section) and isinstance(written, dict):
        if any(name for key in _CARRY_CREDENTIALS for name in variables_in(written.get(key))):
            yield _Holder(loaded, written, location)
        for name, field in type(loaded).model_fields.items():
            key = field.alias or name
            yield from _holders(getattr(loaded, name), written.get(key), (*location, key))
        yield from _holders(loaded.model_extra, written, location)  # An executor's own settings.
    elif isinstance(loaded, dict) and isinstance(written, dict):
        for key, item in loaded.items():
            yield from _holders(item, written.get(key), (*location, key))
    elif isinstance(loaded, tuple) and isinstance(written, list):
        for index, (item, as_written) in enumerate(zip(loaded, written, strict=False)):
            yield from _holders(item, as_written, (*location, index))


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url.strip())
    return parts.scheme, parts.netloc.rpartition("@")[2]


@cache
def _adapter(kind: type[Section], key: str) -> TypeAdapter[Any]:
    return TypeAdapter(kind.model_fields[key].rebuild_annotation(), config=kind.model_config)
