"""The checker's own bookkeeping: what was asked for and what the receiver charged, by budget."""

from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import UTC, datetime
from math import inf

from chaos.story import ENDS, PERMISSIONS, REQUESTS, is_lost_by

_MILLION = 10**6
_HOLDS_FROM = {"action.admitted": "time", "action.amended": "time", "action.retried": "due"}


def _budgets(record, capability, at):
    """Those that cover it, with the limits of the newest config, which are the highest."""
    budgets = next(budgets for since, budgets in reversed(record.budgets) if since <= at)
    return [budget for budget in budgets if capability in budget["capabilities"]]


def _lines(record, capability, args, at, decided_us):
    """Only the receiver's record can say if a rolling budget holds, so it has no limit here."""
    minute = datetime.fromtimestamp(decided_us // _MILLION, UTC).strftime("%Y-%m-%dT%H%M%z")
    found = {}
    for budget in _budgets(record, capability, at):
        window = minute if "per" in budget else "rolling" if "within" in budget else "all"
        name = f"{budget['id']}:{window}"
        name = f"~{name}:{args['customer']}" if "key" in budget else name
        found[f"{name}:usd"] = inf if "within" in budget else budget["limits"]["usd"]
    return found


def _by_customer(name, args):
    """Puts the customer in place of the hash of a key, which the checker cannot make."""
    if "~" not in name:
        return name
    start, _, dimension = name.rsplit(":", 2)
    return f"{start}:{args['customer']}:{dimension}"


def windows(record, effects):
    """What the receiver charged for one key, in any span of a budget's `within` or for all time.

    An effect stops counting once a loss has taken the admission, approval or retry that it had.
    """
    by_key = defaultdict(list)
    for effect in sorted(effects, key=lambda each: each.at):
        attempt = effect.attempt
        permission = attempt.story.before(attempt.dispatch, *PERMISSIONS)[-1]
        for budget in _budgets(record, attempt.capability, effect.at):
            if "within" in budget or "key" in budget:
                key = attempt.args["customer"] if "key" in budget else "all"
                own = by_key[budget["id"], key]
                own.append((effect.at, effect.charged, permission, attempt.dispatch["at"]))
                span = own[bisect_left(own, effect.at - budget.get("within", inf), key=_time) :]
                last = max(dispatched for *_, dispatched in span)
                used = sum(charged for _, charged, event, _ in span if not is_lost_by(event, last))
                if used > (limit := budget["limits"]["usd"]):
                    text = f"{attempt.name} takes it to {used} of {limit}"
                    yield "window", f"{budget['id']} for {key}: {text}"


def _time(entry):
    return entry[0]


def of_lost_amendments(record, lost):
    """Gives the receipts of the effects whose args the log has forgotten."""
    amended = {(event["subject"], event["body"]["args"]["amount"]) for event in lost}
    return {
        arrival.receipt
        for arrival in record.arrivals
        if arrival.receipt and (f"action:{arrival.ref}", arrival.args.get("amount")) in amended
    }


def violations(record, forgotten):
    """If a receipt is `forgotten` and no usage is reported, the ledger can only spend its cost."""

    def charged(data, args):
        if data.get("receipt") in forgotten and not data.get("usage"):
            return args["amount"]
        return charges.get(data.get("receipt"), 0)

    charges = {arrival.receipt: arrival.charged for arrival in record.arrivals if arrival.receipt}
    held, spent, logged = Counter(), Counter(), Counter()
    requests, holds, released = {}, {}, {}
    for event in record.events:
        type_, subject, data = event["type"], event["subject"], event["data"]
        capability, args = requests.get(subject, ("", {}))
        if type_ in ENDS or type_ == "action.amended":
            for line in holds.pop(subject, ()):
                held[line] -= args["amount"]
                if type_ == "action.succeeded":
                    spent[line] += charged(data, args)
        if type_ in REQUESTS:
            capability, args = requests[subject] = data["capability"], event["body"]["args"]
        logged.update({_by_customer(name, args): n for name, n in data.get("counts", {}).items()})
        if type_ in _HOLDS_FROM:
            holds[subject] = _lines(record, capability, args, event["at"], data[_HOLDS_FROM[type_]])
            for line, limit in holds[subject].items():
                held[line] += args["amount"]
                if (used := held[line] + spent[line]) > limit:
                    yield "overdrawn", f"{line}: event {event['seq']} takes it to {used} of {limit}"
        elif type_ in ENDS:
            released[subject] = [_by_customer(line, args) for line in data.get("lines", ())]
        elif type_ == "action.contradicted" and data.get("says") == "happened":
            # A retry that a loss took can have had an effect, of which a webhook tells later.
            for line in released.pop(subject, ()):
                spent[line] += charged(data, args)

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
