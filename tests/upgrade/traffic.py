"""A user's program, written against the first release. Either release can run it.

    python traffic.py NAME TENANT ROUNDS

It prints a JSON line for each answer that it gets. With 0 rounds it goes on until it is terminated.
An error of the store ends it with status 2.
"""

import itertools
import json
import signal
import sys
import threading

from counterfoil.ledger import StoreError
from counterfoil.producers import Client
from support.signing import SECRET, URL, signed

# What the receiver, or the ledger, is to do with an action. `fate` is one of its args.
FATES = ("pay", "fail", "lose", "pend", "ask", "approve", "cancel", "invalid")


def request(order, fate="pay"):
    args = {"order": order, "fate": fate, "amount": "much" if fate == "invalid" else 1.5}
    return {"action_id": order, "capability": "refund", "args": args, "about": "person-1"}


def tell(**answer):
    print(json.dumps(answer), flush=True)


def deliver(client, order):
    """The webhook triggers a refund of its own."""
    body = json.dumps({"event": "call_ended", "call": {"call_id": order}}).encode()
    return client.receive("calls", url=URL, headers=signed("retell", SECRET, body), body=body)


def one_round(client, name, number, size):
    own, shared = f"{client.tenant}-{name}-{number}", f"{client.tenant}-shared-{number}"
    requests = [request(f"{own}-{fate}", fate) for fate in FATES]
    requests += [request(f"{own}-{n}") for n in range(size)]
    requests.append(request(shared))  # Every program asks for this one, and for its webhook.
    for action in client.submit_many(requests):
        tell(action_id=action.action_id, status=action.status)
    tell(approved=client.approve(f"{own}-approve", by="ana").action_id)
    tell(cancelled=client.cancel(f"{own}-cancel", by="ana").action_id)
    for order in (f"{own}-call", f"{shared}-call"):
        deliver(client, order)
        tell(action_id=order, status="triggered")


def main(name, tenant, rounds):
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    with Client(tenant=tenant) as client:
        for number in range(rounds) if rounds else itertools.count(1_000):
            one_round(client, name, number, size=20 if rounds else 2)
            if stopping.wait(0 if rounds else 1):
                return


if __name__ == "__main__":
    try:
        main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    except StoreError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
