import json
import sys
from collections import Counter

import httpx


def test_one_part_of_the_demo_runs_alone_and_records_each_check(bare):
    result = bare.cli("demo", "outcomes", "--json")
    assert result.code == 0 and len(result.records) > 3
    assert {(record["part"], record["passed"]) for record in result.records} == {("outcomes", True)}


def test_a_failed_check_fails_the_demo(bare):
    credulous = (
        "from counterfoil.projections.claims import contents;"
        "contents._differences = lambda *_: ();"
        "from counterfoil.ops.cli import main; main()"
    )
    demo = bare.program(credulous, "demo", "outcomes")
    assert 'FAILED  "I refunded $40" is contradicted' in demo.stdout.read()
    assert demo.wait() == 1


def test_the_demo_leaves_a_shop_open_with_something_of_every_kind(bare):
    demo = bare.spawn(sys.executable, "-m", "counterfoil.ops", "demo", "console", "--json")
    opened = json.loads(demo.stdout.readline())
    keys = {(key["tenant"], key["role"]): key["key"] for key in opened["keys"]}
    assert {role for _, role in keys} == {"admin", "approver", "auditor", "agent"}

    def items(kind, tenant="shop"):
        headers = {"Authorization": f"Bearer {keys[tenant, 'admin']}"}
        return httpx.get(f"{opened['url']}/v1/{kind}?limit=1000", headers=headers).json()["items"]

    actions = items("actions")
    statuses = Counter(action["status"] for action in actions)
    assert statuses["awaiting_approval"] > 24 and statuses["unknown"]
    assert len({a["created_at"][:10] for a in actions if a["status"] == "failed"}) > 3
    assert {"loop_detected", "watchdog_stop", "budget_exceeded"} <= {a["reason"] for a in actions}
    gates = {"pause", "dependency", "schedule", "order", "circuit", "rate"}
    assert gates <= {action["held_by"] for action in actions}
    assert any(call["triggered"] and call["from_number"] for call in items("calls"))
    assert any(source["rejected"] for source in items("sources"))
    assert items("actions", "outlet")
    demo.terminate()
    assert demo.wait() == 0
