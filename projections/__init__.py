"""State as a fold over the log. What users need from here are the records."""

from .records import (
    Action,
    ActionReceipt,
    Admission,
    Budget,
    Call,
    Circuit,
    Event,
    LoggedConfig,
    Run,
    TransferAttempt,
    Webhook,
)
from .verdicts import Verdict

__all__ = [
    "Action",
    "ActionReceipt",
    "Admission",
    "Budget",
    "Call",
    "Circuit",
    "Event",
    "LoggedConfig",
    "Run",
    "TransferAttempt",
    "Verdict",
    "Webhook",
]
