"""A forward is a capability, but no host may ask for one."""

from support.api import Api
from support.forwards import source, to
from support.mcp_hosts import in_a_loop, over_http

BILLING = "forward.pay.billing"
NOTE = {"id": "note", "handler": "builtins:dict"}


@in_a_loop
async def test_mcp_neither_lists_nor_calls_a_forward(project, receiver):
    project.configure(NOTE, sources=[source(to(receiver))])
    api = Api(project)
    async with over_http(api.url, api.caller().key) as host:
        names = {tool.name for tool in (await host.list_tools()).tools}
        assert names == {"note", "counterfoil_status"}
        for name in (BILLING, BILLING.replace(".", "_")):
            assert (await host.call_tool(name, {"webhook": "pay:1"})).is_error
    assert not list(project.client().actions())
