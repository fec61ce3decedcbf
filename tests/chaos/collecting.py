"""After the run: the product's side of each tenant's record, taken as an auditor would take it."""

import base64
from collections import Counter
from datetime import datetime

import orjson
from audit import independent_verifier

from chaos.record import Record


async def completed(stage, tenant):
    record, export = stage.records[tenant], stage.folder / f"export-{tenant}"

    async def audit(name, *more):
        done = await stage.fleet.command(*name.split(), *more, "--tenant", tenant)
        if done.code:
            record.audits[name] = f"exit {done.code}. {done.out.read_text()} {done.err.read_text()}"
        return done.result or {}

    await audit("rebuild --check")
    await audit("seal")
    key = (await audit("verify")).get("key")
    await audit("export", export)
    if not (export / "manifest.json").exists():
        return Record(audits=record.audits)  # Nothing else can be judged.
    await audit("verify --key", key, export)
    try:
        _verify_by_the_format(export, key)
    except SystemExit as complaint:
        record.audits["the independent verifier"] = str(complaint)

    client = stage.client(tenant)
    record.statuses = {action.action_id: action.status async for action in client.actions()}
    for name in ("total", "scarce"):
        budget = await client.budget(name)
        record.balances[name] = budget.held.get("usd", 0), budget.spent.get("usd", 0)
    bodies = {line["seq"]: line["body"] for line in _lines(export / "bodies.jsonl")}
    for event in _lines(export / "events.jsonl"):
        at = datetime.fromisoformat(event["at"]).timestamp()
        record.events.append(event | {"at": at, "body": bodies.get(event["seq"])})
    return record


def _verify_by_the_format(export, key):
    """The last checkpoint only: that verifier hashes the whole log again for each one."""
    *_, last = _lines(export / "checkpoints.jsonl")
    root = independent_verifier.root(independent_verifier.lines(export / "events.jsonl"))
    independent_verifier.require(base64.b64decode(last["note"].split("\n")[2]) == root, "root")
    independent_verifier.follow([(last["note"], last["key"])], key)


def _lines(path):
    with path.open("rb") as lines:
        yield from map(orjson.loads, lines)


def census(record):
    """What the load held, so that a pass cannot come from a path that was never taken."""
    counts = Counter(events=len(record.events), actions=len(record.statuses))
    counts["requests at the receiver"] = len(record.arrivals)
    counts["effects at the receiver"] = sum(bool(each.receipt) for each in record.arrivals)
    counts.update(f"ended {status}" for status in record.statuses.values())
    counts.update(f"webhooks {payload['type']}" for payload in record.webhooks)
    counts.update(f"forwards at {each.destination}" for each in record.deliveries)
    counts["pauses"] = len(record.pauses)
    counts.update(f"answers to {ack.verb}" for ack in record.acks)
    for event in record.events:
        what, data = event["type"].removeprefix("action."), event["data"]
        if what == "admitted":
            counts[f"admitted with effect {data['effect']}"] += 1
            gates = ("behind", "not_before", "waits_for", "approvers")
            counts.update(f"admitted with {name}" for name in gates if data.get(name))
        elif what == "amended":
            counts[f"amended by {data['via']}"] += 1
        elif what in ("parked", "woken"):
            counts[f"{what} by {data['by']}"] += 1
        elif what in ("succeeded", "failed", "requeued"):
            counts[f"{what} by {data['origin']}"] += 1
        elif what in ("refused", "cancelled", "unknown"):
            counts[f"{what} as {data.get('reason')}"] += 1
        elif what in ("approved", "approval_counted", "retried", "circuit.opened"):
            counts[what] += 1
    return counts
