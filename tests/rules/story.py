"""Given, when, then, for the rules: real commands on states in memory, with no store or clock.

    story = given(submit(), dispatch(), effect="once")
    story.when(report("unclear")).then("unknown", doubts=[1])
    story.when(dispatch()).then_nothing()

The steps are in `steps.py`. Unless one says otherwise, it is about the action `r` of the capability
`refund`, whose terms are the other arguments of `given`. Time moves only by the step `later`.
"""

import orjson
import pytest

from counterfoil.ledger.config.schema import Config
from counterfoil.ledger.errors import Conflict
from counterfoil.ledger.events.bodies import body_key
from counterfoil.ledger.events.envelope import Entry
from counterfoil.ledger.formats.units import SECOND, parse_time
from counterfoil.ledger.store.log import Snapshot, counter_field, parse_count
from counterfoil.projections import kinds
from counterfoil.projections.engine.memory import Memory
from counterfoil.projections.engine.rounds import Decided
from counterfoil.projections.queries.actions import content

TENANT = "acme"
START = parse_time("2030-01-15T12:00:00Z")
TIMEOUT, GRACE = 30 * SECOND, 2 * SECOND
QUIET = TIMEOUT + GRACE  # How long after its dispatch an attempt can still take effect.
USD = 10**6  # Amounts are counted in millionths.
BUDGET = {"id": "cap", "limits": {"usd": 100}}
HELD, SPENT = "held:cap:all:usd", "spent:cap:all:usd"
# A cost in all of these dimensions marks an action as a model call, whose usage is metered.
METERS = (
    "tokens",
    "input_tokens",
    "fresh_input_tokens",
    "cache_read_tokens",
    "output_tokens",
    "turns",
)


def given(*steps, **terms):
    """Each step of the history must have had an effect."""
    story = Story(terms)
    for step in steps:
        story.after(step)
    return story


class Story:
    def __init__(self, terms):
        self.now = START
        self.memory = Memory(b"people")
        self.bodies = {}
        self.entries = []
        self._latest = {}
        self._terms = {"handler": "builtins:dict", "cost": {"usd": "args.amount"}}
        self._sections = {"budgets": [BUDGET]}
        self.configure(**terms)

    def configure(self, **terms):
        """A key of the config itself, such as `budgets`, goes there and not to the capability."""
        for key, value in terms.items():
            (self._sections if key in ("budgets", "runs", "rules") else self._terms)[key] = value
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
            if result := step(self):
                assert result.events, "A step of the history changed nothing."
        return self

    def when(self, step):
        return step(self)

    def turns_down(self, step, match, error=Conflict):
        before = len(self.entries)
        with pytest.raises(error, match=match) as raised:
            step(self)
        assert len(self.entries) == before
        return raised.value

    def revision(self, action_id="r"):
        return self._latest[f"action:{action_id}"]

    def run(self, command):
        """Decides the command, and applies its events as a commit would."""
        events, view = self.memory.decide(command, self.now, self.bodies.get, "digest")
        first = len(self.entries) + 1
        for seq, event in enumerate(events, first):
            fact = event.fact()._replace(data=orjson.loads(orjson.dumps(event.data)))
            subject, key = fact.subject, body_key(fact.body_digest)
            if event.body:
                self.bodies[key] = view._round.bodies[key] = event.body
            kinds.evolve_if_legal(self.memory.state(subject), fact)
            self.entries.append(Entry(seq, self.now, self._latest.get(subject, 0), fact))
            self._latest[subject] = seq
            self.memory.apply(seq, fact)
            view.states[subject] = self.memory.state(subject)
        return Decided(events, view, 0.0, first)

    def snapshot(self, fields, bodies=(), ranges=()):
        return Snapshot(
            self.now,
            len(self.entries),
            self.memory.fields(fields),
            {key: self.bodies.get(key) for key in bodies},
            list(map(self.memory.items, ranges)),
        )


class Result:
    def __init__(self, story, decided, answer=None):
        """`answer` is the record that the caller of a submit or a decision gets."""
        self.story, self.decided, self.answer = story, decided, answer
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
