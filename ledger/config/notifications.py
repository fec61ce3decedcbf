"""An entry of `notify:`: which events need a person, and the capability that tells one."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from .fields import Name, Section, Tenant, one_or_many, rooted_in

Need = Literal["awaiting_approval", "unknown", "contradicted"]

_in_notice = rooted_in("text", "need", "action_id", "capability", "tenant", "link")


class Notify(Section):
    when: Annotated[tuple[Need, ...], BeforeValidator(one_or_many), Field(min_length=1)] = (
        "awaiting_approval",
        "unknown",
        "contradicted",
    )
    capability: Name
    args: Annotated[dict[str, Any] | None, AfterValidator(_in_notice)] = None
    tenant: Tenant | None = None
