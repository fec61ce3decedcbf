"""A rewind must give what a replay gives, at every position, while the log goes on growing."""

import itertools
import random

from counterfoil.ledger.store.indexes import Range
from counterfoil.projections.actions.indexes import Indexes
from counterfoil.projections.actions.state import STATUSES
from counterfoil.projections.engine import rewind
from counterfoil.projections.queries.past import Past
from support.api import Api

INDEXES = [*map(Indexes.status, STATUSES), Indexes.run("r"), Indexes.due("pay")]
RANGES = [
    Range(index, limit, reverse=reverse)
    for index in INDEXES
    for limit in (1, 3, 1_000)
    for reverse in (False, True)
]
FIELDS = [*(f"action:{n}" for n in range(60)), "run:r", "+held:b:all:usd", "+spent:b:all:usd"]


def test_a_rewind_equals_a_replay_while_events_keep_coming(project, monkeypatch):
    monkeypatch.setattr(rewind, "_SLACK", 1)
    monkeypatch.setattr(rewind, "_STEP", 7)
    project.handlers("def pay(args): pass")
    project.configure(
        {
            "id": "pay",
            "handler": "handlers:pay",
            "approval": "args.n > 4",
            "cost": {"usd": "args.n"},
        },
        budgets=[{"id": "b", "limits": {"usd": 10_000}}],
    )
    api, client, chance, ids = Api(project), project.client(), random.Random(1), itertools.count()
    tenant, waiting = api.ledger.tenant("default"), []

    def go_on():
        for _ in range(3):
            args = {"n": chance.randrange(-1, 10)}
            action = client.submit("pay", args, action_id=str(next(ids)), run="r")
            waiting.extend([action.action_id] * (action.status == "awaiting_approval"))
        if waiting:
            decide = chance.choice([client.approve, client.deny])
            decide(waiting.pop(chance.randrange(len(waiting))), by="ops")

    def counted(fields):
        return {name: value for name, value in fields.items() if value not in (None, b"0 0")}

    async def seen(past):
        snapshot = await past.read(FIELDS, (), RANGES)
        return counted(snapshot.fields), snapshot.ranges, await past.sizes(RANGES)

    for _ in range(5):
        go_on()
    project.worker()
    for seq in range(api.head(), -1, -1):
        replayed = api.run(seen(Past(tenant, seq, 0, recent=False)))
        api.ledger.last_past.clear()
        rewound = Past(tenant, seq, 0, recent=True)
        assert api.run(seen(rewound)) == replayed, seq
        go_on()
        assert api.run(seen(rewound)) == replayed, seq
        assert [type(kept) for kept in api.ledger.last_past.values()] == [rewind.Rewind]
