"""Whole programs: restarts, the command line, exits, forks and isolated children."""

import json
import subprocess

import httpx

from support import eventually
from support.project import COUNTERFOIL

PREAMBLE = """\
import multiprocessing, os, sys, time
from counterfoil.workers import Failed, Toolbox

tools = Toolbox(budgets=[{"id": "daily", "limits": {"usd": 900}, "per": "year"}])

def note(text):
    with open("notes", "a") as notes:
        print(text, file=notes)

@tools.tool(action_id="refund-{args.order}", approval="args.amount > 100",
            cost={"usd": "args.amount"})
def refund(order: int, amount: float):
    "Refund an order."
    if order == 13 and not os.path.exists("mended"):
        raise Failed("Declined.")
    note(f"{order} {amount}")
"""


def run(project, source):
    """A test of how a program starts, ends or forks sets `cold`, to get a new interpreter."""
    process = project.spawn(project.write("agent.py", PREAMBLE + source), stderr=subprocess.PIPE)
    out, err = process.communicate()
    assert (process.returncode, err) == (0, "")
    return out.split()


def test_the_command_line_operates_a_project_that_has_no_yaml(bare):
    calls = "for call in (7, 500), (7, 600), (13, 1): print(refund(*call)['status'])"
    assert run(bare, calls) == ["awaiting_approval", "refused", "failed"]

    (capability,) = bare.cli("capabilities", "--json").records
    assert (capability["id"], capability["state"]) == ("refund", "ready")
    assert capability["description"] == "Refund an order."
    assert bare.cli("get", "budgets", "--json").records[0]["held"]["usd"] == 500
    assert bare.cli("approve", "refund-7", "--by", "manager").code == 0
    assert bare.cli("retry", "refund-13").code == 0
    doctor = bare.cli("doctor")
    assert doctor.code == 0 and "program that holds" in doctor.out
    assert bare.notes() == []

    bare.touch("mended")
    run(bare, "tools.start()")
    assert sorted(bare.notes()) == ["13 1.0", "7 500.0"]
    assert run(bare, calls) == ["succeeded", "refused", "succeeded"]
    assert len(bare.notes()) == 2


def test_up_serves_a_project_that_has_no_yaml_and_needs_one_where_there_are_no_tools(bare):
    nothing_here = bare.cli("up", "--port", 0)
    assert nothing_here.code == 2 and "counterfoil init" in nothing_here.err
    assert not (bare.folder / ".counterfoil").exists()
    run(bare, "refund(7, 500)")
    up = bare.spawn(COUNTERFOIL, "up", "--port", 0, "--json")
    ready = json.loads(up.stdout.readline())
    headers = {"Authorization": f"Bearer {ready['key']}"}
    action = httpx.get(f"{ready['url']}/v1/actions/refund-7", headers=headers).json()
    assert (ready["workers"], action["status"]) == (0, "awaiting_approval")


def test_the_command_line_knows_the_tools_beside_a_yaml_file(project):
    project.configure({"id": "other", "http": {"url": "http://127.0.0.1:1"}})
    assert run(project, "print(refund(13, 1)['status'])") == ["failed"]
    assert project.cli("retry", "refund-13").code == 0
    assert [c["id"] for c in project.cli("capabilities", "--json").records] == ["other", "refund"]
    assert project.client().budget("daily").held["usd"] == 1


def test_replay_takes_the_tools_from_the_log_and_the_other_configs_overrides(project):
    run(project, "for call in (1, 5), (2, 50), (3, 500), (4, 800), ('x', 1): refund(*call)")
    project.write("other.yaml", "capabilities: [{id: refund, approval: args.amount > 10}]")
    listed = project.cli("replay", "--with", "other.yaml", "--json").records
    assert [(record["action_id"], record["was"], record["would_be"]) for record in listed] == [
        ("refund-2", "allowed", "held"),
        ("refund-4", "refused", "held"),
    ]
    project.write("other.yaml", "budgets: [{id: daily, limits: {usd: 900}}]")
    assert project.cli("replay", "--with", "other.yaml", "--json") == (0, "", "")


def test_importing_tools_starts_nothing(bare):
    bare.cold = True
    assert run(bare, "import threading; print(threading.active_count())") == ["1"]
    assert not (bare.folder / ".counterfoil").exists()


def test_a_program_that_just_ends_records_the_attempt_in_hand(project):
    project.cold = True
    source = """
import atexit, threading
began, ending = threading.Event(), threading.Event()

@tools.tool(action_id="slow", wait=0)
def slow():
    began.set()
    ending.wait()
    return "done"

slow()
began.wait()
atexit.register(ending.set)
"""
    run(project, source)
    project.configure()
    assert project.client().action("slow").receipt.output == "done"


def test_a_program_killed_after_the_effect_does_not_repeat_it(project):
    project.configure(workers={"lease": "500ms"})
    source = """
@tools.tool(action_id="pay")
def pay():
    note("paid")
    time.sleep(600)

print(pay()["status"])
"""
    process = project.spawn(project.write("agent.py", PREAMBLE + source))
    eventually(project.notes)
    process.kill()
    assert run(project, source) == ["unknown"]
    assert project.notes() == ["paid"]


def test_forked_children_get_workers_of_their_own(project):
    source = """
def child(order):
    assert refund(order, 1)["status"] == refund(1, 1)["status"] == "succeeded"

refund(1, 1)
children = [multiprocessing.get_context("fork").Process(target=child, args=(n,)) for n in (2, 3)]
for process in children: process.start()
for process in children: process.join()
print(*(process.exitcode for process in children), refund(4, 1)["status"])
"""
    project.env["PYTHONWARNINGS"] = "ignore::DeprecationWarning"
    assert run(project, source) == ["0", "0", "succeeded"]
    assert sorted(project.notes()) == ["1 1.0", "2 1.0", "3 1.0", "4 1.0"]


def test_an_isolated_tool_of_a_script_runs_in_a_child(project):
    project.cold = True
    source = """
from decimal import Decimal

@tools.tool(effect="none", isolation="process")
def where(plus: int = 0, price: Decimal = Decimal("10.50")):
    return [os.getppid() + plus, price]

if __name__ == "__main__":
    print(where(plus=1)["output"] == [os.getpid() + 1, "10.50"])
"""
    project.configure(workers={"processes": 2})
    assert run(project, source) == ["True"]


def test_a_config_can_name_a_tool_as_its_handler(project):
    project.write("shop.py", PREAMBLE)
    project.configure({"id": "pay", "handler": "shop:refund"})
    action = {"capability": "pay", "action_id": "a", "args": {"order": 7, "amount": 500}}
    assert project.cli("execute", project.lines([action])).code == 0
    assert project.notes() == ["7 500.0"]


def test_a_handler_that_only_the_store_names_is_never_imported(project):
    project.handlers("note('imported')\ndef act(args): ...")
    project.configure({"id": "act", "handler": "handlers:act"})
    run(project, "refund(1, 1)")
    project.config.unlink()
    assert [c["id"] for c in project.cli("capabilities", "--json").records] == ["refund"]
    assert project.notes() == ["imported", "1 1.0"]
