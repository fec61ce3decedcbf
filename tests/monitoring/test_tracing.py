"""A caller's trace goes on into its action's attempts. The spans are made by the real SDK."""

import asyncio

import pytest
from opentelemetry import trace

from counterfoil import Toolbox
from counterfoil.ledger.runtime import tracing
from support.api import Api
from support.project import reaches, refund
from support.receiver import Reply
from support.tracing import REMOTE, TRACE_ID, Sdk

HANDLERS = """
from opentelemetry import trace

def span_id(args):
    if args.get("raises"):
        raise RuntimeError(f"No card for {args['to']}.")
    return trace.get_current_span().get_span_context().span_id

async def span_id_async(args):
    return span_id(args)
"""


@pytest.fixture
def sdk(monkeypatch):
    return Sdk(monkeypatch)


@pytest.fixture
def shop(project, receiver):
    project.handlers(HANDLERS)
    project.configure(
        {"id": "refund", "http": {"url": receiver.url}, "retry": {"backoff": "1ms"}},
        {"id": "asks", "http": {"url": receiver.url}, "approval": True},
        {"id": "sync", "handler": "handlers:span_id"},
        {"id": "async", "handler": "handlers:span_id_async"},
        {"id": "isolated", "handler": "handlers:span_id", "isolation": "process"},
    )
    return project


def request_of(client, action_id):
    return client.history(action_id, bodies=True)[0].body


def test_each_attempt_is_a_child_of_the_caller_and_the_parent_of_its_request(shop, receiver, sdk):
    receiver.script = [Reply(429, headers={"retry-after": 0})]
    with sdk.span("starting"):
        shop.worker()
    with sdk.span("agent") as caller:
        refund(client := shop.client(), 1)
    first, second = spans = sdk.attempts(2)
    for span, seen in zip(spans, receiver.seen, strict=True):
        assert span.parent.span_id == caller.context.span_id
        named = f"00-{caller.context.trace_id:032x}-{span.context.span_id:016x}-"
        assert seen.headers["traceparent"].startswith(named)
    assert (second.name, second.kind) == ("execute_tool refund", trace.SpanKind.INTERNAL)
    assert dict(second.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "refund",
        "gen_ai.tool.type": "function",
        "counterfoil.tenant": "default",
        "counterfoil.action.id": "r1",
        "counterfoil.attempt": 2,
        "counterfoil.outcome": "happened",
    }
    assert second.status.is_ok and not first.status.is_ok and first.attributes["error.type"]

    with sdk.span("another agent"):
        repeat = refund(client, 1)
    assert repeat.replayed and repeat.digest == refund(client, 1).digest
    assert repeat.status == "succeeded" and repeat.args == {"order": 1}
    refund(client, 2)
    assert sdk.attempts(3)[2].parent is None


def test_a_handler_runs_in_its_attempts_span_which_holds_no_args(shop, sdk):
    shop.worker()
    client = shop.client()
    for count, name in enumerate(["sync", "async", "isolated"], 1):
        client.submit(name, {"to": "Zebra"}, action_id=name)
        assert client.wait(name).receipt.output == sdk.attempts(count)[-1].context.span_id
    client.submit("sync", {"to": "Zebra", "raises": True}, action_id="raises")
    assert "Zebra" in reaches(client, "raises", "unknown").detail
    assert sdk.attempts(4)[-1].attributes["error.type"] == "handler_raised"
    assert not any("Zebra" in span.to_json() for span in sdk.attempts(4))


def test_processes_with_no_sdk_pass_a_trace_on_and_add_nothing_without_one(shop, receiver):
    with tracing.continued({"traceparent": f"00-{'1' * 32}-{'1' * 16}-01"}):
        shop.worker()
    agent, client = Api(shop).caller("agent"), shop.client()
    given = [REMOTE | {"baggage": "user=ann"}, {}, {"traceparent": "00-nonsense"}]
    for id_, headers in zip("abc", given, strict=True):
        request = {"capability": "refund", "action_id": id_}
        assert agent.post("/v1/actions?wait=30", json=request, headers=headers).status_code == 200
    traced, *others = (seen.headers for seen in receiver.seen)
    assert REMOTE.items() <= traced.items() and "baggage" not in traced
    assert not any("traceparent" in headers for headers in others)
    assert request_of(client, "a") == request_of(client, "b") | {"trace": REMOTE}
    assert request_of(client, "b").keys() == request_of(client, "c").keys() == {"args", "config"}


def test_an_attempt_descends_from_the_servers_span(shop, sdk):
    shop.worker()
    request = {"capability": "sync", "action_id": "a", "args": {"to": "Zebra"}}
    Api(shop).caller("agent").post("/v1/actions", json=request, headers=REMOTE)
    assert f"{sdk.attempts(1)[0].context.trace_id:032x}" == TRACE_ID
    assert not any("Zebra" in span.to_json() for span in sdk.exporter.get_finished_spans())


def test_an_action_stays_in_its_trace_when_an_approver_amends_it(shop, receiver):
    shop.worker()
    with tracing.continued(REMOTE):
        (client := shop.client()).submit("asks", {"order": 1}, action_id="a")
    client.approve("a", by="ann", args={"order": 2})
    reaches(client, "a", "succeeded")
    assert [seen.headers["traceparent"] for seen in receiver.seen] == [REMOTE["traceparent"]]


def test_a_tool_runs_in_a_child_of_its_callers_span(bare, sdk, monkeypatch):
    monkeypatch.chdir(bare.folder)
    with Toolbox(url="memory://") as tools:

        @tools.tool(effect="none")
        def plain() -> int:
            return trace.get_current_span().get_span_context().span_id

        @tools.tool(effect="none")
        async def awaited() -> int:
            return trace.get_current_span().get_span_context().span_id

        for count, call in enumerate([plain, lambda: asyncio.run(awaited())], 1):
            with sdk.span("agent") as caller:
                answer = call()
            span = sdk.attempts(count)[-1]
            assert answer["output"] == span.context.span_id
            assert span.parent.span_id == caller.context.span_id
