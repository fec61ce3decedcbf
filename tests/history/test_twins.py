"""A ledger that evicts at random always answers as one that never evicts does."""

import asyncio
import json
import random
from collections import Counter

import pytest

from counterfoil import AsyncClient, CounterfoilError
from counterfoil.ledger.events.evidence import Evidence
from counterfoil.producers.audit.erasure import erase
from counterfoil.projections.actions.reports import Report
from counterfoil.projections.gates.dispatch import Dispatch
from counterfoil.projections.history import past
from counterfoil.projections.history.copier import copy
from counterfoil.projections.history.rebuild import rebuild
from counterfoil.projections.queries.actions import count_by_status
from counterfoil.projections.queries.past import as_of
from support.signing import SECRET, URL, signed

CAPABILITIES = [
    {"id": "pay", "approval": "args.amount == 7", "retry": {"attempts": 2, "backoff": 0}},
    {"id": "read", "effect": "none", "cache": {"ttl": "1h"}, "retry": {"backoff": 0}},
]
CONFIG = {
    "capabilities": [
        {"handler": "builtins:dict", "cost": {"usd": "args.amount"}} | c for c in CAPABILITIES
    ],
    "budgets": [{"id": "all", "limits": {"usd": 150}}],
    "runs": {"limits": {"usd": 25}, "loops": {"repeats": 2}, "watchdog": {"actions": 3}},
}
SOURCE = {"id": "calls", "provider": "retell", "secrets": [SECRET]}
IDS, RUNS = [f"a{number}" for number in range(24)], [None, "r", "r:2", "s", "t"]
# Times, salts and seqs differ between any two ledgers.
UNSTEADY = {"tenant", "digest", "revision", "idempotency_key", "config_digest", "wall_seconds"}


def steady(value):
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json")
    if isinstance(value, list):
        return list(map(steady, value))
    if isinstance(value, dict):
        return {
            k: steady(v) for k, v in value.items() if k not in UNSTEADY and not k.endswith("_at")
        }
    return value


async def submit(client, pick):
    def request():
        number = pick(range(len(IDS)))
        return {
            "capability": "read" if number % 4 == 0 else "pay",
            "action_id": IDS[number],
            "args": {"amount": pick([7 if number % 5 == 1 else 3] * 9 + [4])},
            "run": RUNS[number % len(RUNS)],
            "about": f"person-{number % 7}",
        }

    # Within a batch, the order of admission depends on what had to be loaded.
    return [await client.submit(**request()) for _ in range(3)]


async def attempt(client, pick):
    tenant, says = (
        await client._open(),
        pick(["happened"] * 3 + ["failed", "failed", "retry", "unclear"]),
    )
    queued = [action async for action in client.actions(status="queued")]
    for action in queued[:2]:
        subject, capability = f"action:{action.action_id}", tenant.config.by_id[action.capability]
        await tenant.run(Dispatch(subject, "", capability, "w", 0, 1))
        evidence = Evidence(says, receipt_id="re", output={"n": 1}, usage={"turns": 10**6})
        await tenant.run(Report(subject, capability, action.attempts + 1, evidence, "w"))


async def decide(client, pick):
    status, verb = pick(
        [("failed", "retry"), ("awaiting_approval", "approve"), ("queued", "cancel")]
    )
    ids = [action.action_id async for action in client.actions(status=status)]
    return await getattr(client, verb)(pick(ids or IDS), by="ana")


async def webhook(client, pick):
    event = pick(["call_started", "call_ended", "call_analyzed"])
    body = json.dumps({"event": event, "call": {"call_id": pick("xyz")}}).encode()
    return await client.receive("calls", url=URL, headers=signed("retell", SECRET, body), body=body)


async def report_usage(client, pick):
    return await client.report_usage(pick(RUNS[1:]), {"output_tokens": 5}, report_id=pick("uvw"))


async def forget(client, pick):
    return sorted(await erase(await client._open(), "person", f"person-{pick(range(40))}", "ops"))


async def read(client, pick):
    lists = [client.actions(), client.actions(run=pick(RUNS[1:])), client.calls(), client.runs()]
    found = [[record async for record in each] for each in (*lists, client.budgets())]
    return [*found, await count_by_status(await client._open())]


async def as_it_stands(client, **at):
    lists = [client.actions(**at), client.actions(status="queued,failed", **at), client.calls(**at)]
    lists += [client.runs(**at), client.budgets(**at)]
    found = [[record async for record in each] for each in lists]
    counts = await count_by_status(await as_of(await client._open(), at.get("at")))
    # An erasure reaches into the past too.
    return without({"args", "detail", "receipt", "warnings"}, steady([*found, counts]))


def without(names, value):
    if isinstance(value, dict):
        return {name: without(names, item) for name, item in value.items() if name not in names}
    return [without(names, item) for item in value] if isinstance(value, list) else value


async def answer(step, client, seed):
    try:
        return steady(await step(client, random.Random(seed).choice))
    except CounterfoilError as error:
        return repr(error)


async def live_twice(folder, url, history_url, seed):
    chance, seen = random.Random(seed), Counter()
    for name, store in (("plain", {}), ("evicts", {"history": history_url})):
        own = {"store": store, "sources": [SOURCE | {"tenant": name}]}
        (folder / f"{name}.yaml").write_text(json.dumps(CONFIG | own))
    async with (
        AsyncClient(folder / "plain.yaml", url, "plain") as plain,
        AsyncClient(folder / "evicts.yaml", url, "evicts") as evicts,
        AsyncClient(folder / "evicts.yaml", url, "evicts") as elsewhere,
    ):
        upkeep = await elsewhere._open()
        steps = [submit, submit, attempt, attempt, decide, webhook, report_usage, forget, read]
        moments = {}
        for number in range(150):
            if number % 50 == 30:
                moments[await upkeep.head()] = await as_it_stands(evicts)
            if number % 20 == 19 and moments:  # The last one that was read is kept, and caught up.
                assert await as_it_stands(evicts, at=min(moments)) == moments[min(moments)]
            step, own_seed = chance.choice(steps), chance.random()
            expected = await answer(step, plain, own_seed)
            assert await answer(step, evicts, own_seed) == expected, (number, step.__name__)
            match chance.choice(
                ["copy", "evict", "evict some", "evict some", "lose", *["wait"] * 5]
            ):
                case "copy":
                    await copy(upkeep.log)
                case "evict":
                    seen["evicted"] += (await upkeep.copy_and_evict(2**62)).subjects
                case "evict some":
                    after = max(0, await upkeep.head() - chance.randrange(1, 30))
                    for entry in await upkeep.log.entries(after, 1):
                        await upkeep.copy_and_evict(entry.at_us)
                case "lose" if number % 3 == 0:
                    await upkeep.log.connection.call("DEL", upkeep.log.keys.state)
        assert await answer(read, evicts, 0) == await answer(read, plain, 0)
        for seq, then in moments.items():
            assert await as_it_stands(evicts, at=seq) == then
        assert (await rebuild(upkeep.log, check=True)).differences == []
    assert seen["evicted"] > 15


@pytest.mark.parametrize(
    ("database", "seed"),
    [
        ("sqlite", 0),
        ("postgres", 1),
        pytest.param("sqlite", 1, marks=pytest.mark.sweep),
        pytest.param("postgres", 0, marks=pytest.mark.sweep),
    ],
)
def test_a_ledger_that_evicts_at_random_answers_as_one_that_never_does(
    tmp_path, server, any_history, database, seed, monkeypatch
):
    monkeypatch.setattr(past, "_SPAN", 16)
    asyncio.run(live_twice(tmp_path, server.url, any_history(database), seed))
