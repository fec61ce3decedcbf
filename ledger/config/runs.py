"""The `runs:` section: what holds for every run. Amounts are millionths."""

from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, Field

from ..formats.units import SECOND
from .fields import Amount, Count, Name, PositiveDuration, Section
from .models import RunModels

T = TypeVar("T")

_SYNONYMS = {"actions": "tool_calls", "elapsed_seconds": "wall_seconds"}


def by_dimension(amounts: Mapping[str, T]) -> dict[str, T]:
    """Task packets write `max_turns` for the dimension `turns`."""
    names = (name.removeprefix("max_") for name in amounts)
    return dict(zip((_SYNONYMS.get(name, name) for name in names), amounts.values(), strict=True))


class LoopSettings(Section):
    repeats: Annotated[Count, Field(le=1_000)] = 2
    window_us: PositiveDuration = Field(600 * SECOND, alias="window")
    then: Literal["warn", "refuse", "ignore"] = "warn"


class Watchdog(Section):
    warn_after_us: PositiveDuration = Field(60 * SECOND, alias="warn_after")
    stop_after_us: PositiveDuration = Field(120 * SECOND, alias="stop_after")
    actions: Annotated[Count, Field(le=1_000)] = 5
    tokens: Amount = 4_000 * 1_000_000
    enforce: bool = False


class RunSettings(Section):
    limits: Annotated[dict[Name, Amount], AfterValidator(by_dimension)] = Field(
        default_factory=dict
    )
    loops: LoopSettings = Field(default_factory=LoopSettings.model_construct)
    watchdog: Watchdog = Field(default_factory=Watchdog.model_construct)
    models: RunModels | None = None
