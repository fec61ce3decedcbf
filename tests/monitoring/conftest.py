import pytest

from support.signing import SECRET

HANDLERS = """
def act(args):
    if args.get("then") == "crash":
        raise RuntimeError(f"cannot charge {args['card']}")
    until(args.get("until", "handlers.py"))
    time.sleep(args.get("seconds", 0))

async def block(args):
    until("go")
"""


@pytest.fixture
def shop(project):
    project.handlers(HANDLERS)
    project.configure(
        {"id": "refund", "handler": "handlers:act", "cost": {"usd": 10}},
        {"id": "sms", "handler": "handlers:act", "circuit": {"failures": 1, "cooldown": "1h"}},
        {"id": "block", "handler": "handlers:block", "timeout": "2m"},
        budgets=[{"id": "daily", "limits": {"usd": 100}}],
        sources=[{"id": "calls", "provider": "retell", "secrets": [SECRET]}],
        workers={"lease": "2s"},
    )
    return project
