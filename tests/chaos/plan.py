"""What is declared and what is asked for. The checker takes its expectations from here too."""

import random

from support.signing import SECRET

TIMEOUT, GRACE, LEASE = 2.0, 0.5, 1.5  # Seconds.
APPROVAL_ABOVE = 90

# Each capability's share of the submissions. Only webhooks ask for `thank`.
SHARES = {"quote": 15, "charge": 20, "send": 15, "book": 10, "refund": 20, "payout": 8, "grant": 12}
HARMLESS = {"quote"}
NEED_APPROVAL = {"charge", "refund"}
LOOKED_UP = {"refund", "payout"}
LEFT_TO_PEOPLE = {"send", "grant"}  # Always `once`, and with no look-up.
COSTLY = ["charge", "refund", "payout", "grant"]


def dice(*facts):
    """The same throws for the same facts, in whatever order things happen."""
    return random.Random(repr(facts))


def request(seed, tenant, number):
    """Every tenant uses the same ids. `ref` is what the receiver knows an action by."""
    throw, ref = dice(seed, tenant, number), f"a{number}"
    (capability,) = throw.choices(list(SHARES), SHARES.values())
    args = {"ref": ref, "amount": throw.randint(2, 100)}
    return {"action_id": ref, "capability": capability, "args": args}


def changed(args):
    """Gives the other args with which a few ids are sent again."""
    return args | {"memo": "changed"}


def needs_approval(capability, args):
    return capability in NEED_APPROVAL and args["amount"] > APPROVAL_ABOVE


def budgets(actions, version):
    """`scarce` covers about half of what so many actions ask of it. Each deploy adds a little."""
    scarce = max(100, actions * SHARES["grant"] // 4) + 50 * version
    return [
        {"id": "total", "limits": {"usd": 10**9}, "capabilities": COSTLY},
        {"id": "scarce", "limits": {"usd": scarce}, "capabilities": ["grant"]},
        {"id": "pace", "limits": {"usd": 20_000}, "per": "minute", "capabilities": ["charge"]},
    ]


def config(receiver_port, actions, version, reads_replies, history_url):
    """Odd and even versions differ in timeouts, attempts, a limit, and the effect of `book`."""
    odd = version % 2

    def declared(name, effect, **more):
        capability = {
            "id": name,
            "effect": effect,
            "timeout": TIMEOUT - 0.5 * odd,
            "retry": {"attempts": 4 - odd, "backoff": "100ms"},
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
        if name == "grant" and reads_replies:  # The others leave errors in a 200 to the default.
            capability["http"] |= {"succeeded": 'status == "done"', "failed": 'status == "failed"'}
        if name in COSTLY:
            capability["cost"] = {"usd": "args.amount"}
        if name in NEED_APPROVAL:
            capability["approval"] = f"args.amount > {APPROVAL_ABOVE}"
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
