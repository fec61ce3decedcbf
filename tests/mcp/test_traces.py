"""A host's trace goes on into its calls' attempts, and through the proxy to the upstream."""

import asyncio
import json

import pytest
from mcp.shared import _otel

from counterfoil.ledger.runtime import tracing
from support.api import Api
from support.mcp_hosts import UPSTREAM, hosting, in_a_loop, over_http
from support.tracing import REMOTE, TRACE_ID, Sdk


@pytest.fixture
def sdk(monkeypatch):
    made = Sdk(monkeypatch)
    # The MCP SDK's own tracer would stay with the first provider that it met.
    monkeypatch.setattr(_otel, "_tracer", made.provider.get_tracer("mcp"))
    return made


def test_an_attempt_descends_from_the_span_of_its_call(project, sdk):
    project.configure({"id": "note", "handler": "builtins:dict"})
    project.worker()
    agent = (api := Api(project)).caller("agent")

    async def call():
        async with over_http(api.url, agent.key) as host:
            with sdk.span("host") as caller:
                await host.call_tool("note", {"to": "Zebra", "action_id": "b"})
        return caller

    caller, attempt = asyncio.run(call()), sdk.attempts(1)[0]
    spans = {span.context.span_id: span for span in sdk.exporter.get_finished_spans()}
    assert attempt.context.trace_id == caller.context.trace_id
    assert spans[attempt.parent.span_id].name == "tools/call note"
    assert not any("Zebra" in span.to_json() for span in spans.values())


@in_a_loop
async def test_a_hosts_trace_goes_through_the_proxy_to_the_upstream(project):
    queued = {"look": {"concurrency": 1}}
    project.configure(mcp_servers=[{"id": "mail", "command": UPSTREAM, "tools": queued}])
    async with hosting(project) as host:
        for tool in ("mail_put", "mail_look"):
            with tracing.continued(REMOTE):
                traced = await host.call_tool(tool, {"then": "trace", "to": 1})
            plain = await host.call_tool(tool, {"then": "trace", "to": 2})
            assert TRACE_ID in traced.content[0].text
            assert json.loads(plain.content[0].text) is None


def test_with_an_sdk_the_upstreams_parent_descends_from_the_attempt_and_the_host(project, sdk):
    project.configure(mcp_servers=[{"id": "mail", "command": UPSTREAM}])
    agent = (api := Api(project)).caller("agent")

    async def call(tool):
        async with over_http(api.url, agent.key) as host:
            with sdk.span("host"):
                result = await host.call_tool(tool, {"then": "trace", "to": "Zebra"})
        return int(json.loads(result.content[0].text).split("-")[2], 16)

    for count, tool in enumerate(("put", "look"), 1):
        span_id, names = asyncio.run(call(f"mail_{tool}")), []
        sdk.attempts(count)
        spans = {span.context.span_id: span for span in sdk.exporter.get_finished_spans()}
        while span := spans.get(span_id):
            names.append(span.name)
            span_id = span.parent and span.parent.span_id
        assert names[1] == f"execute_tool mail.{tool}" and names[-1] == "host", names
        assert not any("Zebra" in span.to_json() for span in spans.values())
