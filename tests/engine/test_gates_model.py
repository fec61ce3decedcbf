"""Random histories under all the gates together, from two writers that race on a real server."""

import asyncio
import random
from collections import Counter, defaultdict

import pytest

from counterfoil.ledger import Conflict, NotFound
from counterfoil.ledger.config.schema import Config
from counterfoil.ledger.events.evidence import Evidence
from counterfoil.ledger.formats.units import SECOND
from counterfoil.ledger.store.indexes import Range
from counterfoil.producers.actions import admission, decisions
from counterfoil.producers.actions.validation import validate
from counterfoil.producers.requests import Request
from counterfoil.projections.actions import reports
from counterfoil.projections.actions.indexes import Indexes
from counterfoil.projections.actions.state import FINAL
from counterfoil.projections.engine.rebuild import rebuild
from counterfoil.projections.gates import pause, waking
from counterfoil.projections.gates.dispatch import Dispatch
from counterfoil.projections.gates.pause_state import SUBJECT, PauseState, Scope
from counterfoil.projections.ledger import Ledger
from counterfoil.projections.queries.due import gate_fields, startable
from counterfoil.projections.queries.pages import load_states
from support.random_histories import clock_ahead, seeds_until

MINUTE = 60 * SECOND
TERMS = {
    "handler": "builtins:dict",
    "effect": "idempotent",
    "approval": "args.ask == true",
    "retry": {"backoff": 0},
    "timeout": "1ms",
}
FOR_EACH_KEY = {"limit": 2, "per": "1m", "key": "{args.to}"}
GATED = {
    "line": {"in_order": "{args.key}", "concurrency": 2},
    "keyed": {"rate": FOR_EACH_KEY, "circuit": {"failures": 3}},
    "paced": {"rate": {"limit": 3, "per": "1m"}},
    "all": {"in_order": "{args.key}", "rate": FOR_EACH_KEY, "start_within": "30m"},
}
CONFIG = Config.model_validate(
    {"capabilities": [{"id": name, **TERMS, **gates} for name, gates in GATED.items()]}
)
SCOPES = [Scope(), Scope("keyed"), Scope("", "r1"), Scope("a*", "r2")]
SAYS = ["happened"] * 5 + ["failed", "retry", "unclear"]
WANTED = {
    *(("action.woken", by) for by in ("pause", "order", "rate", "dependency")),
    *(("action.parked", by) for by in ("pause", "rate")),
    ("action.cancelled", "dependency_failed"),
}


class History:
    def __init__(self, ledgers, clock, seed):
        self.random = random.Random(seed)
        self.writers = [ledger.tenant(f"t{seed}") for ledger in ledgers]
        self.tenant, self.clock = self.writers[0], clock
        self.requests = {}
        self.states = {}

    async def step(self):
        """Each writer does several things at once, so they share commits and make others stale."""
        weights = {
            self.submit: 4,
            self.take_a_turn: 4,
            self.report: 5,
            self.decide: 3,
            self.pause_or_resume: 1,
            self.sweep: 1,
        }
        steps = self.random.choices(list(weights), weights.values(), k=6)
        await asyncio.gather(*(step(self.random.choice(self.writers)) for step in steps))
        self.clock[0] += self.random.choice([0, 0, 10 * SECOND, MINUTE])
        await self.check_that_every_parked_action_will_be_woken()

    def pick(self, wanted, most):
        found = [(subject, state) for subject, state in self.states.items() if wanted(state)]
        return self.random.sample(found, min(most, len(found)))

    async def submit(self, writer):
        choose, batch = self.random.choice, []
        for _ in range(self.random.randint(1, 4)):
            recent, action_id = list(self.requests)[-8:], f"a{len(self.requests)}"
            args = {"key": choose("kl"), "to": choose("xy"), "ask": self.random.random() < 0.1}
            request = self.requests[action_id] = Request(
                choose(list(GATED)),
                args,
                action_id,
                choose([None, None, "r1", "r2"]),
                not_before=choose([None] * 5 + ["2m"]),
                after=tuple(self.random.sample(recent, min(len(recent), choose([0, 0, 0, 1, 2])))),
            )
            batch.append(validate(request, writer.name, CONFIG, writer.ledger.builds))
        await admission.submit(writer, batch, "agent")

    async def take_a_turn(self, writer):
        """As a worker does, it tries only what the index lists as due."""
        for capability in self.random.sample(CONFIG.capabilities, len(GATED)):
            due = Range(Indexes.due(capability.id), 8)
            snapshot = await writer.read(gate_fields(capability), ranges=[due])
            await writer.run_all(
                Dispatch(f"action:{item.rest.partition(' ')[2]}", "", capability, "w", 0, 1)
                for item in startable(capability, snapshot, snapshot.ranges[0])
            )

    async def report(self, writer, says=SAYS, most=4):
        await writer.run_all(
            reports.Report(
                subject,
                CONFIG.by_id[s.capability],
                s.attempts,
                Evidence(self.random.choice(says)),
                "w",
            )
            for subject, s in self.pick(lambda state: state.in_attempt, most)
        )

    async def decide(self, writer, verbs=None, most=2):
        verbs = verbs or {
            "awaiting_approval": ["approve", "approve", "deny"],
            "queued": ["cancel"],
            "unknown": ["resolve"],
            "failed": ["retry"],
        }

        async def one(subject, state):
            verb = self.random.choice(verbs[state.status])
            more = {"outcome": "succeeded", "note": "Seen."} if verb == "resolve" else {}
            try:
                await decisions.apply(writer, decisions.Decision(verb, subject[7:], "ana", **more))
            except (Conflict, NotFound):
                return

        status = self.random.choice(list(verbs))
        await asyncio.gather(
            *(one(*found) for found in self.pick(lambda s: s.status == status, most))
        )

    async def pause_or_resume(self, writer):
        command = self.random.choice([pause.StartPause, pause.LiftPause, pause.LiftPause])
        await writer.run(command(self.random.choice(SCOPES), "ana", None))

    async def sweep(self, writer):
        (left,) = (await writer.read(ranges=[Range(Indexes.WAKING, 10)])).ranges
        expiring = self.pick(lambda state: state.expires_us, 100)
        await writer.run_all(
            [waking.WakeMore(item.rest, "w") for item in left]
            + [reports.Expire(subject, "w") for subject, _ in expiring]
        )

    async def check_that_every_parked_action_will_be_woken(self):
        self.states = await load_states(
            self.tenant, [SUBJECT, *(f"action:{i}" for i in self.requests)]
        )
        pauses = self.states.pop(SUBJECT, PauseState())
        lines, lanes = defaultdict(list), defaultdict(set)
        for state in (state for state in self.states.values() if state.status not in FINAL):
            lines[state.line].append((state.place, state.behind))
            lanes[state.pace].add(state.lane)
            assert state.paused_by in ("", *pauses.pauses, *pauses.clearing)
            assert all(self.states[f"action:{id_}"].awaited for id_ in state.waits_for)
            assert state.lane != "awake" or state.ready_us
        for places in (sorted(places) for line, places in lines.items() if line):
            assert [behind for _, behind in places] == [0] + [1] * (len(places) - 1)
        assert all("awake" in lane for lane in lanes.values() if "asleep" in lane)

    async def finish(self):
        """With no pause left and people who answer, everything comes to an end."""
        await self.tenant.run_all(pause.LiftPause(scope, "ana", None) for scope in SCOPES)
        for _ in range(len(self.requests) * 3):
            await self.check_that_every_parked_action_will_be_woken()
            if all(state.status in FINAL for state in self.states.values()):
                return
            await self.report(self.tenant, ["happened"], 100)
            await self.decide(
                self.tenant, {"awaiting_approval": ["approve"], "unknown": ["resolve"]}, 100
            )
            await self.sweep(self.tenant)
            await self.take_a_turn(self.tenant)
            self.clock[0] += MINUTE + SECOND
        pytest.fail(f"These wait for ever: {self.pick(lambda s: s.status not in FINAL, 5)}")

    async def check_the_log(self):
        """It goes by the requests and the events alone, and not by any state."""
        lines, starts, paused, succeeded, due_us = (
            defaultdict(list),
            defaultdict(list),
            {},
            set(),
            {},
        )
        seen = Counter()
        for entry in await self.tenant.log.entries(0, 100_000):
            type_, subject, _, data, _ = entry.fact
            seen[type_, data.get("by") or data.get("reason")] += 1
            if type_ == "pause.started":
                paused[data["id"]] = Scope(data.get("capability", ""), data.get("run", ""))
            elif type_ == "pause.lifted":
                del paused[data["id"]]
            if not (request := self.requests.get(subject[7:])):
                continue
            capability = CONFIG.by_id[request.capability]
            line = lines[capability.id, request.args["key"]]
            if type_ == "action.admitted":
                due_us[subject] = data["time"] + (2 * MINUTE if request.not_before else 0)
            if type_ in ("action.admitted", "action.retried"):
                line.append(subject)
            elif type_ in ("action.succeeded", "action.failed", "action.cancelled"):
                line.remove(subject)
                succeeded |= {request.action_id} if type_ == "action.succeeded" else set()
            elif type_ == "action.dispatched":
                assert not capability.in_order or line[0] == subject
                assert succeeded >= set(request.after) and data["time"] >= due_us[subject]
                assert not any(s.covers(capability.id, request.run, "") for s in paused.values())
                if rate := capability.rate:
                    times = starts[capability.id, rate.key and request.args["to"]]
                    times.append(data["time"])
                    assert sum(time >= data["time"] - MINUTE for time in times) <= rate.limit
        return seen


async def histories(server, clock):
    ledgers, seen = [await Ledger.open(CONFIG, server.url) for _ in range(2)], Counter()
    for seed in seeds_until(seen, WANTED, at_least=6):
        history = History(ledgers, clock, seed)
        for _ in range(25):
            await history.step()
        assert (await rebuild(history.tenant.log, check=True)).differences == [], f"seed {seed}"
        await history.finish()
        seen += await history.check_the_log()
    for ledger in ledgers:
        await ledger.close()
    return seen


def test_no_gate_is_passed_and_nothing_waits_for_ever(server, monkeypatch):
    server.redis.config_set("appendonly", "no")
    for module in (pause, waking):  # So that commits often leave some waking to the workers.
        monkeypatch.setattr(module, "WAKE_PAGE", 1)
    assert asyncio.run(histories(server, clock_ahead(monkeypatch))).keys() >= WANTED


def submitting(action_id, capability="line", **more):
    request = Request(capability, {"key": "k", "to": "x", "ask": False}, action_id, **more)

    def submit(writer):
        validated = validate(request, writer.name, CONFIG, writer.ledger.builds)
        return admission.submit(writer, [validated], "agent")

    return submit


def cancelling(action_id):
    return lambda writer: decisions.apply(writer, decisions.Decision("cancel", action_id, "ana"))


def dispatching(action_id, capability):
    command = Dispatch(f"action:{action_id}", "", CONFIG.by_id[capability], "w", 0, 1)
    return lambda writer: writer.run(command)


def pausing(command):
    return lambda writer: writer.run(command(Scope(), "ana", None))


KEYED = [submitting("a", "keyed"), submitting("b", "keyed"), dispatching("a", "keyed")]
RACES = {
    "a line's end and an admission": ([submitting("a")], cancelling("a"), submitting("z")),
    "two admissions to a line": ([], submitting("a"), submitting("z")),
    "a key's last dispatch and an admission": (KEYED, cancelling("b"), submitting("z", "keyed")),
    "a dependency's end and a second dependant": (
        [submitting("a", "paced"), submitting("b", "paced", after=("a",))],
        cancelling("a"),
        submitting("z", "paced", after=("a",)),
    ),
    "a resume and a worker that parks": (
        [submitting("z"), pausing(pause.StartPause)],
        pausing(pause.LiftPause),
        dispatching("z", "line"),
    ),
}


@pytest.mark.parametrize("turn", [1, -1], ids=["first is overtaken", "second is overtaken"])
@pytest.mark.parametrize("race", RACES)
def test_no_action_is_forgotten_when_a_commit_is_overtaken(server, race, turn):
    earlier, *rivals = RACES[race]
    slow, quick = rivals[::turn]

    async def run():
        ledgers = [await Ledger.open(CONFIG, server.url) for _ in range(2)]
        history = History(ledgers, [0], 0)
        one, other = history.writers
        for step in (submitting("warm-up", "paced"), *earlier):
            await step(one)

        async def overtaken(batch):
            del one.log.commit
            await quick(other)
            return await one.log.commit(batch)

        one.log.commit = overtaken
        await slow(one)
        history.requests = dict.fromkeys("abz")
        await history.check_that_every_parked_action_will_be_woken()
        assert "action:z" in history.states and "commit" not in vars(one.log)
        for ledger in ledgers:
            await ledger.close()

    asyncio.run(run())
