"""Judges one tenant's record. It imports nothing of the product, and reads events by the format."""

from collections import Counter, defaultdict
from typing import NamedTuple

from chaos import accounts, forwards, gates, plan
from chaos.story import REQUESTS, Story, order

RULES = {
    "twice": "no effect twice",
    "unauthorised": "no effect without a dispatch and its approvals",
    "args": "only args that were asked for and passed admission",
    "order": "no line out of order",
    "rate": "no rate exceeded",
    "paused": "no attempt started in a pause",
    "early": "no attempt started before its time or its dependency",
    "forwarded": "each acknowledged webhook at each destination, under one id",
    "lost": "no acknowledged action, decision or webhook lost",
    "contradicted": "no status that the receiver contradicts",
    "stale": "no decision applied to an action that has moved on since its page was read",
    "overdrawn": "no budget overdrawn",
    "window": "no window overdrawn at the receiver",
    "leaked": "no budget leaked",
    "stuck": "nothing stuck",
    "rebuilt": "rebuilt equals live",
    "log": "the log verifies",
    "crashed": "no crash, and no answer outside the manual",
}

_DENIALS = {"action.requeued", "action.failed", "action.cancelled"}
_MOVES_ON = {"action.dispatched", "action.retried", "action.amended"}
_APPROVALS = ("action.approved", "action.approval_counted")
_RECEIVED = "webhook.received"
_FINAL = {"succeeded", "failed", "cancelled", "refused"}
_LOGGED_AS = {
    "approve": (_APPROVALS, None),
    "deny": (["action.cancelled"], "approval_denied"),
    "cancel": (["action.cancelled"], "cancelled"),
    "retry": (["action.retried", "action.amended"], None),
}


class Violation(NamedTuple):
    rule: str
    text: str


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
            elif event["type"] == _RECEIVED:
                self._webhooks[event["body"]["payload"]["id"]].append(event)
            if event["type"] == "action.admitted":
                self._index(name, event)
        for arrival in record.arrivals:
            self._arrivals[arrival.ref].append(arrival)
        self._lost = defaultdict(list)  # By type.
        self._timely = []
        self._lost_webhooks = []
        self._missing = []
        self._repeated = set()
        kept = set(map(_identity, record.events))
        for loss in record.losses:
            gone = [event for event in loss.events if _identity(event) not in kept]
            self._missing += [event for event in gone if event["seq"] <= loss.position]
            past = (event for event in gone if event["seq"] > loss.position)
            self._excuse([event | {"kept_until": loss.events[-1]["at"]} for event in past])
        self._forgotten = accounts.of_lost_amendments(record, self._lost["action.amended"])
        self.late = []  # The effects that fall under the limit "a paused worker can act late".

    def _index(self, name, admission):
        """A forward has no ref. Its destination knows it by its payload."""
        ref, story = admission["body"]["args"].get("ref"), self._stories[name]
        if ref and ("kept_until" not in admission or story not in self._by_ref[ref]):
            self._by_ref[ref].append(story)

    def _excuse(self, events):
        """Takes note of the events that lay past history's position at one loss."""
        by_action = defaultdict(list)
        for event in events:
            kind, _, name = event["subject"].partition(":")
            self._lost[event["type"]].append(event)
            if kind == "action":
                by_action[name].append(event)
            elif event["type"] == _RECEIVED:
                self._lost_webhooks.append(event["body"]["payload"])
        for name, own in by_action.items():
            (story := self._stories[name]).lose(own)
            for event in story.admissions_lost():
                self._index(name, event)

    def losses(self):
        """Counts what the flushes and the restored backups cost. Call it after `violations`."""
        stories = self._stories.values()
        return {
            "actions that lost events": sum(bool(story.lost) for story in stories),
            "actions that lost their admission": sum(bool(s.admissions_lost()) for s in stories),
            "actions that had an effect again": len(self._repeated),
            "effects of a lost amendment": len(self._forgotten),
            "webhooks lost": len(self._lost_webhooks),
        }

    def violations(self):
        found = [*self._acks(), *self._acked_webhooks(), *self._forms(), *self._ends()]
        found += [("lost", f"history had it, and it is gone: {_name(e)}") for e in self._missing]
        for ref in {**self._by_ref, **self._arrivals}:
            found += [(rule, f"{ref}: {text}") for rule, text in self._effects(ref)]
        found += [*self._gates(), *accounts.violations(self._record, self._forgotten)]
        found += accounts.windows(self._record, self._timely)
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
        if any(len(before.of("action.admitted")) > 1 for before in story.lost):
            yield "twice", "it was admitted again, although its admission had not been lost"
        yield from self._authority(ref, story, asked, arrivals)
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
        for effect in timely:
            if attempt := gates.attempt_of(ref, story, story.dispatch_of(effect)):
                self._timely.append(gates.Effect(attempt, effect.at, effect.charged))
        excused = story.permissions_lost()
        if len(timely) > 1 + excused:
            yield "twice", f"attempts {[effect.attempt for effect in timely]} each had an effect"
        elif len(timely) > 1:
            self._repeated.add(ref)
        if excused:
            return  # The ledger cannot be held to an effect of which it has no trace.
        for effect in timely:
            if denial := _denial_of(effect, story):
                yield "contradicted", f"attempt {effect.attempt} had an effect, yet {_name(denial)}"
        if timely == effects and (alarms := story.of("action.contradicted")):
            yield "contradicted", f"the receiver told one story, yet {_name(alarms[0])}"

    def _authority(self, name, story, asked, arrivals):
        for attempt, count in Counter(arrival.attempt for arrival in arrivals).items():
            if count > max(1, len(story.dispatches(attempt))):
                yield "twice", f"attempt {attempt} was sent {count} times"
        allowed = [asked["args"], *self._record.amendments.get(name, ())]
        # If an admission was lost, the same id with other args may have been the next to come.
        allowed += [plan.changed(asked["args"])] * bool(story.admissions_lost())
        for arrival in arrivals:
            if not (attempt := gates.attempt_of(name, story, story.dispatch_of(arrival))):
                yield "unauthorised", f"attempt {arrival.attempt} came before any record of it"
            elif arrival.args != attempt.args or arrival.args not in allowed:
                yield "args", f"it came with {arrival.args}, and {attempt.args} was admitted"
            elif arrival.args.get("amount", 0) > plan.MOST:
                yield "args", f"it came with {arrival.args}, which its schema does not allow"

    def _approvals(self, attempt):
        """Only those count that were given since its args last changed."""
        given = attempt.story.before(attempt.dispatch, *_APPROVALS)
        people = {e["actor"].rpartition(":")[2] for e in given if order(e) > order(attempt.request)}
        count = len(people.intersection(self._record.approvers.get(attempt.name, ())))
        if count < (needed := plan.approvals_needed(attempt.capability, attempt.args)):
            text = f"it was dispatched with {count} of its {needed} approvals"
            yield "unauthorised", f"{attempt.name}: {text}"

    def _gates(self):
        record = self._record
        found = (
            gates.attempt_of(name, story, dispatch)
            for name, story in self._stories.items()
            for dispatch in story.ever("action.dispatched")
        )
        attempts = list(filter(None, found))
        for attempt in attempts:
            yield from self._approvals(attempt)
        yield from gates.lines(self._timely)
        yield from gates.rates(attempts)
        yield from gates.pauses(attempts, record.pauses, self._lost["pause.started"])
        yield from gates.schedules(attempts, record.asked, self._stories)
        kept = [events[0] for events in self._webhooks.values()]
        gone = [payload for payload in self._lost_webhooks if payload["id"] not in self._webhooks]
        yield from forwards.violations(record, attempts, kept + self._lost[_RECEIVED], gone)

    def _acks(self):
        for ack in self._record.acks:
            story = self._stories.get(ack.action_id)
            if story is None or not any(_bears_out(each, ack) for each in (story, *story.lost)):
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
            if not events and payload in self._lost_webhooks:
                continue
            if not events or events[0]["body"]["payload"] != payload:
                yield "lost", f"{name}: the webhook was answered 200, and is not in the log"
            elif payload["type"] == "order.paid" and not stories:
                yield "lost", f"{name}: the webhook triggered no action"
            elif payload["type"] == "payout.paid" and not any(
                s.permissions_lost() for s in stories
            ):
                ends = [e for s in stories for e in s.of("action.succeeded", "action.contradicted")]
                if not any(event["at"] <= events[0]["at"] for event in ends):
                    yield "lost", f"{name}: the webhook did not settle its action"

    def _forms(self):
        for form in self._record.forms:
            story = self._stories.get(form.action_id, Story())
            if story.lost:
                continue  # The seq on its page may since have been given to another event.
            moves = [e for e in story.of(*_MOVES_ON) if e["seq"] > form.seen]
            for event in story.events:
                if moves and event["seq"] > moves[0]["seq"] and event["actor"] == form.by:
                    text = f"a {form.verb} made at event {form.seen} counted: {_name(event)}"
                    yield "stale", f"{form.action_id}: {text}"

    def _ends(self):
        live = self._record.statuses
        for name in {**self._stories, **live}:
            story = self._stories.get(name)
            logged = story.status if story and story.events else None
            if logged and logged not in _FINAL:
                yield "stuck", f"{name}: it is still {logged}"
            if live.get(name) != logged:
                yield "rebuilt", f"{name}: a client reads {live.get(name)}, the log says {logged}"


def _identity(event):
    """A seq is used again after a loss, so an event is known by its time too."""
    return event["seq"], round(event["at"] * 1e6)


def _name(event):
    return f"event {event['seq']} is {event['type']}"


def _bears_out(story, ack):
    if ack.status == "refused":
        return any(event["data"]["digest"] == ack.digest for event in story.of("action.refused"))
    if not any(event["data"]["digest"] == ack.digest for event in story.of(*REQUESTS)):
        return False
    if ack.status not in story.statuses:
        return False
    if ack.status in ("succeeded", "cancelled") and story.status != ack.status:
        return False
    if ack.verb == "resolve":
        return any(event["data"].get("origin") == "operator" for event in story.events)
    if ack.verb == "submit":
        return True
    types, reason = _LOGGED_AS[ack.verb]
    return any(event["data"].get("reason") == reason for event in story.of(*types))


def _denial_of(effect, story):
    """The first event after the effect's dispatch which says that nothing has happened."""
    dispatch = story.dispatch_of(effect) or {"at": 0, "seq": 0}
    since = dispatch["at"], dispatch["seq"]
    return next((e for e in story.of(*_DENIALS) if (e["at"], e["seq"]) > since), None)


def _landed_late(effect, story):
    """Begun in time, then held up past the grace, until after a look-up had found nothing."""
    dispatch, denial = story.dispatch_of(effect), _denial_of(effect, story)
    if not dispatch or not denial or denial["data"].get("origin") != "reconcile":
        return False
    quiet = (dispatch["data"]["deadline"] + dispatch["data"]["grace"]) / 1e6
    looks = [
        e["data"]["time"] / 1e6 for e in story.of("action.looked_up") if e["seq"] < denial["seq"]
    ]
    return effect.began < quiet and any(quiet <= look <= effect.at for look in looks)
