import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
# Nothing may leave the machine, whatever the libraries' defaults are.
OFFLINE = """
import os, runpy, sys
def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print(event, arguments, file=sys.stderr, flush=True)
        os._exit(3)
sys.addaudithook(forbid)
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def run(project, name):
    project.env |= {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
    process = project.spawn(sys.executable, "-c", OFFLINE, EXAMPLES / name, stderr=subprocess.PIPE)
    out, err = process.communicate()
    assert process.returncode == 0 and "Traceback" not in err, err
    return out.splitlines()


def test_a_langgraph_node_that_runs_again_has_one_effect(bare):
    lines = run(bare, "langgraph_agent.py")
    assert lines[:4] == [
        "effect: refunded 20.0 on order 7",
        "effect: emailed customer@example.com",
        "close_ticket: email succeeded",
        "close_ticket: email succeeded",
    ]
    assert lines[6].startswith('tool: {"status": "succeeded", "output": {"refund": "re_7"}')
    assert lines[7:] == ["ai: Refunded.", "ai: Ticket closed: yes"]


def test_an_openai_agent_that_repeats_itself_has_one_effect(bare):
    assert run(bare, "openai_agent.py") == [
        "effect: refunded 20.0 on order 7",
        "tool: succeeded",
        "tool: succeeded",
        "tool: awaiting_approval",
        "Order 7 is refunded. Order 8 waits for a manager.",
    ]
