"""A short wait folds the events that it hears of, where a longer one reads the state again."""

import pytest

from counterfoil.ledger.events.catalogue import Type
from counterfoil.projections.engine.tail import Watch
from counterfoil.projections.queries import actions

HANDLERS = """
from counterfoil import Retry

def pay(args, ctx):
    if ctx.attempt == 1:
        raise Retry("Busy.", after=0.05)
    return {"paid": args["amount"]}
"""
PAY = {"id": "pay", "handler": "handlers:pay", "cost": {"usd": "args.amount"}}


@pytest.mark.parametrize("unheard", [None, Type.DISPATCHED, Type.REQUEUED])
def test_a_wait_gives_the_stored_record_even_if_it_missed_events(project, monkeypatch, unheard):
    hear = Watch.hear
    monkeypatch.setattr(Watch, "hear", lambda self, e: e.fact.type == unheard or hear(self, e))
    monkeypatch.setattr(actions, "_FOLLOW_SECONDS", 60)
    project.handlers(HANDLERS)
    project.configure(PAY)
    client = project.client()
    project.worker()
    client.submit("pay", {"amount": 3}, action_id="a", not_before="100ms")
    waited = client.wait("a")
    assert (waited.status, waited.attempts) == ("succeeded", 2)
    assert waited == client.action("a")
