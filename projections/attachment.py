"""Which history a tenant's log names, and the commands that log a change of it."""

from dataclasses import dataclass
from typing import Final, NamedTuple

from ..ledger.events.catalogue import Recovered, Type
from ..ledger.events.envelope import Draft, Fact
from .commands import SubjectCommand, View

SUBJECT: Final = "history:current"


class AttachmentState(NamedTuple):
    history_id: str  # It is "" if the log was imported into a store that has no history.


def evolve(attachment: AttachmentState | None, fact: Fact) -> AttachmentState:
    if attached := Type.HISTORY_ATTACHED.read(fact):
        return AttachmentState(attached["id"])
    return AttachmentState(
        attachment.history_id if attachment and fact.type == Type.RECOVERED else ""
    )


@dataclass(slots=True)
class Attach(SubjectCommand):
    """Names the history in the log, which also makes the first release refuse the tenant."""

    history_id: str

    def decide(self, view: View) -> list[Draft]:
        attachment: AttachmentState = view.state(SUBJECT) or AttachmentState("")
        if attachment.history_id == self.history_id:
            return []
        if not self.history_id:
            return [Type.HISTORY_DETACHED.draft(SUBJECT, "history", {"time": view.now_us})]
        return [
            Type.HISTORY_ATTACHED.draft(
                SUBJECT, "history", {"id": self.history_id, "time": view.now_us}
            )
        ]


@dataclass(slots=True)
class NoteRecovery(SubjectCommand):
    by: str
    kept: int
    known: int

    def decide(self, view: View) -> list[Draft]:
        data: Recovered = {"kept": self.kept, "known": self.known, "time": view.now_us}
        return [Type.RECOVERED.draft(SUBJECT, self.by, data)]
