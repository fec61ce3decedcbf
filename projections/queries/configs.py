"""Reading the logged config, which also serves readers who have no config of their own."""

import re
from typing import Any

from ...ledger.config.file import config_from
from ...ledger.config.schema import Config
from ...ledger.config.tools import applicable_tools, is_tool
from ...ledger.errors import ConfigError, NotFound
from ...ledger.events.envelope import Type
from ...ledger.formats.units import to_datetime
from ..config.state import CONFIG_SUBJECT, ConfigState, evolve
from ..config.versions import TOOLS_SUBJECT
from ..ledger import TenantLedger
from .pages import load_revisions, load_states
from .records import LoggedConfig

_DIGEST = re.compile(r"[0-9a-f]{8,64}")
_FOR_READING = {
    "capabilities": ("id", "description", "effect", "cost", "circuit", "reconcile", "enabled"),
    "sources": ("id", "provider", "stale_after"),
}


async def list_configs(tenant: TenantLedger) -> list[LoggedConfig]:
    return await _logged(tenant, CONFIG_SUBJECT)


async def _logged(tenant: TenantLedger, subject: str) -> list[LoggedConfig]:
    state = (await load_states(tenant, [subject])).get(subject)
    return await _as_records(tenant, state) if state else []


async def _as_records(tenant: TenantLedger, state: ConfigState) -> list[LoggedConfig]:
    if not (body := (await tenant.log.bodies([state.document]))[state.document]):
        return []
    loaded_at, config = to_datetime(state.loaded_us), body.content()["config"]
    return [
        LoggedConfig(tenant=tenant.name, digest=state.digest, loaded_at=loaded_at, config=config)
    ]


async def get_config(tenant: TenantLedger, id_: str = "") -> LoggedConfig:
    """The config that was logged last, unless the id is a digest or the start of one."""
    if _DIGEST.fullmatch(id_):
        return await config_with_digest(tenant, id_)
    if not (found := await list_configs(tenant)):
        raise NotFound("No config has been logged. One is, with a tenant's first event.")
    return found[0]


async def config_with_digest(tenant: TenantLedger, digest: str) -> LoggedConfig:
    last = (await load_revisions(tenant, [CONFIG_SUBJECT])).get(CONFIG_SUBJECT)
    entries = await tenant.log.chain(last.seq) if last and _DIGEST.fullmatch(digest) else []
    for _, _, _, fact in entries:
        matches = fact.type == Type.CONFIG_LOADED and fact.data["digest"].startswith(digest)
        if matches and (found := await _as_records(tenant, evolve(None, fact))):
            return found[0]
    raise NotFound(f"No logged config has the digest {digest[:64]!r}. Check it and the tenant.")


async def logged_config(tenant: TenantLedger) -> Config | None:
    """For reading only: nothing may be performed on the word of the store."""
    if not (found := await list_configs(tenant)):
        return None
    document, folder = found[0].config, tenant.config.folder
    try:
        return config_from(document, folder)
    except ConfigError:  # Such as a `${KEY}` that only workers have.
        return config_from(_for_reading(document), folder)


def _for_reading(document: dict[str, Any]) -> dict[str, Any]:
    runs = {key: value for key, value in document.get("runs", {}).items() if key != "models"}
    return {"budgets": document.get("budgets", []), "runs": runs} | {
        section: [{key: item[key] for key in keys if key in item} for item in document[section]]
        for section, keys in _FOR_READING.items()
        if section in document
    }


async def config_of(tenant: TenantLedger) -> Config:
    """For reading: this process's config or, if it has none, the logged one; and the tools."""
    config = tenant.config
    if config.document is None:
        config = await logged_config(tenant) or config
    return await with_logged_tools(tenant, config)


async def with_logged_tools(tenant: TenantLedger, config: Config) -> Config:
    """For reading: the config, with the tools that a Toolbox last logged, and their limits."""
    if any(is_tool(capability.handler) for capability in config.capabilities):
        return config
    if not (found := await _logged(tenant, TOOLS_SUBJECT)):
        return config
    try:
        logged = config_from(found[0].config, config.folder)
    except ConfigError:  # Such as a `${KEY}` that only the program has.
        return config
    tools = applicable_tools(config, logged.by_id)
    own_budgets = {budget.id for budget in config.budgets}
    budgets = [b for b in logged.budgets if b.id not in own_budgets and any(map(b.covers, tools))]
    fields: dict[str, Any] = {name: getattr(config, name) for name in Config.model_fields} | {
        "capabilities": tuple((config.by_id | tools).values()),
        "budgets": (*config.budgets, *budgets),
        "runs": config.runs if "runs" in config.model_fields_set else logged.runs,
    }
    return Config.model_construct(**fields).loaded_from(
        config.document or {}, config.folder, config.environment, config.path
    )
