import re

import pytest
from playwright.sync_api import expect

from support.browser import DESKTOP, chromium
from support.signing import SECRET

expect.set_options(timeout=40_000)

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
        {"id": "page", "handler": "handlers:act", "timeout": "1s"},  # Can soon be resolved.
        budgets=[{"id": "daily", "limits": {"usd": 1000}}],
        sources=[{"id": "calls", "provider": "retell", "secrets": [SECRET]}],
        runs={"limits": {"tool_calls": 400}},
        store={"seal_key": "seal.key"},
    )
    return project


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


# Not for the session: Playwright keeps an event loop running on this thread.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def new_page(browser):
    faults, contexts = [], []

    def watch_console(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def make(device=DESKTOP, **options):
        contexts.append(browser.new_context(**device, **options))
        page = contexts[-1].new_page()
        page.on("console", watch_console)
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
        return page

    yield make
    for context in contexts:
        context.close()
    assert faults == []
