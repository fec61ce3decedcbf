"""The parts of the config that concern models. Durations are microseconds, amounts millionths."""

import ipaddress
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final, Literal, Self, cast, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ..errors import suggest
from ..formats.units import SECOND
from .fields import (
    Amount,
    CircuitPolicy,
    Count,
    Misplaced,
    PositiveDuration,
    Section,
    matching,
    one_or_many,
    require_unique,
    rooted_in,
)

if TYPE_CHECKING:
    from .schema import Config

Privacy = Literal["public", "internal", "confidential", "restricted"]
Authority = Literal["none", "artifact-only", "staging-only", "full"]
Effort = Literal["low", "medium", "high"]
Execution = Literal["local", "cloud"]

PRIVACY_CLASSES: Final[tuple[Privacy, ...]] = get_args(Privacy)  # Ascending, like the next.
AUTHORITIES: Final[tuple[Authority, ...]] = get_args(Authority)
OLLAMA_URL: Final = "http://127.0.0.1:11434"
ADVISE, ROUTE = "model.advise", "model.route"  # The capabilities that are built in.

_OUT_OF_USE = ("blocked", "deprecated", "unvalidated", "discovered")
# What the checks of privacy, cost and fit rest on.
_NOT_OPTIONS = ("model", "models", "messages", "prompt", "system", "stream", "truncate", "shift")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def server_url(url: str) -> str:
    try:
        parts = urlsplit(url := url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\x00-\x20\x7f\\]", url):
        raise ValueError("must be a URL that starts with http:// or https://")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("must hold no password, query or fragment. Give a key on its own")
    return url.rstrip("/")


def decisions_url(url: str) -> str:
    parts = urlsplit(url := server_url(url))
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise ValueError("must be https, or http on loopback, since the key travels with it")
    return url


def bearer_key(key: str) -> str:
    if not re.fullmatch(r"[!-~]*", key := key.strip()):
        raise ValueError("must be ASCII text without spaces")
    return key


ServerUrl = Annotated[str, AfterValidator(server_url)]
ApiKey = Annotated[str, AfterValidator(bearer_key), Field(repr=False)]
ModelId = Annotated[
    str, matching(r"[\w./:@-]{1,255}", "a name. Use letters, digits and _ . / : @ -")
]
Names = Annotated[tuple[ModelId, ...], BeforeValidator(one_or_many)]
Classes = Annotated[tuple[Privacy, ...], BeforeValidator(one_or_many)]
Template = Annotated[str, AfterValidator(rooted_in("args"))]


class Price(Section):
    """US dollars for a million tokens."""

    input: Amount = 0
    output: Amount = 0
    cached_input: Amount | None = None


class Model(Section):
    id: ModelId
    provider: Literal["ollama", "openai"] = "ollama"
    base_url: ServerUrl = OLLAMA_URL
    model_tag: Annotated[str, Field(min_length=1)]
    api_key: ApiKey = ""
    execution: Execution = "local"
    privacy_classes: Classes = ("public",)
    roles: Names = ()
    description: str = ""
    strength: Literal["basic", "standard", "strong", "frontier"] = "standard"
    context_window: Annotated[int, Field(ge=16, le=10**9)] | None = None
    max_output_tokens: Count = 2_000
    price: Price | None = None
    timeout_us: PositiveDuration = Field(0, alias="timeout")
    circuit: CircuitPolicy | None = None
    effort: Effort | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    enabled: bool = True
    lifecycle: str = "active"
    write_permission: Authority = "none"
    requires_primary_review: bool = True

    @field_validator("provider", mode="before")
    @classmethod
    def _compatible_is_openai(cls, provider: object) -> object:
        return "openai" if provider in ("openai-compatible", "openai_compatible") else provider

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.provider == "openai" and "base_url" not in self.model_fields_set:
            raise Misplaced(("base_url",), "is required, such as https://openrouter.ai/api/v1")
        for key in _NOT_OPTIONS:
            if key in self.options:
                raise Misplaced(("options", key), "Counterfoil sets this itself. Remove it.")
        return self

    @property
    def in_use(self) -> bool:
        return self.enabled and self.lifecycle.lower() not in _OUT_OF_USE

    @property
    def unpriced(self) -> bool:
        """Its replies may bring a bill, and nothing says beforehand how large that can be."""
        return self.price is None and self.execution == "cloud" and self.provider == "openai"

    @property
    def completions(self) -> int:
        """How many answers one call generates. Each is billed, and may reach the output limit."""
        asked = (self.options.get(key) for key in ("n", "best_of"))
        return max([1, *(number for number in asked if type(number) is int)])


class Role(Section):
    purpose: str = ""
    privacy_classes: Classes = ("public", "internal")


class Pool(Section):
    enabled: bool = True
    cloud_calls: bool = False
    local_hosts: Annotated[tuple[str, ...], BeforeValidator(one_or_many)] = ()


class Routing(Section):
    endpoint: Annotated[str, AfterValidator(decisions_url)] = (
        "https://openrouter.ai/api/alpha/decisions"
    )
    model: Annotated[str, Field(min_length=1)] = "typesafe/jev-1.13"
    api_key: ApiKey = ""
    execution: Execution = "cloud"
    timeout_us: PositiveDuration = Field(5 * SECOND, alias="timeout")
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0.5
    text_classes: Classes = ()
    max_chars: Count = 4_000
    price: Price = Field(default_factory=lambda: Price.model_validate({"input": 0.042}))
    circuit: CircuitPolicy | None = None

    def decider(self, privacy_classes: tuple[Privacy, ...]) -> Model:
        """The Decisions API as a model, so that it meets the checks that any model meets."""
        parts = urlsplit(self.endpoint)
        return Model.model_construct(
            id="routing",
            provider="openai",
            base_url=f"{parts.scheme}://{parts.netloc}",
            model_tag=self.model,
            api_key=self.api_key,
            execution=self.execution,
            privacy_classes=privacy_classes,
            price=self.price,
        )


class ModelOptions(Section):
    """A capability's keys."""

    models: Names = ()
    privacy: Privacy = "internal"
    route: bool = False
    prompt: Template | None = None
    system: Template | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_reply_changes_nothing(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("models") and given.get("effect") is None:
            return given | {"effect": "none"}
        return given

    @model_validator(mode="after")
    def _only_with_models(self) -> Self:
        for key in ("privacy", "route", "prompt", "system"):
            if key in self.model_fields_set and not self.models:
                raise Misplaced((key,), "has a meaning only beside `models`. Remove it.")
        return self


class RunModels(Section):
    primary: ModelId
    fallback: ModelId

    @model_validator(mode="after")
    def _two_models(self) -> Self:
        if self.primary == self.fallback:
            raise Misplaced(("fallback",), "is the primary too. Name another model.")
        return self


class ModelSettings(Section):
    """The top-level keys."""

    models: tuple[Model, ...] = ()
    roles: dict[str, Role] | None = None  # None: whatever the models list, for any class.
    pool: Pool = Field(default_factory=Pool)
    routing: Routing | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_pool_files(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, dict) and str in (type(given.get("models")), type(given.get("roles"))):
            from .pool_files import with_pool_files  # It builds on this module.

            return with_pool_files(given, (info.context or {}).get("folder", Path()))
        return given

    @model_validator(mode="after")
    def _models_are_declared(self) -> Self:
        config = cast("Config", self)
        require_unique("models", (model.id for model in self.models))
        for index, capability in enumerate(config.capabilities):
            where = ("capabilities", index)
            if capability.id in (ADVISE, ROUTE):
                raise Misplaced((*where, "id"), f"{capability.id!r} is built in. Rename yours.")
            for position, name in enumerate(capability.models):
                self._require_model((*where, "models", position), name)
            if capability.route and self.routing is None:
                raise Misplaced((*where, "route"), "needs a `routing` section. Add one.")
        if pair := config.runs.models:
            self._require_model(("runs", "models", "primary"), pair.primary)
            self._require_model(("runs", "models", "fallback"), pair.fallback)
        return self

    def _require_model(self, location: tuple[str | int, ...], name: str) -> None:
        if name not in (known := [model.id for model in self.models]):
            raise Misplaced(location, f"{name!r} is not under `models`. {suggest(name, known)}")

    def model(self, name: str) -> Model:
        return next(model for model in self.models if model.id == name)
