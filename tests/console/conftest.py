import re

import pytest

from support.api import Api
from support.signing import SECRET

HANDLERS = """
def act(args):
    note(args.get("order"))
    if args.get("then") == "decline":
        raise Failed("card declined")
    if args.get("then") == "crash":
        raise RuntimeError("the line went dead")
    return Receipt(id=f"re_{args.get('order')}", output=args)
"""


@pytest.fixture
def shop(project):
    project.handlers(HANDLERS)
    project.configure(
        {
            "id": "refund",
            "description": "Refund an order",
            "handler": "handlers:act",
            "approval": "args.amount > 100",
            "cost": {"usd": "args.amount"},
            "circuit": {"failures": 5},
        },
        {"id": "sms", "handler": "handlers:act"},
        budgets=[{"id": "daily", "limits": {"usd": 1000}}],
        sources=[{"id": "calls", "provider": "retell", "secrets": [SECRET]}],
        runs={"limits": {"tool_calls": 400}},
        store={"seal_key": "seal.key"},
    )
    return project


@pytest.fixture
def api(shop):
    return Api(shop)


@pytest.fixture
def client(shop):
    return shop.client(actor="agent")


@pytest.fixture
def person(api):
    """Signs an httpx client in. It keeps its `.key`, its `.actor` and its forms' `.csrf`."""

    def csrf(response):
        return re.search(r'name="csrf" value="(\w+)"', response.text)[1]

    def sign_in(role="admin", tenant="default"):
        holder, web = api.caller(role, tenant), api.using(None)
        form = {"csrf": csrf(web.get("/")), "key": holder.key}
        assert web.post("/sign-in", data=form).status_code == 303
        web.key, web.actor, web.csrf = holder.key, holder.actor, csrf(web.get("/"))
        return web

    return sign_in
