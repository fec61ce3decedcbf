"""A budget as the config declares it. Amounts are millionths."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, PlainValidator

from ..formats.names import matches_any
from .fields import Amount, Name, Section, Tenant, Texts


def _zone(name: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone. Use one like Europe/Paris.") from None


class BudgetSettings(Section):
    id: Name
    limits: dict[Name, Amount] = Field(min_length=1)
    per: Literal["minute", "hour", "day", "week", "month", "year"] | None = None
    timezone: Annotated[ZoneInfo, PlainValidator(_zone)] = ZoneInfo("UTC")
    capabilities: Texts = ("*",)
    tenant: Tenant | None = None

    def covers(self, capability: str) -> bool:
        return matches_any(capability, self.capabilities)
