"""State as a fold over the log. What users need from here are the records."""

from .records import Action, ActionReceipt, Budget, Circuit, Event

__all__ = ["Action", "ActionReceipt", "Budget", "Circuit", "Event"]
