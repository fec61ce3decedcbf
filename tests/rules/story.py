"""Given, when, then, for the rules: real commands on states in memory, with no store or clock.

    story = given(submit(), dispatch(), effect="once")
    story.when(report("unclear")).then("unknown", doubts=[1])
    story.when(dispatch()).then_nothing()

A step makes a command. Unless it says otherwise, it is about the action `r` of the capability
`refund`, whose terms are the other arguments of `given`. Time moves only by the step `later`.
"""

from pathlib import Path

import orjson

from counterfoil.ledger.bodies import body_key
from counterfoil.ledger.config import Config
from counterfoil.ledger.events import Fact
from counterfoil.ledger.evidence import Evidence
from counterfoil.ledger.handlers import Builds
from counterfoil.ledger.indexes import Range
from counterfoil.ledger.log import Snapshot, counter_field, parse_count
from counterfoil.ledger.units import SECOND, parse_time
from counterfoil.producers.admission import Submit
from counterfoil.producers.requests import Request
from counterfoil.producers.screening import screen
from counterfoil.projections import reports
from counterfoil.projections.action_queries import content
from counterfoil.projections.dispatch import Dispatch
from counterfoil.projections.memory import Memory
from counterfoil.projections.rounds import Decided
from counterfoil.projections.view import Board, NotLoaded, View, Wants

TENANT = "acme"
START = parse_time("2030-01-15T12:00:00Z")
TIMEOUT, GRACE = 30 * SECOND, 2 * SECOND
QUIET = TIMEOUT + GRACE  # How long after its dispatch an attempt can still take effect.
USD = 10**6  # Amounts are counted in millionths.
BUDGET = {"id": "cap", "limits": {"usd": 100}}
HELD, SPENT = "held:cap:all:usd", "spent:cap:all:usd"


def given(*steps, **terms):
    """Each step of the history must have had an effect."""
    story = Story(terms)
    for step in steps:
        story.after(step)
    return story


class Story:
    def __init__(self, terms):
        self.now = START
        self.memory = Memory()
        self.bodies = {}
        self.facts = []
        self._terms = {"handler": "builtins:dict", "cost": {"usd": "args.amount"}}
        self._sections = {"budgets": [BUDGET]}
        self.configure(**terms)

    def configure(self, **terms):
        """A key of the config itself, such as `budgets`, goes there and not to the capability."""
        for key, value in terms.items():
            (self._sections if key in ("budgets", "runs") else self._terms)[key] = value
        capabilities = [{"id": name, **self._terms} for name in ("refund", "payout")]
        self.config = Config.model_validate({"capabilities": capabilities, **self._sections})
        self.capability = self.config.by_id["refund"]

    def action(self, action_id="r"):
        return self.memory.state(f"action:{action_id}")

    def count(self, counter):
        (stored,) = self.memory.fields([counter_field(counter)]).values()
        return parse_count(stored)

    def after(self, *steps):
        for step in steps:
            if command := step(self):
                assert self._run(command).events, f"{command} was meant to change something."
        return self

    def when(self, step):
        return self._run(step(self))

    def _run(self, command):
        view, events = self._decide(command)
        seq = len(self.facts) + 1
        for type_, subject, actor, data, body in events:
            view.state(subject)
            digest = body.digest() if body else ""
            if body:
                self.bodies[body_key(digest)] = view._board.bodies[body_key(digest)] = body
            self.facts.append(Fact(type_, subject, actor, orjson.loads(orjson.dumps(data)), digest))
            self.memory.apply(len(self.facts), self.facts[-1])
            view.states[subject] = self.memory.state(subject)
        return Result(self, command, Decided(events, view, 0.0, seq))

    def _decide(self, command):
        """As the writer does, it loads only what the command asks for."""
        wants = Wants()
        command.wants(wants, self.now)
        while True:
            snapshot = Snapshot(
                self.now,
                len(self.facts),
                self.memory.fields({*wants.fields, *wants.guesses, *wants.counters}),
                {key: self.bodies.get(key) for key in wants.bodies},
                [self.memory.items(Range(*shelf, reverse=True)) for shelf in wants.shelves.items()],
            )
            view = View(Board(snapshot, wants.shelves, {}, guessed=False), self.now)
            try:
                return view, command.decide(view)
            except NotLoaded as missed:
                missed.want(wants)


class Result:
    def __init__(self, story, command, decided):
        self.story, self.command, self.decided = story, command, decided
        self.events = decided.events

    def then(self, types, **fields):
        """The events' types, without `action.`, and fields of the action afterwards."""
        assert [event.type.removeprefix("action.") for event in self.events] == types.split()
        if fields:
            action = self.story.memory.state(self.event.subject)
            assert {name: getattr(action, name) for name in fields} == fields
        return self

    def then_nothing(self):
        return self.then("")

    @property
    def event(self):
        """The first event of an action."""
        return next(event for event in self.events if event.subject.startswith("action:"))

    @property
    def body(self):
        return content(self.event.body)

    @property
    def answer(self):
        """What the caller of a submit is told."""
        return self.command.answer(TENANT, self.decided)


def later(microseconds):
    def step(story):
        story.now += microseconds

    return step


def configure(**terms):
    return lambda story: story.configure(**terms)


def erase(action_id="r"):
    def step(story):
        del story.bodies[story.action(action_id).request]

    return step


def submit(action_id="r", args=None, capability="refund", by="agent", **more):
    def step(story):
        request = Request(capability, {"amount": 10} if args is None else args, action_id, **more)
        screened = screen(request, TENANT, story.config, Builds(Path()))
        return Submit(screened, TENANT, story.config, by, b"people")

    return step


def dispatch(action_id="r", worker="w1", jitter=1):
    return lambda story: Dispatch(
        f"action:{action_id}", "", story.capability, worker, GRACE, jitter
    )


def report(says, action_id="r", attempt=None, ended=True, **evidence):
    """By default the latest attempt reports."""

    def step(story):
        number = attempt or story.action(action_id).attempts
        said = Evidence(says, **evidence)
        command = reports.Report(f"action:{action_id}", story.capability, number, said, "w1")
        if not ended:
            command.ended = False
        return command

    return step


def lose_lease(action_id="r", dispatched=None):
    return lambda story: reports.LoseLease(
        f"action:{action_id}", dispatched or story.action(action_id).dispatched_us, "sweeper"
    )


def expire(action_id="r"):
    return lambda story: reports.Expire(f"action:{action_id}", "sweeper")
