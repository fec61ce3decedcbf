"""What admission checks of a model call, before any state is read."""

from typing import Any

from ..ledger.capability import Capability
from ..ledger.config import Config


def model_cost(capability: Capability, args: dict[str, Any], config: Config) -> dict[str, int]:
    """The millionths to hold, by dimension. Raises `refusals.Refused` to turn the request down."""
    return {}
