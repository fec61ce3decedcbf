"""An entry of `notify:`: which events need a person, and the capability that tells one."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field

from .fields import Name, OneOrMany, Section, Tenant, rooted_in

Need = Literal["awaiting_approval", "unknown", "contradicted"]

_in_notice = rooted_in("text", "need", "action_id", "capability", "tenant", "link")


class Notify(Section):
    when: Annotated[OneOrMany[Need], Field(min_length=1)] = get_args(Need)
    capability: Name
    args: Annotated[dict[str, Any] | None, AfterValidator(_in_notice)] = None
    tenant: Tenant | None = None
