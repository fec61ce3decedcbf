"""What is declared and what is asked for. The checker takes its expectations from here too."""

import random

from support.signing import SECRET

TIMEOUT, GRACE, LEASE = 2.0, 0.5, 1.5  # Seconds.
APPROVAL_ABOVE = 90
MOST = 100  # The schemas allow no higher amount.
LATER = 0.5  # Seconds. It is every `not_before`.

# Each capability's share of the submissions. Only webhooks ask for `thank`.
SHARES = {"quote": 15, "charge": 20, "send": 15, "book": 10, "refund": 20, "payout": 8, "grant": 12}
HARMLESS = {"quote"}
NEED_APPROVAL = {"charge": 1, "refund": 2}  # By so many people.
LOOKED_UP = {"refund", "payout"}
LEFT_TO_PEOPLE = {"send", "grant"}  # Always `once`, and with no look-up.
COSTLY = ["charge", "refund", "payout", "grant"]
CORRECTABLE = {"grant"}

# Each customer makes so many requests, and the next one takes over. So a key fills its line, its
# rate or its budget, and yet none of them sets the pace of the whole run.
_OF_A_CUSTOMER = 60
IN_ORDER = {"book"}
RATES = {
    "quote": {"limit": 4, "per": 0.5, "key": "{args.customer}"},
    "send": {"limit": 5, "per": 0.03},
}
FORWARDS = {"books": {"in_order": "{customer}"}, "mirror": {"event": "order.paid"}}


def dice(*facts):
    """The same throws for the same facts, in whatever order things happen."""
    return random.Random(repr(facts))


def request(seed, tenant, number):
    """Every tenant uses the same ids. `ref` is what the receiver knows an action by."""
    throw, ref = dice(seed, tenant, number), f"a{number}"
    (capability,) = throw.choices(list(SHARES), SHARES.values())
    # One in ten is from an earlier customer, whose spending may have left Redis.
    customer = (number if throw.random() < 0.9 else throw.randint(0, number)) // _OF_A_CUSTOMER
    args = {"ref": ref, "amount": throw.randint(2, MOST + 1), "customer": f"c{customer}"}
    request = {"action_id": ref, "capability": capability, "args": args}
    if throw.random() < 0.04:
        request["not_before"] = f"{LATER * 1000:.0f}ms"
    if number and throw.random() < 0.04:
        request["after"] = [f"a{throw.randrange(max(0, number - 20), number)}"]
    return request


def other_amount(throw):
    """Gives an amendment's, which may need no approval, need it, or not be allowed at all."""
    return throw.choice((throw.randint(2, APPROVAL_ABOVE), MOST - throw.randrange(9), MOST + 50))


def changed(args):
    """Gives the other args with which a few ids are sent again."""
    return args | {"memo": "changed"}


def approvals_needed(capability, args):
    return NEED_APPROVAL.get(capability, 0) if args.get("amount", 0) > APPROVAL_ABOVE else 0


def destinations(event):
    return [name for name, terms in FORWARDS.items() if terms.get("event", event) == event]


def budgets(actions, version):
    """`scarce` covers about half of what so many actions ask of it. Each deploy adds a little."""
    scarce = max(100, actions * SHARES["grant"] // 4) + 50 * version
    each = {"key": "{args.customer}"}
    return [
        {"id": "total", "limits": {"usd": 10**9}, "capabilities": COSTLY},
        {"id": "scarce", "limits": {"usd": scarce}, "capabilities": ["grant"]},
        {"id": "pace", "limits": {"usd": 20_000}, "per": "minute", "capabilities": ["charge"]},
        {"id": "burst", "limits": {"usd": 4_000}, "within": 2, "capabilities": ["charge"]},
        {"id": "each", "limits": {"usd": 600}, "capabilities": ["refund"], **each},
        {"id": "lately", "limits": {"usd": 250}, "within": 3, "capabilities": ["payout"], **each},
    ]


def config(receiver_port, actions, version, history_url):
    """Odd and even versions differ in timeouts, attempts, a limit, and the effect of `book`."""
    odd = version % 2

    def declared(name, effect, **more):
        capability = {
            "id": name,
            "effect": effect,
            "timeout": TIMEOUT - 0.5 * odd,
            "retry": {"attempts": 4 - odd, "backoff": "100ms"},
            "input_schema": {"properties": {"amount": {"maximum": MOST}}},
            "correctable": name in CORRECTABLE,
            **more,
        }
        if "handler" not in more:
            route = "keyed" if effect == "idempotent" else "plain"
            facts = ("tenant", "capability", "attempt", "args")
            capability["http"] = {
                "url": f"http://127.0.0.1:{receiver_port}/{route}",
                "body": {fact: f"{{{fact}}}" for fact in facts},
                "receipt": "id",
                "pending": 'status == "pending"',
            }
        if name == "grant":  # The others leave errors in a 200 to the default.
            capability["http"] |= {"succeeded": 'status == "done"', "failed": 'status == "failed"'}
        if name in COSTLY:
            capability["cost"] = {"usd": "args.amount"}
        if name in NEED_APPROVAL:
            capability["approval"] = f"args.amount > {APPROVAL_ABOVE}"
            capability["approvers"] = NEED_APPROVAL[name]
        if name in IN_ORDER:
            capability["in_order"] = "{args.customer}"
        if name in RATES:
            capability["rate"] = RATES[name]
        if name in LOOKED_UP:
            capability["reconcile"] = {"handler": "chaos.handlers:find", "after": 0.5, "every": 1}
        return capability

    history = {"history": history_url, "keep": "0s"} if history_url else {}
    settles = {"capability": "payout", "action_id": "{ref}"}
    source = {
        "id": "bank",
        "provider": "standard",
        "tenant": "*",
        "secrets": [SECRET],
        "triggers": [{"event": "order.paid", "capability": "thank", "args": {"ref": "{ref}"}}],
        "settles": [
            {"event": "payout.paid", "as": "succeeded", "receipt": "receipt", **settles},
            {"event": "payout.bounced", "as": "failed", **settles},
        ],
        "forward": [
            {
                "id": name,
                "url": f"http://127.0.0.1:{receiver_port}/forward/{name}",
                "secrets": [SECRET],
                "timeout": TIMEOUT,
                "retry": {"backoff": "100ms", "max_backoff": "1s"},
                "circuit": {"failures": 5, "cooldown": "300ms"},
                **terms,
            }
            for name, terms in FORWARDS.items()
        ],
    }
    return {
        "version": str(version),
        "capabilities": [
            declared("quote", "none"),
            declared("charge", "idempotent", circuit={"failures": 5, "cooldown": "300ms"}),
            declared("send", "once", concurrency=20 + 10 * odd),
            declared("book", "once" if odd else "idempotent"),
            declared("refund", "once", handler="chaos.handlers:refund"),
            declared("payout", "once", settle_within="5s"),
            declared("grant", "once"),
            declared("thank", "once"),
        ],
        "budgets": budgets(actions, version),
        "sources": [source],
        "workers": {"lease": LEASE, "grace": GRACE, "drain": "3s", "concurrency": 50},
        "store": {"seal_key": "seal.key", **history},
    }
