"""`counterfoil execute` and the manual's Stripe example, through a torn store and a 504."""

import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest
import redis
import yaml

from counterfoil.ledger.store.embedded.server import EmbeddedServer
from support import eventually
from support.least_rights import ROOT
from support.project import COUNTERFOIL
from support.tearing import CAN_KILL_MID_WRITE, die_at, newest_file

ORDERS = range(1, 31)
SLOW, FAILS, CANCELED, PENDING, DISPUTED = "pi_3", "pi_5", "pi_7", "pi_11", "pi_13"


class Stripe(ThreadingHTTPServer):
    """POST /v1/refunds, behind a proxy that gives up on the first request for `SLOW`."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.refunds = []
        self.answers = []  # The payment and the HTTP status, for every request.
        self.lock = threading.Lock()
        self._requests = {}  # By idempotency key.
        self._replies = {}

    def answer(self, headers, form):
        if headers["Authorization"] != "Bearer sk_test":
            return 401, _error("invalid_request_error")
        key = headers["Idempotency-Key"]
        if key not in self._requests:
            self._requests[key] = form
            if form.get("payment_intent") == SLOW:
                return 504, "<h1>Gateway Time-out</h1>"
            self._replies[key] = self._refund(form)
        elif form != self._requests[key]:
            return 400, _error("idempotency_error")
        elif key not in self._replies:  # The first request is still at work, and ends after this.
            self._replies[key] = self._refund(form)
            return 409, _error("invalid_request_error", "idempotency_key_in_use")
        return self._replies[key]

    def _refund(self, form):
        known = {"payment_intent", "amount", "reason", "metadata[action_id]"}
        if form.keys() - known or not all(form.values()) or not form["amount"].isdigit():
            return 400, _error("invalid_request_error", "parameter_unknown")
        if (payment := form["payment_intent"]) == DISPUTED:
            return 400, _error("invalid_request_error", "charge_disputed")
        statuses = {FAILS: "failed", CANCELED: "canceled", PENDING: "requires_action"}
        self.refunds.append(
            {
                "id": f"re_{len(self.refunds) + 1}",
                "object": "refund",
                "payment_intent": payment,
                "amount": int(form["amount"]),
                "reason": form.get("reason"),
                "metadata": {"action_id": form["metadata[action_id]"]},
                "status": statuses.get(payment, "succeeded"),
            }
        )
        return 200, self.refunds[-1]


def _error(type_, code=None):
    return {"error": {"type": type_, "code": code, "message": "The request was turned down."}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/refunds"
        assert self.headers.get_content_type() == "application/x-www-form-urlencoded"
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        form = dict(parse_qsl(text, keep_blank_values=True))
        with self.server.lock:
            status, body = self.server.answer(self.headers, form)
            self.server.answers.append((form.get("payment_intent"), status))
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def stripe():
    with Stripe() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def the_manuals_example(url):
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/capabilities.md").read_text())
    (example,) = [block for block in blocks if "https://api.stripe.com" in block]
    (capability,) = yaml.safe_load(example.replace("https://api.stripe.com", url))["capabilities"]
    return capability


def refund(order):
    args = {"order": order, "payment_intent": f"pi_{order}", "amount": 100 * order}
    return {
        "capability": "refund.issue",
        "args": args | ({"reason": "duplicate"} if order % 2 else {}),
    }


@pytest.mark.skipif(not CAN_KILL_MID_WRITE, reason="Only Linux can kill a server at a chosen byte.")
def test_a_file_of_refunds_has_one_effect_each_through_a_torn_store_and_a_504(bare, stripe):
    example = the_manuals_example(f"http://127.0.0.1:{stripe.server_port}")
    bare.configure(example | {"retry": {"backoff": "50ms"}})
    bare.write(".env", "STRIPE_KEY=sk_test\n")
    file, folder = bare.lines(map(refund, ORDERS)), bare.folder / ".counterfoil"

    # The store dies some way into the commit that admits the refunds.
    embedded = EmbeddedServer(folder)
    bare.exits.callback(embedded.leave)
    with redis.Redis.from_url(embedded.join()) as store:
        die_at(store.info()["process_id"], newest_file(folder).stat().st_size + 10_000)
    execute = bare.spawn(COUNTERFOIL, "execute", file, "--json")
    eventually(lambda: (PENDING, 200) in stripe.answers)
    assert "bytes of unfinished writes" in (folder / "server.log").read_text()
    with bare.client() as client:
        receipt = eventually(lambda: client.action("refund-11").pending_id)
        client.resolve("refund-11", "succeeded", receipt=receipt, note="The customer has it.")
    first = [json.loads(line) for line in execute.communicate()[0].splitlines()]
    embedded.leave()

    # A torn file does its harm at the next restart, which running the file again brings about.
    requests = len(stripe.answers)
    again = bare.cli("execute", file, "--json").records
    assert len(stripe.answers) == requests
    assert bare.cli("verify").code == 0

    assert [status for payment, status in stripe.answers if payment == SLOW] == [504, 409, 200]
    assert Counter((r["payment_intent"], r["amount"], r["reason"]) for r in stripe.refunds) == {
        (f"pi_{order}", 100 * order, refund(order)["args"].get("reason")): 1
        for order in ORDERS
        if f"pi_{order}" != DISPUTED
    }
    paid = {
        each["metadata"]["action_id"]: each["id"]
        for each in stripe.refunds
        if each["payment_intent"] not in (FAILS, CANCELED)
    }
    for records in (first, again):
        assert {r["action_id"]: r["receipt"]["id"] for r in records if r["receipt"]} == paid
        assert Counter(r["status"] for r in records) == {"succeeded": len(paid), "failed": 3}
