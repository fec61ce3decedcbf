"""State as a fold over the log. What users need from here are the records."""

from .records import Action, ActionReceipt, Budget, Call, Circuit, Event, Run, Webhook
from .verdicts import Verdict

__all__ = [
    "Action",
    "ActionReceipt",
    "Budget",
    "Call",
    "Circuit",
    "Event",
    "Run",
    "Verdict",
    "Webhook",
]
