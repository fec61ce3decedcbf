"""Logs a config ahead of the first events decided under it: whole, and without its secrets."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...ledger.config.pool_files import with_pool_files
from ...ledger.config.schema import Config
from ...ledger.config.tools import is_tool
from ...ledger.errors import InputError
from ...ledger.events.bodies import Body
from ...ledger.events.catalogue import ConfigLoaded, Type
from ...ledger.events.envelope import Draft
from ...ledger.formats import files, values
from ...ledger.formats.redaction import without_secrets
from ..commands import View, Wants
from . import tenants
from .state import CONFIG_SUBJECT, ConfigState

TOOLS_SUBJECT = "config:tools"


class LogConfig:
    """The command that logs a config, unless it is the one that was logged last.

    A Toolbox's tools are also logged apart. A process that has only the file leaves that part
    alone, so readers can still find the tools after such a process has written.
    """

    def __init__(self, document: dict[str, Any], listing: dict[str, Any] | None) -> None:
        documents = {
            tenants.SUBJECT: listing,
            TOOLS_SUBJECT: _tools_part(document),
            CONFIG_SUBJECT: document,
        }
        self._documents = {
            subject: (part, hashlib.sha256(values.canonical(part)).hexdigest())
            for subject, part in documents.items()
            if part is not None
        }
        self.digest = self._documents[CONFIG_SUBJECT][1]

    def wants(self, wants: Wants, about_now_us: int) -> None:
        for subject in self._documents:
            wants.state(subject)

    def decide(self, view: View) -> list[Draft]:
        events = []
        for subject, (document, digest) in self._documents.items():
            current: ConfigState | None = view.state(subject)
            if current is None or current.digest != digest:
                data: ConfigLoaded = {"digest": digest, "time": view.now_us}
                events.append(
                    Type.CONFIG_LOADED.draft(subject, "config", data, Body.of({"config": document}))
                )
        return events


def _tools_part(document: dict[str, Any]) -> dict[str, Any] | None:
    """Picks out what a reader needs of a Toolbox's config."""
    tools = [
        {key: value for key, value in entry.items() if not key.endswith("_schema")}
        for entry in document.get("capabilities", ())
        if is_tool(entry.get("handler"))
    ]
    runs = {key: value for key, value in document.get("runs", {}).items() if key != "models"}
    part = {"capabilities": tools, "budgets": document.get("budgets", []), "runs": runs}
    return part if tools else None


class ConfigLogger:
    """Gives the same command for as long as one tenant's config stays the same."""

    def __init__(self, tenant: str, config: Callable[[], Config]) -> None:
        self._tenant = tenant
        self._config = config
        self._made_from: tuple[object, object] = (None, None)
        self._command: LogConfig | None = None

    def command(self) -> LogConfig | None:
        config = self._config()
        if config.document is None:
            return None
        settings = config.settings_of(self._tenant)
        if config is not self._made_from[0] or settings is not self._made_from[1]:
            self._made_from = config, settings
            listing = tenants.listing(config, self._tenant)
            self._command = LogConfig(as_logged(config, self._tenant), listing)
        return self._command


def as_logged(config: Config, tenant: str) -> dict[str, Any]:
    """Returns the part of the config that concerns one tenant, with the files that it names."""
    document = {key: value for key, value in (config.document or {}).items() if value is not None}
    for key in ("budgets", "sources"):
        if key in document:
            pairs = zip(document[key], getattr(config, key), strict=False)
            document[key] = [raw for raw, own in pairs if own.tenant in (None, "*", tenant)]
    if config.tenants and (own_budgets := config.tenants.budgets_as_written(tenant)):
        every = [*document.get("budgets", ()), *own_budgets]
        document["budgets"] = list({budget["id"]: budget for budget in every}.values())
    for key in ("tenants", "only_listed_tenants"):  # `tenants.listing` logs what they come to.
        document.pop(key, None)
    with suppress(ValueError):
        document = with_pool_files(document, config.folder)
    if packs := document.get("rules"):
        packs = [packs] if isinstance(packs, str) else packs
        document["rules"] = [_inlined(pack, config.folder) for pack in packs]
    if "capabilities" in document:
        document["capabilities"] = [
            {k: _inlined(v, config.folder) if k.endswith("_schema") else v for k, v in raw.items()}
            for raw in document["capabilities"]
        ]
    scrubbed: dict[str, Any] = without_secrets(document)
    return scrubbed


def _inlined(given: object, folder: Path) -> object:
    if isinstance(given, str):
        with suppress(InputError):
            return files.read_document(folder / given).value
    return given
