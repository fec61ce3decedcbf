"""Takes the manual's screenshot, of a small shop with a real worker. From the project's folder:

PYTHONPATH=tests .venv/bin/python tests/console/picture.py docs/console.png
"""

import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from counterfoil.ledger.formats.units import SECOND
from support import eventually
from support.api import Api
from support.browser import chromium, sign_in
from support.project import Project, reaches
from support.signing import SECRET

HANDLERS = """
def act(args):
    if args.get("to") == "+15555550134":
        raise TimeoutError("the carrier did not answer")
    if args.get("card") == "expired":
        raise Failed("card declined")
    return Receipt(id=f"re_{args.get('order')}")
"""


def configure(shop):
    shop.handlers(HANDLERS)
    shop.configure(
        {
            "id": "refund.issue",
            "description": "Refund an order",
            "handler": "handlers:act",
            "approval": "args.amount > 100",
            "approval_ttl": "24h",
            "cost": {"usd": "args.amount"},
            "circuit": {"failures": 5},
        },
        {"id": "sms.send", "description": "Text a customer", "handler": "handlers:act"},
        budgets=[{"id": "refunds", "limits": {"usd": 4000}, "per": "month"}],
        sources=[{"id": "calls", "provider": "retell", "secrets": [SECRET]}],
        runs={"limits": {"tool_calls": 40}},
        store={"seal_key": "seal.key"},
    )


def a_day_of_refunds(api, client):
    chance, order = random.Random(7), 4_000
    for busy in (1, 1, 0, 1, 2, 3, 5, 7, 9, 8, 11, 9, 7, 10, 12, 9, 8, 6, 7, 5, 4, 6, 5):
        for _ in range(busy):
            order += 1
            args = {"order": order, "amount": chance.randrange(5, 35)}
            args |= {"card": "expired"} if chance.random() < 0.1 else {}
            client.wait(client.submit("refund.issue", args, action_id=f"refund-{order}").action_id)
        api.ledger.store.connection.advance_clock(3_600 * SECOND)
        time.sleep(0.6)  # A writer trusts its last reading of the clock for half a second.


@contextmanager
def busy_shop():
    """In memory, where the clock can be moved, so that the chart has a day to show."""
    with tempfile.TemporaryDirectory() as folder:
        shop = Project(Path(folder), "memory://picture")
        with shop.exits:
            configure(shop)
            api, client = Api(shop), shop.client(actor="support-agent")
            shop.worker()
            a_day_of_refunds(api, client)
            for event in ("call_started", "transfer_started", "transfer_bridged", "call_ended"):
                api.deliver("calls", "retell", {"event": event, "call": {"call_id": "call_8f2"}})
            text = {"to": "+15555550134", "text": "Your refund is on its way."}
            client.submit("sms.send", text, action_id="sms-4136", run="ticket-811")
            reaches(client, "sms-4136", "unknown")
            args = {"order": 4137, "amount": 480, "reason": "arrived broken"}
            client.submit("refund.issue", args, action_id="refund-4137", run="ticket-812")
            yield api


def main(target):
    with busy_shop() as api, chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 972})
        sign_in(page, api.url, api.caller("admin", name="on-call").key)
        eventually(lambda: f"Covers {api.head()} of" in page.inner_text("#seal"))
        page.screenshot(path=target)


if __name__ == "__main__":
    main(sys.argv[1])
