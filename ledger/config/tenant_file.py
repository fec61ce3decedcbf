"""Settings and secrets of single tenants, from a file that is read again when it changes."""

import logging
from pathlib import Path
from typing import Any, Final, NamedTuple

from pydantic import Field

from ..errors import ConfigError
from ..runtime.watched_file import WatchedFile
from .budgets import BudgetSettings
from .credentials import Credentials
from .dotenv_file import DotEnv
from .environment import Environment
from .fields import Secrets, Section, Tenant, WebUrl
from .validation import read_located, validated

logger = logging.getLogger("counterfoil")


class OwnSource(Section):
    secrets: Secrets = ()
    public_url: WebUrl | None = None


class TenantSettings(Section):
    sources: dict[str, OwnSource] = Field(default_factory=dict)
    budgets: tuple[BudgetSettings, ...] = ()


class _TenantList(Section):
    tenants: dict[Tenant, TenantSettings] = Field(default_factory=dict)


class _ListedTenant(NamedTuple):
    settings: TenantSettings
    written: dict[str, Any]  # These are the settings before any `${NAME}` was filled in.
    credentials: Credentials


NO_SETTINGS: Final = TenantSettings.model_construct()


def removal(tenant: str, file: str, budgets: list[str], sources: list[str]) -> str:
    """The warning for a tenant that has left the file, where it had these budgets and sources."""
    own = [f"budget {name}" for name in budgets] + [f"source {name}" for name in sources]
    loss = f", so its own settings for {', '.join(own)} no longer apply" if own else ""
    return (
        f"Tenant {tenant} was removed from {file}{loss}. It can still act, under the general "
        "budgets and with any secrets that sources share, unless `only_listed_tenants` is set."
    )


class TenantFile:
    def __init__(self, path: Path, dotenv: DotEnv) -> None:
        self.name = path.name
        self._file = WatchedFile(path)
        self._dotenv = dotenv
        self._dotenv_revision = dotenv.revision
        self._entries = self._load(reloading=False)

    def of(self, tenant: str) -> TenantSettings:
        """The file is checked at once for an unlisted tenant, so a new one works straight away."""
        self._refresh(at_once=tenant not in self._entries)
        if (entry := self._entries.get(tenant)) is None:
            return NO_SETTINGS
        entry.credentials.renew()  # A secret can be revoked in `.env` while this file is broken.
        return entry.settings

    def all(self) -> dict[str, TenantSettings]:
        return {tenant: entry.settings for tenant, entry in self._entries.items()}

    def budgets_as_written(self, tenant: str) -> list[Any]:
        entry = self._entries.get(tenant)
        return list(entry.written.get("budgets") or ()) if entry else []

    def _refresh(self, *, at_once: bool) -> None:
        self._dotenv.refresh(at_once=at_once)
        news = self._file.has_news(at_once=at_once)
        if not news and self._dotenv_revision == self._dotenv.revision:
            return
        self._dotenv_revision = self._dotenv.revision
        try:
            entries = self._load(reloading=True)
        except ConfigError as error:
            if self._file.settled:
                logger.warning("%s The settings from before this change still hold.", error)
            return
        if not self._file.settled:
            entries |= self._entries
        before, self._entries = self._entries, entries
        for tenant, entry in before.items():
            self._warn_of_losses(tenant, entry.settings)

    def _warn_of_losses(self, tenant: str, before: TenantSettings) -> None:
        budgets = [budget.id for budget in before.budgets]
        if (entry := self._entries.get(tenant)) is None:
            logger.warning("%s", removal(tenant, self.name, budgets, list(before.sources)))
        elif lost := set(budgets) - {budget.id for budget in entry.settings.budgets}:
            logger.warning(
                "Tenant %s no longer has its own budget %s in %s. Any general one applies instead.",
                tenant,
                ", ".join(sorted(lost)),
                self.name,
            )

    def _load(self, *, reloading: bool) -> dict[str, _ListedTenant]:
        path, environment = self._file.path, Environment(self._dotenv)
        document = read_located(path)
        content = validated(_TenantList, document, path, environment, reloading=reloading)
        entries = {}
        for tenant, settings in content.tenants.items():
            written = document.value["tenants"][tenant]
            credentials = Credentials(settings, written, environment, ("tenants", tenant))
            entries[tenant] = _ListedTenant(settings, written, credentials)
        return entries
