"""Logs a config ahead of the first events decided under it: whole, and without its secrets."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..ledger import files, values
from ..ledger.bodies import Body
from ..ledger.config import Config
from ..ledger.errors import InputError
from ..ledger.events import Draft, Type
from ..ledger.handlers import is_tool
from ..ledger.pool_files import with_pool_files
from . import configs
from .view import View, Wants

TOOLS_SUBJECT = "config:tools"

_HIDDEN = "[hidden]"
_SECRET_KEY = re.compile(r"(secrets?|password|api.?key|authorization|token|credentials?)$", re.I)
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie|pass|signature", re.I)
_VARIABLE = re.compile(r"(?:(?:Bearer|Basic|Token) )?\$\{\w+\}")
_DEFAULT = re.compile(r"(\$\{\w+):-[^}]*\}")
_LOGIN = re.compile(r"(?<=://)[^/@\s]+(?=@)")
_SECRET_PARAMETER = re.compile(r"([?&][\w.-]*(?:key|token|secret|pass|sig)[\w.-]*=)([^&#]*)", re.I)
_NEVER_SECRET = ("input_schema", "output_schema", "cost", "limits", "rules")


class LogConfig:
    """Tools get a subject of their own too, which a process that has only the file leaves alone."""

    def __init__(self, document: dict[str, Any]) -> None:
        documents = {TOOLS_SUBJECT: _tools_part(document), configs.SUBJECT: document}
        self._documents = {
            subject: (part, hashlib.sha256(values.canonical(part)).hexdigest())
            for subject, part in documents.items()
            if part is not None
        }
        self.digest = self._documents[configs.SUBJECT][1]

    def wants(self, wants: Wants, about_now_us: int) -> None:
        for subject in self._documents:
            wants.state(subject)

    def decide(self, view: View) -> list[Draft]:
        events = []
        for subject, (document, digest) in self._documents.items():
            current: configs.ConfigState | None = view.state(subject)
            if current is None or current.digest != digest:
                data, body = {"digest": digest, "time": view.now_us}, Body.of({"config": document})
                events.append(Draft(Type.CONFIG_LOADED, subject, "config", data, body))
        return events


def _tools_part(document: dict[str, Any]) -> dict[str, Any] | None:
    """What a reader needs of a Toolbox's config."""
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
            self._command = LogConfig(as_logged(config, self._tenant))
        return self._command


def as_logged(config: Config, tenant: str) -> dict[str, Any]:
    """What concerns one tenant, with the files that it names written in."""
    document = {key: value for key, value in (config.document or {}).items() if value is not None}
    for key in ("budgets", "sources"):
        if key in document:
            pairs = zip(document[key], getattr(config, key), strict=False)
            document[key] = [raw for raw, own in pairs if own.tenant in (None, "*", tenant)]
    if config.tenants and (own_budgets := config.tenants.budgets_as_written(tenant)):
        every = [*document.get("budgets", ()), *own_budgets]
        document["budgets"] = list({budget["id"]: budget for budget in every}.values())
    document.pop("tenants", None)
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
    scrubbed: dict[str, Any] = _scrubbed(document, "", secret=False)
    return scrubbed


def _inlined(given: object, folder: Path) -> object:
    if isinstance(given, str):
        with suppress(InputError):
            return files.read_document(folder / given).value
    return given


def _scrubbed(value: object, key: str, *, secret: bool) -> Any:
    if key in _NEVER_SECRET:
        return value
    if isinstance(value, dict):
        pattern = _SECRET_HEADER if key == "headers" else _SECRET_KEY
        return {k: _scrubbed(v, k, secret=bool(pattern.search(k))) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed(item, key, secret=secret) for item in value]
    if secret:
        return _hidden(str(value))
    if isinstance(value, str) and "://" in value:
        value = _LOGIN.sub(lambda match: _hidden(match[0]).strip("[]"), value)
        return _SECRET_PARAMETER.sub(lambda match: match[1] + _hidden(match[2]), value)
    return value


def _hidden(text: str) -> str:
    """A reference to the environment stays. A secret written into the file does not."""
    text = _DEFAULT.sub(r"\1}", text)
    return text if _VARIABLE.fullmatch(text) else _HIDDEN
