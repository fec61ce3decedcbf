"""The parts of the config that concern models. Durations are microseconds, amounts millionths."""

import ipaddress
import re
from typing import Annotated, Any, Final, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from ..formats.units import SECOND
from .fields import (
    Amount,
    CircuitPolicy,
    Count,
    Misplaced,
    OneOrMany,
    PositiveDuration,
    Section,
    Texts,
    matching,
    rooted_in,
)

Privacy = Literal["public", "internal", "confidential", "restricted"]
Authority = Literal["none", "artifact-only", "staging-only", "full"]
Effort = Literal["low", "medium", "high"]
Execution = Literal["local", "cloud"]

# Both of these are in ascending order.
PRIVACY_CLASSES: Final[tuple[Privacy, ...]] = get_args(Privacy)
AUTHORITIES: Final[tuple[Authority, ...]] = get_args(Authority)
OLLAMA_URL: Final = "http://127.0.0.1:11434"
ADVISE, ROUTE = "model.advise", "model.route"  # The capabilities that are built in.

_OUT_OF_USE = ("blocked", "deprecated", "unvalidated", "discovered")
# A model's `options` must not set these, because the checks of privacy, cost and size rely on them.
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
Names = OneOrMany[ModelId]
Classes = OneOrMany[Privacy]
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
        """Whether a call may be billed although the config gives no price to limit it by."""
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
    local_hosts: Texts = ()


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
    """The keys of a capability that is performed by a model."""

    models: Names = ()
    privacy: Privacy = "internal"
    route: bool = False
    prompt: Template | None = None
    system: Template | None = None

    @model_validator(mode="before")
    @classmethod
    def _effect_defaults_to_none(cls, given: Any) -> Any:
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
