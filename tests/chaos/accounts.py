"""The checker's own bookkeeping: what was asked for and what the receiver charged, by budget."""

from collections import Counter
from datetime import UTC, datetime

_MILLION = 10**6
_HOLDS_FROM = {"action.admitted": "time", "action.retried": "due"}
_ENDS = {"action.succeeded", "action.failed", "action.cancelled"}


def _lines(record, capability, at, decided_us):
    """The lines that cover it, with the limits of the newest config, which are the highest."""
    budgets = next(budgets for since, budgets in reversed(record.budgets) if since <= at)
    minute = datetime.fromtimestamp(decided_us // _MILLION, UTC).strftime("%Y-%m-%dT%H%M%z")
    return {
        f"{budget['id']}:{minute if 'per' in budget else 'all'}:usd": budget["limits"]["usd"]
        for budget in budgets
        if capability in budget["capabilities"]
    }


def violations(record):
    charged = {arrival.receipt: arrival.charged for arrival in record.arrivals if arrival.receipt}
    held, spent, logged = Counter(), Counter(), Counter()
    requests, holds, released = {}, {}, {}
    for event in record.events:
        type_, subject, data = event["type"], event["subject"], event["data"]
        logged.update(data.get("counts", {}))
        if type_ == "action.admitted":
            requests[subject] = data["capability"], event["body"]["args"].get("amount", 0)
        if type_ in _HOLDS_FROM:
            capability, amount = requests[subject]
            holds[subject] = _lines(record, capability, event["at"], data[_HOLDS_FROM[type_]])
            for line, limit in holds[subject].items():
                held[line] += amount
                if (used := held[line] + spent[line]) > limit:
                    yield "overdrawn", f"{line}: event {event['seq']} takes it to {used} of {limit}"
        elif type_ in _ENDS:
            for line in holds.pop(subject, ()):
                held[line] -= requests[subject][1]
                if type_ == "action.succeeded":
                    spent[line] += charged.get(data.get("receipt"), 0)
            released[subject] = data.get("lines", ())
        elif type_ == "action.contradicted" and data.get("says") == "happened":
            # A retry that a loss took can have had an effect, of which a webhook tells later.
            for line in released.pop(subject, ()):
                spent[line] += charged.get(data.get("receipt"), 0)

    expected = Counter()
    for kind, amounts in (("held", held), ("spent", spent)):
        expected.update({f"{kind}:{line}": amount * _MILLION for line, amount in amounts.items()})
    for name in sorted({*expected, *logged}):  # Concurrency slots too, which must all be free.
        if logged[name] != expected[name]:
            yield "leaked", f"{name}: the log sums to {logged[name]}, not {expected[name]}"
    for budget, balance in record.balances.items():
        due = held[f"{budget}:all:usd"], spent[f"{budget}:all:usd"]
        if tuple(balance) != due:
            yield "leaked", f"{budget}: a client reads {balance} as held and spent, not {due}"
