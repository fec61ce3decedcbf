"""Judges one tenant's record. It imports nothing of the product, and reads events by the format."""

from collections import Counter, defaultdict
from typing import NamedTuple

from chaos import accounts, plan

RULES = {
    "twice": "no effect twice",
    "unauthorised": "no effect without a dispatch, an approval and the args that were asked for",
    "lost": "no acknowledged action, decision or webhook lost",
    "contradicted": "no status that the receiver contradicts",
    "stale": "no decision applied to an action that has moved on since its page was read",
    "overdrawn": "no budget overdrawn",
    "leaked": "no budget leaked",
    "stuck": "nothing stuck",
    "rebuilt": "rebuilt equals live",
    "log": "the log verifies",
    "crashed": "no crash, and no answer outside the manual",
}

_STATUS_AFTER = {
    "action.approved": "queued",
    "action.requeued": "queued",
    "action.retried": "queued",
    "action.dispatched": "running",
    "action.pending": "running",
    "action.unknown": "unknown",
    "action.succeeded": "succeeded",
    "action.failed": "failed",
    "action.cancelled": "cancelled",
}
_DENIALS = {"action.requeued", "action.failed", "action.cancelled"}
_MOVES_ON = {"action.dispatched", "action.retried"}
_FINAL = {"succeeded", "failed", "cancelled", "refused"}
_LOGGED_AS = {
    "approve": ("action.approved", None),
    "deny": ("action.cancelled", "approval_denied"),
    "cancel": ("action.cancelled", "cancelled"),
    "retry": ("action.retried", None),
}


class Violation(NamedTuple):
    rule: str
    text: str


class Story:
    """One action's events."""

    def __init__(self):
        self.events = []
        self.status = "refused"
        self.statuses = set()
        self.admission = None
        self.dispatches = {}

    def add(self, event):
        self.events.append(event)
        if event["type"] == "action.admitted":
            self.admission = self.admission or event
            self.status = "awaiting_approval" if event["data"].get("approval") else "queued"
        elif event["type"] == "action.dispatched":
            self.dispatches[event["data"]["attempt"]] = event
        self.status = _STATUS_AFTER.get(event["type"], self.status)
        self.statuses.add(self.status)

    def of(self, *types):
        return [event for event in self.events if event["type"] in types]


class Checker:
    def __init__(self, record):
        self._record = record
        self._stories = defaultdict(Story)
        self._by_ref = defaultdict(list)
        self._arrivals = defaultdict(list)
        self._webhooks = defaultdict(list)
        for event in record.events:
            kind, _, name = event["subject"].partition(":")
            if kind == "action":
                self._stories[name].add(event)
            elif kind == "webhook":
                self._webhooks[event["body"]["payload"]["id"]].append(event)
            if event["type"] == "action.admitted":
                self._by_ref[event["body"]["args"]["ref"]].append(self._stories[name])
        for arrival in record.arrivals:
            self._arrivals[arrival.ref].append(arrival)
        self._approved = {ack.action_id for ack in record.acks if ack.verb == "approve"}
        self.late = []  # The effects that fall under the limit "a paused worker can act late".

    def violations(self):
        found = [*self._acks(), *self._acked_webhooks(), *self._forms(), *self._ends()]
        for ref in {**self._by_ref, **self._arrivals}:
            found += [(rule, f"{ref}: {text}") for rule, text in self._effects(ref)]
        found += accounts.violations(self._record)
        for command, complaint in self._record.audits.items():
            found.append(("rebuilt" if "rebuild" in command else "log", f"{command}: {complaint}"))
        return [Violation(*each) for each in found]

    def _effects(self, ref):
        stories, arrivals = self._by_ref.get(ref, []), self._arrivals.get(ref, [])
        asked = self._record.asked.get(ref)
        if not stories or not asked:
            yield "unauthorised", "it was never admitted" if asked else "no one asked for it"
            return
        if len(stories) > 1:
            yield "twice", f"it was admitted {len(stories)} times"
        story = stories[0]
        yield from self._authority(story, asked, arrivals)
        effects = [arrival for arrival in arrivals if arrival.receipt]
        for event in story.of("action.succeeded"):
            receipt = event["data"].get("receipt")
            if not any(each.receipt == receipt and each.at <= event["at"] for each in effects):
                yield (
                    "contradicted",
                    f"it succeeded with {receipt}, which the receiver had not given",
                )
        if asked["capability"] in plan.HARMLESS:
            return
        timely = [effect for effect in effects if not _landed_late(effect, story)]
        self.late += [effect for effect in effects if effect not in timely]
        if len(timely) > 1:
            yield "twice", f"attempts {[effect.attempt for effect in timely]} each had an effect"
        for effect in timely:
            if denial := _denial_of(effect, story):
                yield "contradicted", f"attempt {effect.attempt} had an effect, yet {_name(denial)}"
        if timely == effects and (alarms := story.of("action.contradicted")):
            yield "contradicted", f"the receiver told one story, yet {_name(alarms[0])}"

    def _authority(self, story, asked, arrivals):
        for attempt, count in Counter(arrival.attempt for arrival in arrivals).items():
            if count > 1:
                yield "twice", f"attempt {attempt} was sent {count} times"
        for arrival in arrivals:
            dispatch = story.dispatches.get(arrival.attempt)
            if dispatch is None or dispatch["at"] > arrival.at:
                yield "unauthorised", f"attempt {arrival.attempt} came before any record of it"
            if arrival.args != asked["args"]:
                yield "unauthorised", f"it came with {arrival.args}, not {asked['args']}"
        if story.dispatches and plan.needs_approval(asked["capability"], asked["args"]):
            first = min(event["seq"] for event in story.dispatches.values())
            logged = any(event["seq"] < first for event in story.of("action.approved"))
            if not logged or asked["action_id"] not in self._approved:
                yield "unauthorised", "it was dispatched with no approval"

    def _acks(self):
        for ack in self._record.acks:
            story = self._stories.get(ack.action_id)
            if story is None or not _bears_out(story, ack):
                yield (
                    "lost",
                    f"{ack.action_id}: the log lacks the {ack.verb} that gave {ack.status}",
                )

    def _acked_webhooks(self):
        for name, events in self._webhooks.items():
            if len(events) > 1:
                yield "twice", f"{name}: the webhook was stored {len(events)} times"
        for payload in self._record.webhooks:
            name, stories = payload["id"], self._by_ref.get(payload["ref"], [])
            events = self._webhooks.get(name)
            if not events or events[0]["body"]["payload"] != payload:
                yield "lost", f"{name}: the webhook was answered 200, and is not in the log"
            elif payload["type"] == "order.paid" and not stories:
                yield "lost", f"{name}: the webhook triggered no action"
            elif payload["type"] == "payout.paid":
                ends = [e for s in stories for e in s.of("action.succeeded", "action.contradicted")]
                if not any(event["at"] <= events[0]["at"] for event in ends):
                    yield "lost", f"{name}: the webhook did not settle its action"

    def _forms(self):
        for form in self._record.forms:
            story = self._stories.get(form.action_id, Story())
            moves = [e for e in story.of(*_MOVES_ON) if e["seq"] > form.seen]
            for event in story.events:
                if moves and event["seq"] > moves[0]["seq"] and event["actor"] == form.by:
                    text = f"a {form.verb} made at event {form.seen} counted: {_name(event)}"
                    yield "stale", f"{form.action_id}: {text}"

    def _ends(self):
        live = self._record.statuses
        for name in {**self._stories, **live}:
            logged = self._stories[name].status if name in self._stories else None
            if logged and logged not in _FINAL:
                yield "stuck", f"{name}: it is still {logged}"
            if live.get(name) != logged:
                yield "rebuilt", f"{name}: a client reads {live.get(name)}, the log says {logged}"


def _name(event):
    return f"event {event['seq']} is {event['type']}"


def _bears_out(story, ack):
    if ack.status == "refused":
        return any(event["data"]["digest"] == ack.digest for event in story.of("action.refused"))
    if not story.admission or story.admission["data"]["digest"] != ack.digest:
        return False
    if ack.status not in story.statuses:
        return False
    if ack.status in ("succeeded", "cancelled") and story.status != ack.status:
        return False
    if ack.verb == "resolve":
        return any(event["data"].get("origin") == "operator" for event in story.events)
    if ack.verb == "submit":
        return True
    type_, reason = _LOGGED_AS[ack.verb]
    return any(event["data"].get("reason") == reason for event in story.of(type_))


def _denial_of(effect, story):
    """The first event after the effect's dispatch which says that nothing has happened."""
    since = story.dispatches.get(effect.attempt, {"seq": 0})["seq"]
    return next((event for event in story.of(*_DENIALS) if event["seq"] > since), None)


def _landed_late(effect, story):
    """Begun in time, then held up past the grace, until after a look-up had found nothing."""
    dispatch, denial = story.dispatches.get(effect.attempt), _denial_of(effect, story)
    if not dispatch or not denial or denial["data"].get("origin") != "reconcile":
        return False
    quiet = (dispatch["data"]["deadline"] + dispatch["data"]["grace"]) / 1e6
    looks = [
        e["data"]["time"] / 1e6 for e in story.of("action.looked_up") if e["seq"] < denial["seq"]
    ]
    return effect.began < quiet and any(quiet <= look <= effect.at for look in looks)
