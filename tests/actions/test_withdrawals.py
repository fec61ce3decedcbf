import asyncio

from counterfoil.producers import AsyncClient
from counterfoil.producers.actions.withdrawals import SoleAsker
from counterfoil.workers import Worker
from support.signing import SECRET, URL, signed

HANDLERS = """
def act(args):
    raise Failed("No funds.")
"""


def withdraws(project, meanwhile):
    """Whether a caller can still take its request back after `meanwhile(client)`."""

    async def ask_and_withdraw():
        async with AsyncClient(project.config, project.url) as client:
            asker = SoleAsker(await client._open(), "a")
            await asker.mark(60)
            await client.submit("pay", {}, action_id="a")
            await asyncio.to_thread(meanwhile, project.client())
            withdrawn = await asker.withdraw("host", "Withdrawn.")
            assert withdrawn == ((await client.action("a")).status == "cancelled")
            return withdrawn

    return asyncio.run(ask_and_withdraw())


def configure(project, **terms):
    project.handlers(HANDLERS)
    project.configure({"id": "pay", "handler": "handlers:act", **terms})


def test_reading_an_action_is_not_asking_for_it(project):
    configure(project, approval=True)
    assert withdraws(project, lambda other: other.action("a"))


def test_an_action_that_another_client_has_since_asked_for_cannot_be_withdrawn(project):
    configure(project)
    assert not withdraws(project, lambda other: other.submit("pay", {}, action_id="a"))


def test_an_action_that_a_webhook_has_since_triggered_cannot_be_withdrawn(project):
    def deliver(other):
        body = b'{"event": "call_ended", "call": {"call_id": "c1"}}'
        other.receive("calls", url=URL, headers=signed("retell", SECRET, body), body=body)

    trigger = {"event": "call_ended", "capability": "pay", "action_id": "a", "args": {}}
    source = {"id": "calls", "provider": "retell", "secrets": [SECRET], "triggers": [trigger]}
    project.handlers(HANDLERS)
    project.configure({"id": "pay", "handler": "handlers:act"}, sources=[source])
    assert not withdraws(project, deliver)


def test_a_request_that_is_refused_for_other_args_has_not_asked_for_it(project):
    configure(project)
    assert withdraws(project, lambda other: other.submit("pay", {"n": 2}, action_id="a"))


def test_an_action_that_a_person_approved_cannot_be_withdrawn(project):
    configure(project, approval=True)
    assert not withdraws(project, lambda other: other.approve("a", by="manager"))


def test_an_action_that_a_person_retried_cannot_be_withdrawn(project):
    def fail_and_retry(other):
        with Worker(project.config, project.url):
            assert other.wait("a").status == "failed"
        assert other.retry("a").status == "queued"

    configure(project)
    assert not withdraws(project, fail_and_retry)
