"""A source as the config declares it: one webhook endpoint, and what its events set off."""

from typing import Annotated, Any, Final, Literal

from pydantic import Field

from ..formats.names import TENANT_ADVICE, TENANT_PATTERN, matches_any
from ..formats.units import SECOND
from .fields import (
    BracedPath,
    Name,
    OneOrMany,
    PositiveDuration,
    Secrets,
    Section,
    Texts,
    WebUrl,
    When,
    matching,
)
from .providers import ProviderName

ANY_TENANT: Final = "*"
STALE_AFTER_US: Final = 4 * 3_600 * SECOND  # The longest call that Twilio allows by default.


class EventRule(Section):
    event: Annotated[Texts, Field(min_length=1)]
    when: When | None = None
    capability: Name

    def applies(self, event: str, payload: Any) -> bool:
        """An undecidable `when` does not apply: missing data never looks like a pass."""
        if not matches_any(event, self.event):
            return False
        context = payload if isinstance(payload, dict) else {}
        return self.when is None or self.when.test(context) is True


class Trigger(EventRule):
    args: Any = None
    action_id: str | None = None
    run: str | None = None


class Settle(EventRule):
    action_id: str
    outcome: Literal["succeeded", "failed"] = Field("succeeded", alias="as")
    receipt: BracedPath | None = None


class Source(Section):
    id: Annotated[
        str,
        matching(
            r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}",
            "a source id. Use 1 to 64 letters, digits and _ . -",
        ),
    ]
    tenant: Annotated[
        str, matching(rf"\*|{TENANT_PATTERN}", f'a tenant. {TENANT_ADVICE}, or "*"')
    ] = "default"
    provider: ProviderName
    secrets: Secrets = ()
    public_url: WebUrl | None = None
    about: OneOrMany[BracedPath] = ()
    stale_after_us: PositiveDuration = Field(STALE_AFTER_US, alias="stale_after")
    triggers: tuple[Trigger, ...] = ()
    settles: tuple[Settle, ...] = ()
