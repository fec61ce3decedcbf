"""Notifications. Each is an action, admitted in the same commit as the event that it tells of."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Final
from urllib.parse import urlencode

from ...ledger.config.notifications import Need
from ...ledger.events.envelope import Draft, Type
from ...ledger.formats import paths
from ...projections.actions.state import ActionState
from ...projections.commands import Command, View, Wants
from ...projections.ledger import Ledger, TenantLedger
from ..requests import Request
from .admission import Submit
from .validation import screen

ACTOR: Final = "notify"

_TEXTS: Final[dict[Need, str]] = {
    "awaiting_approval": "awaits approval",
    "unknown": "may or may not have happened, and a person must find out",
    "contradicted": "has evidence against its recorded outcome",
}


class NotifyingLedger(Ledger):
    """The ledger that every writer opens."""

    def amended(self, tenant: TenantLedger, command: Command) -> Command:
        return _Notifying(tenant, command) if self.config.notify else command


@dataclass(slots=True)
class _Notifying:
    tenant: TenantLedger
    command: Command
    # A notification's id must stay the same when the command is decided again.
    nonce: bytes = field(default_factory=lambda: os.urandom(16))

    def wants(self, wants: Wants, about_now_us: int) -> None:
        self.command.wants(wants, about_now_us)

    def decide(self, view: View) -> Sequence[Draft]:
        events = list(self.command.decide(view))
        needs = [(event, need) for event in events if (need := _need(view, event))]
        if needs:
            view.assume_only(events)
        for event, need in needs:
            for submit in self._submits(view, event.subject, need):
                view.assume(admission := submit.decide(view))
                events += admission
        return events

    def _submits(self, view: View, subject: str, need: Need) -> Iterator[Submit]:
        tenant, config = self.tenant.name, self.tenant.config
        action: ActionState = view.state(subject)
        if action.requester == ACTOR:
            return
        action_id = subject.partition(":")[2]
        link = f"{config.console_url.rstrip('/')}/action?{urlencode({'id': action_id})}"
        # No args and no detail: a notification leaves the ledger, and cannot be erased.
        notice = {
            "text": f"An action of {action.capability} in tenant {tenant} {_TEXTS[need]}: {link}",
            "need": need,
            "action_id": action_id,
            "capability": action.capability,
            "tenant": tenant,
            "link": link,
        }
        for number, notify in enumerate(config.notify):
            if need in notify.when and notify.tenant in (None, tenant):
                occasion = self.nonce + f"{subject} {need} {number}".encode()
                own_id = f"notify-{hashlib.sha256(occasion).hexdigest()[:24]}"
                args = notice if notify.args is None else paths.render(notify.args, notice)
                request = Request(notify.capability, args, own_id)
                screened = screen(request, tenant, config, self.tenant.ledger.builds)
                yield Submit(screened, tenant, config, ACTOR, b"")


def _need(view: View, event: Draft) -> Need | None:
    """Only the event that brings a need about has one, and not those that find it there."""
    if event.type == Type.ADMITTED:
        return "awaiting_approval" if event.data.get("approval") else None
    if event.type == Type.CONTRADICTED:
        return None if view.before(event.subject).contradicted else "contradicted"
    if event.type == Type.UNKNOWN and not event.data.get("due"):  # Else it is to be sent again.
        before: ActionState = view.before(event.subject)
        return "unknown" if before.status != "unknown" or before.due_us else None
    return None
