"""The manual's refund, settled by the manual's Stripe webhooks."""

import json
import re
import time
from pathlib import Path

import pytest

from counterfoil.ledger.formats import strict_yaml
from support import eventually
from support.receiver import Reply
from support.signing import SECRET, URL, signed

MANUAL = (Path(__file__).parents[2] / "docs/webhooks.md").read_text()


@pytest.fixture
def client(project, receiver):
    """The refund `a` is pending as `re_1`."""
    (block,) = [b for b in re.findall(r"```yaml\n(.*?)```", MANUAL, re.S) if "refund.updated" in b]
    config = strict_yaml.parse(block)[0].value
    refund, source = config["capabilities"][-1], config["sources"][-1]
    refund["http"]["url"] = receiver.url
    project.configure(refund, sources=[source | {"secrets": [SECRET]}])
    receiver.script = [Reply(200, {"id": f"re_{n}", "status": "requires_action"}) for n in (1, 2)]
    project.worker()
    client = project.client()
    client.submit("refund.issue", action_id="a")
    eventually(lambda: client.action("a").pending_id == "re_1")
    return client


def hears(client, event, refund_id, status):
    refund = {"id": refund_id, "status": status, "metadata": {"action_id": "a"}}
    payload = {"id": f"evt_{time.time_ns()}", "type": event, "data": {"object": refund}}
    body = json.dumps(payload).encode()
    client.receive("payments", url=URL, headers=signed("stripe", SECRET, body), body=body)
    return client.action("a")


@pytest.mark.parametrize(
    ("event", "status", "outcome"),
    [
        ("refund.updated", "succeeded", "succeeded"),
        ("refund.updated", "pending", "running"),
        ("refund.updated", "canceled", "failed"),
        ("refund.failed", "failed", "failed"),
    ],
)
def test_each_ending_of_a_pending_refund_settles_it(client, event, status, outcome):
    assert hears(client, event, "re_1", status).status == outcome


def test_the_failure_of_an_earlier_refund_does_not_fail_the_retry(client):
    client.resolve("a", "failed", note="The customer never sent their details.")
    client.retry("a", new_key=True)
    eventually(lambda: client.action("a").pending_id == "re_2")
    assert hears(client, "refund.updated", "re_1", "canceled").status == "running"
    assert hears(client, "refund.failed", "re_2", "failed").status == "failed"
