import pytest

from support.signing import SECRET

HANDLERS = """
def refund(args):
    note(args["order"])
    if args.get("then") == "decline":
        raise Failed("card declined")
    if args.get("then") == "crash":
        raise RuntimeError("the line went dead")
    if args.get("then") == "accept":
        return Pending(id="pe_1")
    if args.get("then") == "garble":
        return object()
    return Receipt(id=f"re_{args['order']}", output=args)
"""
PUBLIC_URL = "https://ledger.example.com/v1/webhooks/proxied"


@pytest.fixture
def shop(project):
    project.handlers(HANDLERS)
    follow_up = {
        "event": "call_analyzed",
        "capability": "sms",
        "args": {"order": "{call.call_id}"},
    }
    settle = {"event": "refund.failed", "capability": "refund", "action_id": "a", "as": "failed"}
    sources = [
        {"id": "retell", "provider": "retell", "triggers": [follow_up]},
        {"id": "twilio", "provider": "twilio"},
        {"id": "proxied", "provider": "twilio", "public_url": PUBLIC_URL},
        {"id": "vapi", "provider": "vapi"},
        {"id": "elevenlabs", "provider": "elevenlabs"},
        {"id": "stripe", "provider": "stripe", "settles": [settle]},
        {"id": "shared", "provider": "retell", "tenant": "*", "stale_after": "1ms"},
        {"id": "github", "provider": "github"},
        {"id": "standard", "provider": "standard"},
    ]
    project.configure(
        {"id": "refund", "handler": "handlers:refund"},
        {"id": "sms", "handler": "handlers:refund"},
        {"id": "payout", "handler": "handlers:refund", "approval": True},
        {"id": "lookup", "handler": "handlers:refund", "effect": "none", "cache": {"ttl": "1h"}},
        budgets=[{"id": "all", "limits": {"actions": 10_000}}],
        sources=[source | {"secrets": [SECRET]} for source in sources],
    )
    return project


@pytest.fixture
def agent(api):
    return api.caller("agent")
