"""`agent-pool.yaml` and `agent-roles.yaml`, read into the config's `models`, `roles` and `pool`.

The formats are agent-gateway's. They ignore unknown keys, and everything is off by default.
"""

from pathlib import Path
from typing import Annotated, Any, Final, TypeVar

from pydantic import AfterValidator, Field, model_validator

from .fields import Count, Misplaced, Section
from .models import OLLAMA_URL, Authority, Classes, Execution, ModelId, Names, Role, ServerUrl
from .validation import environment_of, read_located, validated

POOL_FILE: Final = "agent-pool.yaml"
ROLES_FILE: Final = "agent-roles.yaml"


class _Lenient(Section):
    """Its validator has the same name as the one in `Section`, and so replaces it."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {} if given is None else given
        return {key: value for key, value in given.items() if value is not None}


F = TypeVar("F", bound=_Lenient)


class _Defaults(_Lenient):
    enabled: bool = False
    mode: str | bool = "disabled"
    cloud_calls: bool = False
    base_url: ServerUrl = OLLAMA_URL


class _PoolModel(_Lenient):
    model_tag: str = ""
    execution: Execution = "local"
    enabled: bool = False
    status: str = "unvalidated"
    lifecycle: str = ""
    roles: Names = ()
    privacy_classes: Annotated[Classes, AfterValidator(lambda given: given or ("public",))] = (
        "public",
    )
    write_permission: Authority = "none"
    requires_primary_review: bool = True
    timeout_seconds: Count = 600
    max_output_tokens: Count = 2_000
    preferred_context_size: Annotated[int, Field(ge=16, le=10**9)] | None = None


class _PoolFile(_Lenient):
    defaults: _Defaults = Field(default_factory=_Defaults)
    models: dict[ModelId, _PoolModel] = Field(default_factory=dict)


class _PoolRole(_Lenient, Role):
    """It has the same keys as a role in the config, but unknown ones are ignored."""


class _RolesFile(_Lenient):
    roles: dict[str, _PoolRole] = Field(default_factory=dict)


def with_pool_files(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The config's keys, with the names of pool files replaced by what the files hold."""
    filled = dict(given)
    if isinstance(name := given.get("models"), str):
        found = _load(_PoolFile, folder / name, "models")
        url = found.defaults.base_url
        filled["models"] = [_model(id_, entry, url) for id_, entry in found.models.items()]
        if isinstance(own := given.get("pool") or {}, dict):
            filled["pool"] = _pool(found.defaults) | own
        if given.get("roles") is None:
            beside = Path(name).with_name(ROLES_FILE)
            filled["roles"] = str(beside) if (folder / beside).exists() else {}
    if isinstance(name := filled.get("roles"), str):
        roles = _load(_RolesFile, folder / name, "roles").roles
        filled["roles"] = {id_: entry.model_dump(mode="json") for id_, entry in roles.items()}
    return filled


def _load(shape: type[F], path: Path, key: str) -> F:
    try:
        if not isinstance((document := read_located(path)).value, dict):
            return shape()
        return validated(shape, document, path, environment_of(path.parent))
    except ValueError as error:
        raise Misplaced((key,), str(error)) from None


def _pool(defaults: _Defaults) -> dict[str, bool]:
    switched_off = str(defaults.mode).strip().lower() in ("disabled", "off", "no", "false", "")
    return {"enabled": defaults.enabled and not switched_off, "cloud_calls": defaults.cloud_calls}


def _model(model_id: str, entry: _PoolModel, base_url: str) -> dict[str, Any]:
    renamed = {"status", "timeout_seconds", "preferred_context_size"}
    return entry.model_dump(mode="json", exclude=renamed) | {
        "id": model_id,
        "base_url": base_url,
        "model_tag": entry.model_tag or f"unconfigured:{model_id}",
        "lifecycle": entry.lifecycle or entry.status,
        "timeout": entry.timeout_seconds,
        "context_window": entry.preferred_context_size,
    }
