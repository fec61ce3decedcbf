"""Random histories on a real server: the promises hold, and live state equals rebuilt state."""

import asyncio
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

from counterfoil.ledger import Conflict, NotFound
from counterfoil.ledger.config.schema import Config
from counterfoil.ledger.events.catalogue import TYPES
from counterfoil.ledger.events.evidence import Evidence
from counterfoil.ledger.store.log import parse_count
from counterfoil.producers.actions import admission, decisions
from counterfoil.producers.actions.validation import validate
from counterfoil.producers.requests import Request
from counterfoil.projections.actions import reports
from counterfoil.projections.actions.state import FINAL
from counterfoil.projections.engine.rebuild import rebuild
from counterfoil.projections.gates.dispatch import Dispatch
from counterfoil.projections.ledger import Ledger
from counterfoil.projections.queries.pages import load_states
from support.random_histories import clock_ahead, seeds_until

TERMS = {
    "handler": "builtins:dict",
    "cost": {"usd": "args.amount"},
    "approval": "args.amount == 7",
    "approval_ttl": "1h",
    "start_within": "2h",
    "settle_within": "1h",
    "concurrency": 2,
    "circuit": {"failures": 2},
    "retry": {"backoff": 0},
    "reconcile": {"handler": "builtins:dict"},
}
CONFIG = Config.model_validate(
    {
        "capabilities": [
            {"id": effect, "effect": effect, "approvers": approvers, **TERMS}
            for effect, approvers in (("none", 1), ("idempotent", 2), ("once", 2))
        ],
        "budgets": [{"id": "b", "limits": {"usd": 25}, "per": "hour"}],
    }
)
NEXT = {
    None: {"refused", "awaiting_approval", "queued"},
    "refused": {"awaiting_approval", "queued"},
    "awaiting_approval": {"queued", "cancelled"},
    "queued": {"running", "cancelled", "succeeded"},
    "running": {"succeeded", "failed", "unknown", "queued"},
    "unknown": {"succeeded", "failed", "running", "queued"},
    "failed": {"queued", "awaiting_approval"},
}
USD = 1_000_000
IDS = [f"{effect}-{n}" for effect in CONFIG.by_id for n in (1, 2, 3)]
SAYS = ["unclear", "unclear", "retry", "failed", "accepted", "happened"]
APPLIES_TO = {"approve": "awaiting_approval", "retry": "failed", "failed": "unknown"}
WANTED = {name for name in TYPES if name.startswith(("action.", "circuit."))} - {
    f"action.{name}" for name in ("contradicted", "parked", "woken", "awaited", "dependants_woken")
}


class History:
    def __init__(self, run, ledger, server, clock, seed):
        self.random = random.Random(seed)
        self.run, self.server, self.clock = run, server, clock
        self.tenant = ledger.tenant(f"t{seed}")
        self.states = {}
        self.unreported = []  # Attempts whose workers may yet speak.
        self.in_doubt = set()  # Attempts that may have happened, as far as anyone has said.
        self.on_its_way_until = {}  # For each attempt that the receiver has not answered.
        self.retries = Counter()
        self.amounts = {}  # Of the admitted actions.
        self.happened_after_all = {}  # Each amount is spent once, until its action is retried.

    def commit(self, *commands):
        return self.run(self.tenant.run_all(commands))

    def step(self):
        weights = {
            self.submit: 2,
            self.two_workers_dispatch: 4,
            self.an_attempt_reports: 4,
            self.a_lease_is_lost: 1,
            self.reconcile_looks: 2,
            self.a_person_decides: 4,
            self.time_passes_and_sweeps_run: 2,
        }
        self.random.choices(list(weights), weights.values())[0]()

    def pick(self, wanted):
        found = [(name, state) for name, state in self.states.items() if wanted(state)]
        return self.random.choice(found) if found else (None, None)

    def cleared(self, subject):
        """Someone's "it did not happen" has counted, which it must not while a request can land."""
        now_us = self.run(self.tenant.read()).now_us
        if self.states[subject].effect != "none":
            for attempt in (attempt for attempt in self.in_doubt if attempt[0] == subject):
                assert now_us >= self.on_its_way_until.get(attempt, 0)
        self.in_doubt = {attempt for attempt in self.in_doubt if attempt[0] != subject}

    def submit(self):
        batch = [(id_, self.random.choice([5, 7, 10])) for id_ in self.random.choices(IDS, k=4)]
        requests = [Request(id_.partition("-")[0], {"amount": usd}, id_) for id_, usd in batch]
        validated = [
            validate(r, self.tenant.name, CONFIG, self.tenant.ledger.builds) for r in requests
        ]
        for answer in self.run(admission.submit(self.tenant, validated, "agent")):
            if answer.status != "refused":
                self.amounts[f"action:{answer.action_id}"] = answer.args["amount"]

    def two_workers_dispatch(self):
        commands = [
            Dispatch(subject, "", CONFIG.by_id[state.capability], worker, 1_000, 1)
            for subject, state in self.states.items()
            for worker in ("w1", "w2")
        ]
        for decided in self.commit(*commands):
            for event in (e for e in decided.events if e.type == "action.dispatched"):
                if event.subject.startswith("action:once"):
                    assert not [a for a in self.in_doubt if a[0] == event.subject]
                self.unreported.append((event.subject, event.data["attempt"]))
                self.in_doubt.add(self.unreported[-1])
                self.on_its_way_until[self.unreported[-1]] = event.data["deadline"] + 1_000

    def an_attempt_reports(self):
        says = self.random.choice(SAYS)
        if self.unreported:
            subject, attempt = self.unreported.pop(self.random.randrange(len(self.unreported)))
            capability = CONFIG.by_id[self.states[subject].capability]
            # A millionth more than was held raises the hold, and leaves sums right to the dollar.
            in_doubt = says == "unclear" and capability.effect != "none"
            usage = {"usd": self.amounts[subject] * USD + 1} if in_doubt else {}
            evidence = Evidence(says, usage=usage)
            self.commit(reports.Report(subject, capability, attempt, evidence, "w1"))
            if says == "happened" and self.states[subject].status in ("failed", "cancelled"):
                self.happened_after_all[subject, self.retries[subject]] = self.amounts[subject]
            if says == "accepted":
                del self.on_its_way_until[subject, attempt]
            if says in ("failed", "retry"):
                self.in_doubt.discard((subject, attempt))

    def a_lease_is_lost(self):
        subject, state = self.pick(lambda state: state.in_attempt)
        if subject:
            self.commit(reports.LoseLease(subject, state.dispatched_us, "w2"))

    def reconcile_looks(self):
        says = self.random.choice(SAYS)
        subject, state = self.pick(lambda state: state.unsettled_us)
        if subject:
            policy = CONFIG.by_id[state.capability].reconcile
            (began,) = self.commit(reports.BeginLookUp(subject, policy, "w2"))
            now_us = began.view.now_us
            report = reports.ReportLookUp(
                subject, Evidence(says), "w2", state.attempts, now_us, False
            )
            if self.commit(report)[0].events and says != "happened":
                self.cleared(subject)

    def a_person_decides(self):
        verb = self.random.choice(["approve", "deny", "cancel", "retry", "succeeded", "failed"])
        subject, _ = self.pick(lambda state: state.status == APPLIES_TO.get(verb))
        if not subject or self.random.random() < 0.3:  # People also decide on the wrong action.
            subject, _ = self.pick(lambda state: state.status != "succeeded")
        more = {"outcome": verb, "note": "n"} if verb in FINAL else {}
        action_id = (subject or "").removeprefix("action:")
        by = self.random.choice(["ana", "bob"])
        decision = decisions.Decision("resolve" if more else verb, action_id, by, **more)
        # The sums below would not know which amount a late receipt for earlier args is about.
        may_amend = verb in ("approve", "retry") and subject not in dict(self.unreported)
        if may_amend and (amount := self.random.choice([None, None, 5, 7, 10])):
            decision = replace(decision, args={"amount": amount})
        if verb == "retry" and self.retries.total() % 2:
            decision = replace(decision, new_key=True)
        with suppress(Conflict, NotFound):
            self.amounts[subject] = self.run(decisions.apply(self.tenant, decision)).args["amount"]
            self.retries[subject] += verb == "retry"
            if verb == "failed":
                self.cleared(subject)

    def time_passes_and_sweeps_run(self):
        minutes = self.random.choice([1, 1, 1, 61])
        self.clock[0] += minutes * 60_000_000
        self.commit(*(reports.Expire(subject, "w2") for subject in self.states))

    def check_the_promises(self):
        before = self.states
        self.states = self.run(load_states(self.tenant, [f"action:{id_}" for id_ in IDS]))
        for subject, state in self.states.items():
            old = before[subject].status if subject in before else None
            assert state.status == old or state.status in NEXT.get(old, ())
            if state.status in ("failed", "cancelled") and state.effect != "none":
                assert not [attempt for attempt in self.in_doubt if attempt[0] == subject]
        stored = self.server.redis.hgetall(self.tenant.log.keys.state).items()
        counts = {k.decode()[1:]: parse_count(v) for k, v in stored if k.startswith(b"+")}
        late = sum(self.happened_after_all.values())  # That is spent even past the limit.
        for name, count in counts.items():
            kind, _, line = name.partition(":")
            if kind == "held":
                assert count == sum(state.holds.get(line, 0) for state in self.states.values())
                assert (count + counts.get(f"spent:{line}", 0)) // USD <= 25 + late
            elif kind == "running":
                assert count == sum(
                    s.in_attempt and s.capability == line for s in self.states.values()
                )
        spent = sum(count for name, count in counts.items() if name.startswith("spent"))
        succeeded = [name for name, state in self.states.items() if state.status == "succeeded"]
        assert spent // USD == sum(self.amounts[name] for name in succeeded) + late


@pytest.mark.parametrize("seeds", [12, pytest.param(30, marks=pytest.mark.sweep)])
def test_live_state_equals_rebuilt_state_after_any_history(server, monkeypatch, seeds):
    monkeypatch.setattr("counterfoil.projections.engine.rebuild._STEP", 7)
    clock, seen = clock_ahead(monkeypatch), set()
    with asyncio.Runner() as runner:
        ledger = runner.run(Ledger.open(CONFIG, server.url))
        for seed in seeds_until(seen, WANTED, at_least=seeds):
            history = History(runner.run, ledger, server, clock, seed)
            for _ in range(120):
                history.step()
                history.check_the_promises()
            rebuilt = runner.run(rebuild(history.tenant.log, check=True))
            assert rebuilt.differences == [], f"seed {seed}"
            entries = runner.run(history.tenant.log.entries(0, 100_000))
            seen |= {entry.fact.type for entry in entries}
        runner.run(ledger.close())
    assert seen >= WANTED
