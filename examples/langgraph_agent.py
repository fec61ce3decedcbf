"""Tools in LangGraph, with a node that runs twice and has one effect.

    pip install langgraph
    python examples/langgraph_agent.py

The model is scripted, so no key is needed. Put your own in its place, with `bind_tools([refund])`.
"""

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from counterfoil import Toolbox

tools = Toolbox(url="memory://")  # Without `url`, the ledger is kept in .counterfoil/.


@tools.tool(action_id="refund-{args.order}", approval="args.amount > 100")
def refund(order: int, amount: float) -> dict:
    """Refund an order."""
    print(f"effect: refunded {amount} on order {order}")
    return {"refund": f"re_{order}"}


@tools.tool
def email(to: str, text: str) -> dict:
    """Send an email."""
    print(f"effect: emailed {to}")
    return {"to": to}


call = {"id": "call-1", "name": "refund", "args": {"order": 7, "amount": 20}}
model = GenericFakeChatModel(messages=iter([AIMessage("", tool_calls=[call]), "Refunded."]))


def think(state: MessagesState) -> dict:
    return {"messages": [model.invoke(state["messages"])]}


def close_ticket(state: MessagesState) -> dict:
    # On resuming, LangGraph runs this node again from its top. The second call finds the first.
    sent = email(to="customer@example.com", text=state["messages"][-1].content)
    print(f"close_ticket: email {sent['status']}")
    return {"messages": [AIMessage(f"Ticket closed: {interrupt('Close the ticket?')}")]}


builder = StateGraph(MessagesState)
builder.add_node(think).add_node(close_ticket).add_node("tools", ToolNode([refund]))
builder.add_edge(START, "think").add_edge("tools", "think")
builder.add_conditional_edges(
    "think", tools_condition, {"tools": "tools", "__end__": "close_ticket"}
)
graph = builder.compile(checkpointer=InMemorySaver())

if __name__ == "__main__":
    thread = {"configurable": {"thread_id": "ticket-42"}}
    with tools.run("ticket-42"):
        graph.invoke({"messages": ["Please refund order 7."]}, thread)
        final = graph.invoke(Command(resume="yes"), thread)
    for message in final["messages"]:
        print(f"{message.type}: {message.content}")
