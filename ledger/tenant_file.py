"""Settings and secrets of single tenants, from a file that is read again when it changes."""

import logging
import time
from pathlib import Path
from typing import Any, Final, NamedTuple

from pydantic import Field

from .budget import Budget
from .errors import ConfigError
from .sections import environment_of, read_located, validated
from .settings import Section, Tenant, Texts
from .sources import PublicUrl

logger = logging.getLogger("counterfoil")

_RECHECK_SECONDS = 1.0


class OwnSource(Section):
    secrets: Texts = ()
    public_url: PublicUrl | None = None


class TenantSettings(Section):
    sources: dict[str, OwnSource] = Field(default_factory=dict)
    budgets: tuple[Budget, ...] = ()


class _Content(Section):
    tenants: dict[Tenant, TenantSettings] = Field(default_factory=dict)


class _Loaded(NamedTuple):
    tenants: dict[str, TenantSettings]
    written: dict[str, Any]  # Before `${}` was filled in.


NO_SETTINGS: Final = TenantSettings.model_construct()


class TenantFile:
    def __init__(self, path: Path, folder: Path) -> None:
        self._path = path
        self._folder = folder
        self._stamp = self._read_stamp()
        self._checked = time.monotonic()
        self._loaded = self._load()

    def of(self, tenant: str) -> TenantSettings:
        """A tenant that is not there is looked for at once, so a new one works at its first try."""
        if (
            tenant not in self._loaded.tenants
            or time.monotonic() > self._checked + _RECHECK_SECONDS
        ):
            self._reload_if_changed()
        return self._loaded.tenants.get(tenant, NO_SETTINGS)

    def all(self) -> dict[str, TenantSettings]:
        return self._loaded.tenants

    def budgets_as_written(self, tenant: str) -> list[Any]:
        return list((self._loaded.written.get(tenant) or {}).get("budgets") or ())

    def _read_stamp(self) -> list[tuple[int, int, int] | None]:
        return [_stamp(self._path), _stamp(self._folder / ".env")]

    def _reload_if_changed(self) -> None:
        self._checked = time.monotonic()
        if (stamp := self._read_stamp()) == self._stamp:
            return
        self._stamp = stamp
        try:
            loaded = self._load()
        except ConfigError as error:
            logger.warning("%s The settings from before this change still hold.", error)
            return
        if loaded.written or self._path.stat().st_size:  # Empty while an editor rewrites it.
            self._loaded = loaded

    def _load(self) -> _Loaded:
        document = read_located(self._path)
        content = validated(_Content, document, self._path, environment_of(self._folder))
        return _Loaded(content.tenants, (document.value or {}).get("tenants") or {})


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
