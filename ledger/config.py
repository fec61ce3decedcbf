"""The model of `counterfoil.yaml`. Durations are microseconds, amounts millionths."""

from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PlainValidator, PrivateAttr, model_validator

from .capability import Capability
from .environment import Environment
from .errors import suggest
from .models import ModelSettings
from .settings import (
    Amount,
    Count,
    Duration,
    Name,
    PositiveDuration,
    Section,
    Tenant,
    one_or_many,
    require_unique,
)
from .units import SECOND


def _zone(name: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone. Use one like Europe/Paris.") from None


class Budget(Section):
    id: Name
    limits: dict[Name, Amount] = Field(min_length=1)
    per: Literal["minute", "hour", "day", "week", "month", "year"] | None = None
    timezone: Annotated[ZoneInfo, PlainValidator(_zone)] = ZoneInfo("UTC")
    capabilities: Annotated[tuple[str, ...], BeforeValidator(one_or_many)] = ("*",)
    tenant: Tenant | None = None

    def covers(self, capability: str) -> bool:
        return any(fnmatchcase(capability, pattern) for pattern in self.capabilities)


class WorkerSettings(Section):
    lease_us: PositiveDuration = Field(15 * SECOND, alias="lease")
    concurrency: Count = 100
    drain_us: Duration = Field(30 * SECOND, alias="drain")
    grace_us: Duration = Field(2 * SECOND, alias="grace")
    processes: Count = 8


class StoreSettings(Section):
    durability: Literal["strict", "relaxed"] = "strict"
    queue_url: str | None = None
    seal_key: str | None = None
    archive: str | None = None


class Config(ModelSettings):
    version: str = ""  # For people.
    capabilities: tuple[Capability, ...] = ()
    budgets: tuple[Budget, ...] = ()
    workers: WorkerSettings = Field(default_factory=lambda: WorkerSettings.model_validate({}))
    store: StoreSettings = Field(default_factory=StoreSettings)

    _path: Path | None = PrivateAttr(None)
    _document: dict[str, Any] | None = PrivateAttr(None)
    _folder: Path | None = PrivateAttr(None)
    _environment: Environment = PrivateAttr(default_factory=Environment)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_unique("capabilities", (capability.id for capability in self.capabilities))
        require_unique("budgets", (budget.id for budget in self.budgets))
        return self

    def loaded_from(
        self, document: dict[str, Any], folder: Path, environment: Environment, path: Path | None
    ) -> Self:
        self._document, self._folder = document, folder
        self._environment, self._path = environment, path
        return self

    @cached_property
    def document(self) -> dict[str, Any] | None:
        """As it was written, before `${}` was filled in. None when there is no config."""
        return self._document

    @cached_property
    def path(self) -> Path | None:
        return self._path

    @cached_property
    def folder(self) -> Path:
        return self._folder or Path.cwd()

    @cached_property
    def environment(self) -> Environment:
        return self._environment

    @cached_property
    def by_id(self) -> dict[str, Capability]:
        return {capability.id: capability for capability in self.capabilities}

    def undeclared(self, capability: str) -> str:
        if self.document is None:
            return f"{capability!r} is not declared: there is no counterfoil.yaml. Pass a config."
        return f"{capability!r} is not declared in the config. {suggest(capability, self.by_id)}"

    def budgets_of(self, tenant: str) -> list[Budget]:
        return [budget for budget in self.budgets if budget.tenant in (None, tenant)]

    def budgets_over(self, tenant: str, capability: str) -> list[Budget]:
        covering = self._covering.get(capability, ())
        return [budget for budget in covering if budget.tenant in (None, tenant)]

    @cached_property
    def _covering(self) -> dict[str, list[Budget]]:
        return {name: [b for b in self.budgets if b.covers(name)] for name in self.by_id}
