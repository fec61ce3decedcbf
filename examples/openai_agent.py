"""Tools in the OpenAI Agents SDK: a repeat has no second effect, and a large refund waits.

    pip install openai-agents
    python examples/openai_agent.py

The model is scripted, so no key is needed. Remove `model=` to use a real one.
"""

import asyncio

from agents import Agent, RunConfig, Runner, ToolCallOutputItem, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from counterfoil import Toolbox

tools = Toolbox(url="memory://")  # Without `url`, the ledger is kept in .counterfoil/.


@function_tool
@tools.tool(action_id="refund-{args.order}", approval="args.amount > 100")
async def refund(order: int, amount: float) -> dict:
    """Refund an order."""
    print(f"effect: refunded {amount} on order {order}")
    return {"refund": f"re_{order}"}


model = ScriptedModel(
    [
        [function_call("refund", {"order": 7, "amount": 20}, call_id="call-1")],
        [function_call("refund", {"order": 7, "amount": 20}, call_id="call-2")],
        [function_call("refund", {"order": 8, "amount": 500}, call_id="call-3")],
        [assistant_message("Order 7 is refunded. Order 8 waits for a manager.")],
    ]
)
agent = Agent(name="Support", instructions="Refund when asked.", tools=[refund], model=model)


async def main() -> None:
    async with tools:
        with tools.run("ticket-42"):
            settings = RunConfig(tracing_disabled=True)
            result = await Runner.run(agent, "Refund orders 7 and 8.", run_config=settings)
    for item in result.new_items:
        if isinstance(item, ToolCallOutputItem):
            print(f"tool: {item.output['status']}")
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main())
